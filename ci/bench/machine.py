"""The peer: a Hypothesis state machine on MemPalace, with the steps that run between calls.

It has the harness's schema, tmpfs, unsynced writer and frozen file times, and calls MemPalace in
its own process. It exits with 1 once it has found and shrunk a failure. The argument is the seed.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
from array import array
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tomllib
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from loader import sqlite_exact

mempalace: Any = sqlite_exact("target/tools/mempalace-3.11.0")
SQL = tomllib.loads(Path("examples/mempalace/staleproof.toml").read_text())["database"]


class Palace(RuleBasedStateMachine):
    def __init__(self) -> None:
        super().__init__()
        self.folder = tempfile.mkdtemp(dir="/dev/shm")
        self.path = f"{self.folder}/{SQL['file']}"
        self.writer: sqlite3.Connection | None = None
        self.rows: dict[str, str] = {}
        self.serial = 0
        self.frozen: os.stat_result | None = None
        self.write().executescript("PRAGMA journal_mode = WAL;" + SQL["setup"])
        self.put("a")
        self.close_writer()
        mempalace.os = SimpleNamespace(**{**vars(os), "stat": self.stat})
        self.backend = mempalace.SQLiteExactBackend()
        self.notes = self.backend.get_collection(self.folder, "notes", options={"read_only": True})

    def stat(self, path: str) -> object:
        now = os.stat(path)
        times = self.frozen or now
        return SimpleNamespace(
            st_dev=now.st_dev,
            st_ino=now.st_ino,
            st_size=now.st_size,
            st_mtime_ns=times.st_mtime_ns,
            st_ctime_ns=times.st_ctime_ns,
        )

    def write(self) -> sqlite3.Connection:
        if self.writer is None:
            self.writer = sqlite3.connect(self.path, isolation_level=None)
            self.writer.execute("PRAGMA synchronous = OFF")
        return self.writer

    @rule(id=st.sampled_from("abc"))
    def put(self, id: str) -> None:
        self.serial += 1
        self.rows[id] = f"{id}v{self.serial:03}"
        vector = array("f", [1, self.serial]).tobytes()
        self.write().execute(SQL["put"], {"id": id, "text": self.rows[id], "vector": vector})

    @rule(id=st.sampled_from("abc"))
    def delete(self, id: str) -> None:
        self.rows.pop(id, None)
        self.write().execute(SQL["delete"], {"id": id})

    @rule(mode=st.sampled_from(["PASSIVE", "FULL", "RESTART", "TRUNCATE"]))
    def checkpoint(self, mode: str) -> None:
        self.write().execute(f"PRAGMA wal_checkpoint({mode})").fetchall()

    @precondition(lambda self: self.writer is not None)
    @rule()
    def close_writer(self) -> None:
        self.write().close()
        self.writer = None

    @rule()
    def freeze_or_thaw(self) -> None:
        self.frozen = None if self.frozen else os.stat(self.path)

    @rule()
    def read(self) -> None:
        found = self.notes.get()
        assert dict(zip(found.ids, found.documents)) == self.rows

    def teardown(self) -> None:
        try:
            self.read()
        finally:
            self.backend.close()
            self.write().close()
            shutil.rmtree(self.folder)


OPTIONS = settings(
    max_examples=100_000,
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    phases=[Phase.generate, Phase.shrink],
    suppress_health_check=list(HealthCheck),
)
run: Any = run_state_machine_as_test
run(seed(int(sys.argv[1]))(Palace), settings=OPTIONS)
