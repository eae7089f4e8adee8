"""A staleproof adapter. Make Reader call your application's outermost read API."""

from __future__ import annotations

import json
import sqlite3
import sys
from pathlib import Path


class Reader:
    def __init__(self, path: str) -> None:
        self.db = sqlite3.connect(Path(path).as_uri() + "?mode=ro", uri=True)

    def count(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM notes").fetchall()[0][0])

    def get(self, ids: list[str]) -> list[dict[str, str]]:
        sql = "SELECT id, body FROM notes WHERE id IN (SELECT value FROM json_each(?))"
        return [{"id": id, "text": text} for id, text in self.db.execute(sql, [json.dumps(ids)])]

    def scan(self) -> list[dict[str, str]]:
        sql = "SELECT id, body FROM notes"
        return [{"id": id, "text": text} for id, text in self.db.execute(sql)]

    def close(self) -> None:
        self.db.close()


def main() -> None:
    reader = None
    for line in sys.stdin:
        request = json.loads(line)
        op = request.pop("op")
        reply: dict[str, object] = {"ok": None}
        try:
            if op == "open":
                reader = Reader(**request)
            else:
                reply = {"ok": getattr(reader, op)(**request)}
        except sqlite3.Error as error:
            busy = "is locked" in str(error) or "locking protocol" in str(error)
            reply = {"error": "busy" if busy else "other", "message": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
