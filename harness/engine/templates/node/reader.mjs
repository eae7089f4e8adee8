// A staleproof adapter. Make `answer` call your application's outermost read API.
import { createInterface } from "node:readline";
import Database from "better-sqlite3";

const ROWS = "SELECT id, body AS text FROM notes";

/** @type {Database.Database} */
let db;

/**
 * @param {{op: string, path?: string, ids?: string[]}} request
 * @returns {unknown}
 */
function answer({ op, path, ids }) {
  switch (op) {
    case "open":
      db = new Database(path, { readonly: true });
      return null;
    case "count":
      return db.prepare("SELECT count(*) FROM notes").pluck().get();
    case "get":
      return db.prepare(`${ROWS} WHERE id IN (SELECT value FROM json_each(?))`).all(JSON.stringify(ids));
    case "scan":
      return db.prepare(ROWS).all();
    case "close":
      db.close();
      return null;
    default:
      throw new Error(`unknown op ${op}`);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    console.log(JSON.stringify({ ok: answer(JSON.parse(line)) }));
  } catch (error) {
    const busy = error instanceof Database.SqliteError && /^SQLITE_(BUSY|PROTOCOL)/.test(error.code);
    console.log(JSON.stringify({ error: busy ? "busy" : "other", message: String(error) }));
  }
}
