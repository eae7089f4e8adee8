"""How fast the harness runs and finds. The arguments choose parts; SEEDS sets how many seeds."""

import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BINARY = "target/release/staleproof"
SEEDS = range(1, 1 + int(os.environ.get("SEEDS", "5")))
scratch = tempfile.TemporaryDirectory()
OUT = Path(scratch.name, "out")


@dataclass(frozen=True)
class Defect:
    """A defect of docs/mempalace.md, as told by the identity of a finding."""

    name: str
    kind: str
    requests: tuple[str, ...] = ()
    detail: str = ""
    need: str = ""

    def explains(self, identity: dict[str, Any]) -> bool:
        symptom, needs = identity["symptom"], json.dumps(identity["needs"])
        return (
            symptom["kind"] == self.kind
            and (not self.requests or symptom["request"] in self.requests)
            and re.search(self.detail, symptom["detail"]) is not None
            and (self.need in needs if self.need else not identity["needs"])
        )


Times = dict[Defect, float]
HELD = Defect("a held collection misses commits", "stale", ("count", "get", "scan"))
CACHE = Defect("the vector cache survives a peer's commit", "torn", ("nearest",), "^$")
FROZEN = Defect("frozen file times hide a write cycle", "stale", need="frozen-stat")
RACES = [
    Defect("a close between two checks", "stale", ("count", "get", "scan"), need="PausedReader"),
    Defect("a checkpoint tears `get`", "torn", ("get", "scan"), "rewritten", "PausedReader"),
    Defect('"malformed" on a healthy database', "error", (), "malformed", "PausedReader"),
    Defect("a healthy database is refused", "error", (), "^refused", "PausedReader"),
    Defect("a long `get` has two snapshots", "torn", ("get",), "^$", "PausedReader"),
    Defect("a WAL without its index is ignored", "error", (), "changed repeatedly", "sidecars"),
]
FIXTURES = Path("harness/cli/tests/fixtures").resolve()
DATABASE = Path("harness/engine/templates/database.toml").read_text()


def run(arguments: str) -> dict[str, Any]:
    """The run's results, with its wall time and its peak memory."""
    started = time.perf_counter()
    command = [BINARY, *arguments.split(), "--out", str(OUT)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    usage = os.wait4(child.pid, 0)[2]
    measured = {"seconds": time.perf_counter() - started, "megabytes": usage.ru_maxrss / 1024}
    return {**json.loads((OUT / "results.json").read_text()), **measured}


def seconds_until(arguments: str, wanted: list[Defect]) -> tuple[Times, Times]:
    """When one run first reports each defect, and when it has minimised it."""
    first: Times = {}
    minimal: Times = {}
    with tempfile.TemporaryDirectory() as out:
        results, started = Path(out, "results.json"), time.perf_counter()
        command = [BINARY, *arguments.split(), "--time", "2m", "--out", out]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            while child.poll() is None:
                time.sleep(0.05)
                found = json.loads(results.read_text())["candidates"] if results.exists() else []
                for finding, defect in itertools.product(found, wanted):
                    if defect.explains(finding["identity"]):
                        first.setdefault(defect, time.perf_counter() - started)
                        if finding["minimised"]:
                            minimal.setdefault(defect, time.perf_counter() - started)
                if len(minimal) == len(wanted):
                    child.terminate()
                    return first, minimal
    raise AssertionError(f"missed by {arguments}: {set(wanted) - set(minimal)}")


def mempalace(version: str, faults: str) -> str:
    example = Path("examples/mempalace").resolve()
    text = (example / "staleproof.toml").read_text().replace("3.11.0", version)
    text = text.replace("../../", f"{Path.cwd()}/").replace('"loader.py", ', "")
    text = text.replace('"reader.py"', f'"{example}/reader.py"').replace("build =", "# build =")
    path = Path(scratch.name, "mempalace.toml")
    path.write_text(text.replace('"kill", "sidecars", "frozen-stat"', faults))
    return f"--backend {path}"


def spread(values: list[float]) -> str:
    """The median, and the worst in brackets."""
    return f"{statistics.median(values):.2f} s ({max(values):.2f})"


def time_to_find(backend: str) -> str:
    runs = [run(f"fuzz {backend} --fail-fast --seed {seed}") for seed in SEEDS]
    assert all(result["candidates"] for result in runs), f"{backend} was missed"
    first = spread([result["seconds_to_first_finding"] for result in runs])
    steps = max(found["steps"] for result in runs for found in result["candidates"])
    return f"{first} | {spread([result['seconds'] for result in runs])} | {steps}"


WAYS = {"run": "run", "essentials": "check --no-builtin --cases 0", "sweep": "sweep"}


def planted() -> None:
    print("| Fault | The reader | Caught by | First | Minimal | Steps |\n" + "|---" * 6 + "|")
    for line in subprocess.check_output([BINARY, "planted"], text=True).splitlines():
        name, about = line.split(maxsplit=1)
        backend = f"--backend planted:{name}"
        others = [
            way for way, how in WAYS.items() if run(f"{how} {backend} --fail-fast")["candidates"]
        ]
        print(f"| `{name}` | {about} | {', '.join([*others, 'fuzz'])} | {time_to_find(backend)} |")


def defects() -> None:
    print("| Release | Defect | First | Minimal |\n" + "|---" * 4 + "|")
    for version, wanted in (("3.8.0", [HELD, CACHE]), ("3.11.0", [FROZEN, *RACES])):
        backend = mempalace(version, '"kill", "sidecars", "frozen-stat"')
        runs = [seconds_until(f"check {backend} --no-builtin --seed {s}", wanted) for s in SEEDS]
        for defect in wanted:
            first, minimal = (spread([times[defect] for times in end]) for end in zip(*runs))
            print(f"| {version} | {defect.name} | {first} | {minimal} |")
        print(f"| {version} | all in one run | | {spread([max(m.values()) for _, m in runs])} |")


def backend_with(reader: str) -> str:
    path = Path(scratch.name, "backend.toml")
    path.write_text(f"[reader]\n{reader}\n{DATABASE}")
    return f"--backend {path}"


def paging(key: str, *arguments: str) -> str:
    words = json.dumps([sys.executable, str(FIXTURES / "paging.py"), *arguments])
    return backend_with(f"{key} = {words}" + '\nreads = ["scan"]' * (key == "command"))


def checks(backend: str, options: str, fails: bool) -> list[dict[str, Any]]:
    runs = [run(f"check {backend} --no-builtin --seed {seed} {options}") for seed in SEEDS]
    for result in runs:
        assert any(found["minimised"] for found in result["candidates"]) == fails, backend
        assert fails or result["essentials"]["run"] == result["essentials"]["total"], backend
    return runs


def search() -> None:
    def show(name: str, runs: list[dict[str, Any]], key: str = "seconds_to_first_finding") -> None:
        first, end = (spread([result[which] for result in runs]) for which in (key, "seconds"))
        print(f"| {name} | {runs[0]['essentials']['total']} | {first} | {end} |", flush=True)

    template = Path("harness/engine/templates/python/reader.py").resolve()
    command = f"command = {json.dumps([sys.executable, str(template)])}\nreads = "
    for name, reads in (("one read", '["scan"]'), ("three reads", '["count", "get", "scan"]')):
        runs = checks(backend_with(command + reads), "--cases 0", False)
        show(f"the Python template, {name}", runs, "seconds_to_last_essential")
    for way in ("rsync", "in-turn", "size-check"):
        backend = backend_with(f'run = ["sh", "{FIXTURES}/copy.sh", "{way}", "{{db}}"]')
        show(f"a copy: {way}", checks(backend, "--fail-fast", True))
    for page in ("500", "5000"):
        show(f"a dump by {page}", checks(paging("run", "0", page, "{db}"), "--fail-fast", True))


def slow() -> None:
    faulty = checks(paging("command", "1.5", "100"), "--fail-fast", True)
    print(f"slow and paging, minimised: {spread([result['seconds'] for result in faulty])}")
    twin = checks(paging("command", "1.5", "100", "snapshot"), "", False)
    print(f"its correct twin, passed: {spread([result['seconds'] for result in twin])}")


def frozen() -> None:
    backend, first, minimal, peer = mempalace("3.11.0", '"frozen-stat"'), [], [], []
    for seed in SEEDS:
        found, minimised = seconds_until(
            f"check {backend} --no-builtin --jobs 1 --seed {seed}", [FROZEN]
        )
        first.append(found[FROZEN])
        minimal.append(minimised[FROZEN])
        started = time.perf_counter()
        command = [sys.executable, "ci/bench/machine.py", str(seed)]
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
        assert "AssertionError" in ended.stderr, ended.stderr
        peer.append(time.perf_counter() - started)
    print(f"| 3.11.0 | {FROZEN.name} | {spread(first)} | {spread(minimal)} |")
    print(f"Hypothesis on the same defect, minimised: {spread(peer)}")


def scaling() -> None:
    one, two = (run(f"fuzz --seed 1 --cases 1000 --jobs {jobs}") for jobs in (1, 2))
    print(f"the store: {two['steps'] / two['seconds']:.0f} steps a second on two workers")
    print(f"--jobs 2 against --jobs 1: {one['seconds'] / two['seconds']:.2f}x")
    few, many = (run(f"fuzz --seed 1 --cases {n} --backend control:per-call") for n in (500, 5000))
    print(
        f"peak memory: {few['megabytes']:.0f} MB; ten times the cases: {many['megabytes']:.0f} MB"
    )
    subprocess.run(
        [Path(BINARY).resolve(), "init"], cwd=scratch.name, check=True, capture_output=True
    )
    backend = Path(scratch.name, "staleproof.toml")
    backend.write_text(backend.read_text().replace("python3", sys.executable))
    traced = run(f"fuzz --seed 1 --cases 1000 --backend {backend}")
    print(f"traced Python: {traced['steps'] / traced['seconds']:.0f} steps a second on two workers")


def floor() -> None:
    subprocess.run(
        ["cargo", "bench", "--quiet", "-p", "staleproof-core", "--bench", "steps"], check=True
    )


PARTS = {part.__name__: part for part in (floor, scaling, planted, search, slow, defects, frozen)}
for chosen in sys.argv[1:] or PARTS:
    PARTS[chosen]()
    print(flush=True)
