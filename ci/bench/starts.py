"""What starts and large databases cost, beside an earlier release. The arguments choose parts."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

CURRENT = Path("target/release/staleproof").resolve()
BASELINE = Path("target/baseline/target/release/staleproof").resolve()
TOOLS, BENCH = Path("target/tools").resolve(), Path("ci/bench").resolve()
# The baseline takes a checkpoint for a finding unless it is told, and would spend its time on that.
CONTRACT = "[contract]\ncheckpoints = true\n"
NOTES = Path("harness/engine/templates/database.toml").read_text().split("[contract]")[0] + CONTRACT
ESSENTIALS = "--cases 0"
NO_PROXY = urllib.request.ProxyHandler({})
scratch = tempfile.TemporaryDirectory()
WORK = Path(scratch.name)


@dataclass
class Run:
    seconds: float
    processor_seconds: float
    megabytes: float
    results: dict[str, Any]


def check(binary: Path, backend: Path, options: str = "") -> Run:
    out, started = WORK / "out", time.perf_counter()
    command = [str(binary), "check", "--no-builtin", "--backend", str(backend), "--out", str(out)]
    child = subprocess.Popen(
        command + options.split(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    usage = os.wait4(child.pid, 0)[2]
    results = json.loads((out / "results.json").read_text())
    shutil.rmtree(out)
    processor = usage.ru_utime + usage.ru_stime
    return Run(time.perf_counter() - started, processor, usage.ru_maxrss / 1024, results)


def passing(binary: Path, backend: Path, options: str = ESSENTIALS) -> Run:
    run = check(binary, backend, options)
    essentials = run.results["essentials"]
    assert essentials["run"] == essentials["total"] and not run.results["candidates"], backend
    return run


def backend_file(text: str) -> Path:
    path = WORK / "backend.toml"
    path.write_text(text)
    return path


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def start_up() -> None:
    python, served = [sys.executable, str(BENCH / "notes.py")], ["{db}", "{port}"]
    for name, key, program, arguments in [
        ("a threaded Python server", "serve", python, served),
        ("a Python command", "run", python, ["{db}"]),
        ("a Node server", "serve", ["node", str(BENCH / "notes.cjs")], served),
    ]:
        added = []
        # The baseline starts so often that a quarter of a second is enough to measure.
        for binary, extra in ((BASELINE, 0.25), (CURRENT, 1.0)):
            costs = []
            for seconds in (0, extra):
                reader = f"{key} = {json.dumps([*program, str(seconds), *arguments])}\n"
                reader += "http = ['/']\n" if key == "serve" else ""
                reader += f"env.NODE_PATH = '{TOOLS}/node_modules'\n"
                backend = backend_file(f"[reader]\n{reader}{NOTES}")
                costs.append(passing(binary, backend).processor_seconds)
            added.append(f"{(costs[1] - costs[0]) / extra:.0f} s")
        row(f"one more second of start-up, in {name}", *added)


def example(name: str) -> Path:
    return Path("examples", name, "staleproof.toml").resolve()


def optuna() -> Path:
    packages = TOOLS / "optuna-dashboard-0.21.0/site-packages"
    if not packages.exists():
        install = ["pip", "install", "--quiet", "optuna-dashboard==0.21.0", "--target"]
        subprocess.run([sys.executable, "-m", *install, packages], check=True)
    create = "import optuna, sys; optuna.create_study(storage='sqlite:///' + sys.argv[1])"
    serve = [sys.executable, f"{packages}/bin/optuna-dashboard", "--port", "{port}"]
    return backend_file(f"""
        [reader]
        serve = {json.dumps([*serve, "--host", "127.0.0.1", "sqlite:///{db}"])}
        http = ["/api/studies"]
        busy = ["database is locked", "StorageInternalError"]
        env.PYTHONPATH = "{packages}"
        [database]
        file = "app.db"
        journal = "rollback"
        create = {json.dumps([sys.executable, "-c", create, "{db}"])}
        {CONTRACT}
        [[write]]
        name = "rename"
        sql = "UPDATE studies SET study_name = :text"
        """)


def django_reads() -> Path:
    shop = example("django-shop")
    text = shop.read_text().replace("../..", str(Path.cwd())).split("[[write]]")[0]
    text = text.replace('PYTHONPATH = "."', f'PYTHONPATH = "{shop.parent}"')
    customer = "INSERT INTO shop_customer (name) VALUES (:text)"
    order = "INSERT INTO shop_order (customer_id, total) VALUES (last_insert_rowid(), :n)"
    item = "INSERT INTO shop_item (order_id, price) VALUES (last_insert_rowid(), :n)"
    write = f"[[write]]\nname = 'order'\nsql = '{customer}; {order}; {item}'"
    return backend_file(text + CONTRACT + write)


def reads() -> None:
    makers: dict[str, Callable[[], Path]] = {
        "Datasette": lambda: example("datasette"),
        "the Django shop": django_reads,
        "optuna-dashboard": optuna,
    }
    for name, make in makers.items():
        cells, backend = [], make()
        for binary in (BASELINE, CURRENT):
            run = check(binary, backend, ESSENTIALS)
            essentials, findings = run.results["essentials"], len(run.results["candidates"])
            cells.append(f"{run.seconds:.0f} s for {essentials['run']}, {findings} findings")
        row(f"the read essentials of {name}", *cells)


def runner(backend: Path, database: Path) -> Callable[..., subprocess.Popen[bytes]]:
    """Starts the commands of a backend file without the harness."""
    variables = tomllib.loads(backend.read_text())["reader"].get("env", {})

    def start(words: list[str], **values: str) -> subprocess.Popen[bytes]:
        values = {"db": str(database), **values}
        return subprocess.Popen(
            [word.format(**values) for word in words],
            cwd=backend.parent,
            env=os.environ | {name: text.format(**values) for name, text in variables.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    return start


def django() -> None:
    backend, opener = example("django-shop"), urllib.request.build_opener(NO_PROXY)
    keys, start = tomllib.loads(backend.read_text()), runner(backend, WORK / "shop.db")
    start(keys["database"]["create"]).wait()
    times = []
    for port in range(18_700, 18_705):
        started, server = time.perf_counter(), start(keys["reader"]["serve"], port=str(port))
        while server.poll() is None:
            with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/report"):
                times.append(time.perf_counter() - started)
                server.kill()
                server.wait()
            time.sleep(0.005)
    cold, whole = sorted(times)[2], passing(CURRENT, backend, "").seconds
    cell = f"{whole:.0f} s, which is {whole / cold:.0f} cold starts of {cold:.2f} s"
    row("a whole `check` of the Django shop", "", cell)


def stress_buku() -> None:
    backend, database = example("buku"), WORK / "bookmarks.db"
    keys, start = tomllib.loads(backend.read_text()), runner(backend, database)
    start(keys["database"]["create"]).wait()
    for turn in range(1000):
        tags = [f"a{turn}", f"b{turn}"]
        statuses = [it.wait() for it in [start(keys["write"][0]["run"], text=tag) for tag in tags]]
        with closing(sqlite3.connect(database)) as db:
            stored = db.execute("SELECT tags FROM bookmarks").fetchone()[0].split(",")
        if statuses == [0, 0] and not set(tags) <= set(stored):
            return
    raise AssertionError("the loop never lost a tag")


def stress_dbos() -> None:
    backend, database = example("dbos"), WORK / "dbos.sqlite"
    keys, start = tomllib.loads(backend.read_text()), runner(backend, database)
    start(keys["database"]["create"]).wait()
    workers = [start(keys["reader"]["command"]) for _ in range(2)]

    def ask(chosen: list[subprocess.Popen[bytes]], **request: object) -> list[Any]:
        for worker in chosen:
            assert worker.stdin
            os.write(worker.stdin.fileno(), json.dumps(request).encode() + b"\n")
        return [json.loads(it.stdout.readline()).get("ok") for it in chosen if it.stdout]

    ask(workers, op="open", path=str(database))
    for turn in range(10_000):
        ask(workers[:1], op="apply", name="enqueue", n=turn)
        first, second = ask(workers, op="apply", name="claim", n=turn)
        if first and first == second:
            for worker in workers:
                worker.communicate()
            return
    raise AssertionError("the loop never claimed a job twice")


def first_finding() -> None:
    for name, stress in (("dbos", stress_dbos), ("buku", stress_buku)):
        run, started = check(CURRENT, example(name), "--fail-fast"), time.perf_counter()
        assert run.results["candidates"][0]["minimised"]
        stress()
        loop = f"{time.perf_counter() - started:.0f} s for a stress loop"
        row(f"the first minimised finding in {name}", loop, f"{run.seconds:.0f} s")


def with_database(megabytes: int) -> Path:
    database = WORK / f"{megabytes}.db"
    with closing(sqlite3.connect(database)) as db:
        db.executescript(f"""
            CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT);
            INSERT INTO notes (body) VALUES ('a'), ('b'), ('c'), ('d'), ('e');
            CREATE TABLE filler AS WITH RECURSIVE numbers (n) AS
                (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {megabytes * 1000})
            SELECT n, hex(randomblob(480)) FROM numbers""")
    return backend_file(f"""
        [reader]
        run = ["sqlite3", "-readonly", "{{db}}", "SELECT * FROM notes ORDER BY id DESC LIMIT 5"]
        [database]
        file = "app.db"
        from = "{database}"
        [[write]]
        name = "add"
        sql = "INSERT INTO notes (body) VALUES (:text)"
        """)


def sizes() -> None:
    runs = []
    for megabytes in (3, 30, 100):
        backend = with_database(megabytes)
        runs.append([passing(binary, backend) for binary in (BASELINE, CURRENT)])
    ratios = [
        f"{large.processor_seconds / small.processor_seconds:.1f} times"
        f" ({large.processor_seconds:.1f} s)"
        for small, large in zip(runs[0], runs[1])
    ]
    row("processor time for a 30 MB database against a 3 MB one", *ratios)
    row("peak memory with a 100 MB database", *(f"{run.megabytes:.0f} MB" for run in runs[2]))


def growth() -> None:
    for reads, writes in ((1, 1), (10, 1), (1, 10)):
        serve = [sys.executable, str(BENCH / "notes.py"), "0", "{db}", "{port}"]
        text = f"[reader]\nserve = {serve}\nhttp = {[f'/{n}' for n in range(reads)]}\n"
        text += "[database]\nfile = 'app.db'\nsetup = 'CREATE TABLE notes (id, body)'\n"
        for n in range(writes):
            text += f"[[write]]\nname = 'add{n}'\nsql = 'INSERT INTO notes VALUES (:text, {n})'\n"
        run = passing(CURRENT, backend_file(text))
        essentials = run.results["essentials"]["run"]
        cell = f"{run.processor_seconds:.0f} s of processor time for {essentials} essentials"
        row(f"{reads} endpoints and {writes} writes", "", cell)


PARTS = {it.__name__: it for it in (start_up, reads, django, first_finding, sizes, growth)}
row("Work", "dfac2e9", "Now")
for chosen in sys.argv[1:] or PARTS:
    PARTS[chosen]()
