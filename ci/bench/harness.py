"""How fast the harness runs and finds. The arguments choose parts; SEEDS sets how many seeds."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BINARY = "target/release/staleproof"
SEEDS = range(1, 1 + int(os.environ.get("SEEDS", "20")))
scratch = tempfile.TemporaryDirectory()
OUT = Path(scratch.name, "out")


def run(arguments: str) -> dict[str, Any]:
    """The run's results, with its wall time and its peak memory."""
    started = time.perf_counter()
    command = [BINARY, *arguments.split(), "--out", str(OUT)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    usage = os.wait4(child.pid, 0)[2]
    measured = {"seconds": time.perf_counter() - started, "megabytes": usage.ru_maxrss / 1024}
    return {**json.loads((OUT / "results.json").read_text()), **measured}


def mempalace(version: str, faults: str) -> str:
    example = Path("examples/mempalace").resolve()
    text = (example / "staleproof.toml").read_text().replace("3.11.0", version)
    text = text.replace("../../", f"{Path.cwd()}/").replace('"loader.py", ', "")
    text = text.replace('"reader.py"', f'"{example}/reader.py"').replace("build =", "# build =")
    path = Path(scratch.name, "mempalace.toml")
    path.write_text(text.replace('"kill", "sidecars", "frozen-stat"', faults))
    return f"--backend {path}"


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} s | {max(values):.2f} s"


def time_to_find(name: str, command: str) -> None:
    runs = [run(f"{command} --fail-fast --seed {seed}") for seed in SEEDS]
    assert all(result["candidates"] for result in runs), f"{name} was missed"
    first = spread([result["seconds_to_first_finding"] for result in runs])
    steps = max(found["steps"] for result in runs for found in result["candidates"])
    print(f"| {name} | {first} | {spread([result['seconds'] for result in runs])} | {steps} |")


HEADER = "| Fault | First, median | worst | Minimal, median | worst | Most steps |" + (
    "\n|---|---|---|---|---|---|"
)


def planted() -> None:
    print(HEADER)
    for line in subprocess.check_output([BINARY, "planted"], text=True).splitlines():
        name = line.split()[0]
        time_to_find(name, f"fuzz --backend planted:{name}")


def defects() -> None:
    print(HEADER)
    time_to_find("3.9.0", f"fuzz {mempalace('3.9.0', '')}")
    time_to_find("3.11.0, races", f"fuzz {mempalace('3.11.0', '')}")
    frozen = mempalace("3.11.0", '"frozen-stat"')
    time_to_find("3.11.0, with frozen-stat", f"fuzz {frozen}")
    peer = []
    for seed in SEEDS:
        started = time.perf_counter()
        command = [sys.executable, "ci/bench/machine.py", str(seed)]
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
        assert "AssertionError" in ended.stderr, ended.stderr
        peer.append(time.perf_counter() - started)
    print(f"| Hypothesis on 3.11.0, frozen times | | | {spread(peer)} | |")


def races() -> None:
    result = run(f"check {mempalace('3.11.0', '')} --time 30s")
    kinds = {
        found["cause"]["symptom"]["kind"] for found in result["candidates"] if found["minimised"]
    }
    print(f"3.11.0 with no fault, minimised within {result['seconds']:.1f} s: {sorted(kinds)}")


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
        ["cargo", "bench", "--quiet", "-p", "staleproof", "--bench", "steps"], check=True
    )


PARTS = {part.__name__: part for part in (floor, scaling, planted, defects, races)}
for chosen in sys.argv[1:] or PARTS:
    PARTS[chosen]()
    print(flush=True)
