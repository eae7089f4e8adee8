"""The installed Python package. ci/test-install runs this outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import staleproof

ADAPTER = """
import asyncio, os, sqlite3, staleproof
print("loading", flush=True)

class Reader:
    def __init__(self, path):
        self.db = sqlite3.connect(":memory:")
        self.db.row_factory = sqlite3.Row
    def get(self, ids):
        print("print")
        os.system("echo child")
        return ((id, "é") for id in ids)
    async def top_ten(self):
        await asyncio.sleep(0)
        return self.rows
    def scan(self):
        self.rows = self.db.execute("SELECT 'a' AS id, 'b' AS body").fetchall()
        return self.rows
    def count(self):
        raise RuntimeError("wrapped") from sqlite3.OperationalError("database is locked")
    def nearest(self, vector, k):
        return self.db.execute("SELECT unlocked")
    def write(self):
        raise staleproof.ReaderError("refused", "no")

staleproof.serve(Reader)
"""


def python(*words, **options):
    command = [sys.executable, *words]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.fixture
def template(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert python("-m", "staleproof", "init", "python").returncode == 0
    assert "staleproof.serve" in Path("reader.py").read_text()
    return Path("reader.py")


def test_serve_answers_sorts_errors_and_keeps_prints_off_the_protocol(monkeypatch):
    monkeypatch.setenv("STALEPROOF_ADAPTER", "1")
    exchanges = [
        ({"op": "open", "path": "x"}, {"ok": None}),
        ({"op": "get", "ids": ["a"]}, {"ok": [{"id": "a", "text": "é"}]}),
        ({"op": "scan"}, {"ok": [{"id": "a", "text": "b"}]}),
        ({"op": "query", "name": "top-ten"}, {"ok": [{"id": "a", "body": "b"}]}),
        ({"op": "count"}, {"error": "busy", "message": "RuntimeError: wrapped"}),
        (
            {"op": "nearest", "vector": [1], "k": 1},
            {"error": "other", "message": "OperationalError: no such column: unlocked"},
        ),
        ({"op": "close"}, {"ok": None}),
        ({"op": "open", "path": "x"}, {"ok": None}),
        ({"op": "write", "call": 7}, {"call": 7, "error": "refused", "message": "no"}),
    ]
    done = python("-c", ADAPTER, input="".join(json.dumps(sent) + "\n" for sent, _ in exchanges))
    assert list(map(json.loads, done.stdout.splitlines())) == [due for _, due in exchanges]
    assert sorted(done.stderr.split()) == ["child", "loading", "print"]


def test_check_gives_each_verdict(template):
    staleproof.check("staleproof.toml", seed=3).assert_passed()
    template.write_text(template.read_text().replace("mode=ro", "immutable=1"))
    report = staleproof.check(Path("staleproof.toml"), time="10s")
    assert (report.verdict, len(report.causes)) == ("fail", 1)
    assert report.causes[0].locations[0] == ("reader.py", 11)
    with pytest.raises(AssertionError, match="Pages read with no lock"):
        report.assert_passed()
    template.write_text("raise SystemExit('no licence')")
    report = staleproof.check()
    assert (report.verdict, report.causes) == ("inconclusive", []) and "no licence" in report.text
    with pytest.raises(staleproof.UsageError, match="no backend file"):
        staleproof.check("absent.toml")


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_the_plug_in_gives_one_test_for_each_backend_file(template, workers):
    Path("broken.py").write_text(template.read_text().replace("mode=ro", "immutable=1"))
    backend = Path("staleproof.toml").read_text()
    Path("staleproof-broken.toml").write_text(backend.replace("reader.py", "broken.py"))
    Path("tests").mkdir()
    Path("pytest.ini").write_text("[pytest]\ntestpaths = tests")
    assert python("-m", "pytest", *workers).returncode == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "found no staleproof*.toml" in python("-m", "pytest", "--staleproof", "tests").stderr
    done = python("-m", "pytest", "--staleproof", "--staleproof-seed=2", *workers)
    assert "1 failed, 1 passed" in done.stdout and "broken.py:11" in done.stdout, done.stdout
    assert "FAILED staleproof-broken.toml::check" in done.stdout
