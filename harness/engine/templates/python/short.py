"""A staleproof adapter. Make Reader call your application's outermost read API."""

import sqlite3
from pathlib import Path

import staleproof


class Reader:
    def __init__(self, path: str) -> None:
        self.db = sqlite3.connect(Path(path).as_uri() + "?mode=ro", uri=True)

    def count(self) -> int:
        return len(self.scan())

    def scan(self) -> list[tuple[str, str]]:
        return self.db.execute("SELECT id, body FROM notes").fetchall()


staleproof.serve(Reader)
