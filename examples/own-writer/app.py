"""A small application: a writer, and a reader whose cache is keyed on a generation counter."""

import json
import sqlite3
import sys
from pathlib import Path
from typing import Any


class App:
    def __init__(self, path: str) -> None:
        mode = "ro" if sys.argv[1] == "reader" else "rw"
        self.db = sqlite3.connect(f"{Path(path).as_uri()}?mode={mode}", uri=True)
        self.cached_generation = -1
        self.rows: list[dict[str, str]] = []

    def commit(self, changes: list[dict[str, Any]]) -> None:
        with self.db:
            for change in changes:
                if "put" in change:
                    self.db.execute("REPLACE INTO notes VALUES (:id, :text)", change["put"])
                else:
                    self.db.execute("DELETE FROM notes WHERE id = :delete", change)
            if "late" in sys.argv:
                self.db.commit()
            self.db.execute("UPDATE meta SET generation = generation + 1")

    def scan(self) -> list[dict[str, str]]:
        with self.db:
            self.db.execute("BEGIN")
            [(generation,)] = self.db.execute("SELECT generation FROM meta")
            if generation != self.cached_generation:
                found = self.db.execute("SELECT id, body FROM notes")
                self.rows = [{"id": id, "text": text} for id, text in found]
                self.cached_generation = generation
        return self.rows

    def count(self) -> int:
        return len(self.scan())

    def close(self) -> None:
        self.db.close()


for line in sys.stdin:
    request = json.loads(line)
    op = request.pop("op")
    reply: dict[str, object] = {"ok": None}
    try:
        if op == "open":
            app = App(**request)
        else:
            reply = {"ok": getattr(app, op)(**request)}
    except sqlite3.Error as error:
        is_busy = "is locked" in str(error) or "locking protocol" in str(error)
        reply = {"error": "busy" if is_busy else "other", "message": str(error)}
    print(json.dumps(reply), flush=True)
