// A staleproof adapter. Make it call your application's outermost read API.
import { serve } from "staleproof";
import Database from "better-sqlite3";

serve((path) => {
  const db = new Database(path, { readonly: true });
  return {
    count: () => db.prepare("SELECT count(*) FROM notes").pluck().get(),
    scan: () => db.prepare("SELECT id, body AS text FROM notes").all(),
    close: () => db.close(),
  };
});
