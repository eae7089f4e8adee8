"""The store beside MemPalace and sqlite-vec, on the same rows in one run."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Any

import apsw
import numpy
import sqlite_vec
from loader import sqlite_exact

MEASURE = "target/release/examples/measure"
BYTES_PER_ROW = 384 * 4
ROUNDS = 7
KINDS = ("warm", "filtered", "cold")
mempalace = sqlite_exact("target/tools/mempalace-3.11.0")


def median(work: Callable[[], object]) -> float:
    """Of at least three calls, and as many as fit in half a second."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 500:
        started = time.perf_counter()
        work()
        times.append((time.perf_counter() - started) * 1e3)
    return statistics.median(times)


def measure_mempalace(folder: str, ours: dict[str, Any]) -> dict[str, float]:
    def open_notes() -> Any:
        return mempalace.SQLiteExactBackend().get_collection(
            folder, "notes", options={"read_only": True}
        )

    def query(notes: Any, where: object = None) -> Any:
        return notes.query(query_embeddings=[ours["query"]], n_results=10, where=where)

    cold = median(lambda: query(open_notes()))
    notes = open_notes()
    assert query(notes).ids[0] == ours["top"]
    return {
        "cold": cold,
        "warm": median(lambda: query(notes)),
        "filtered": median(lambda: query(notes, {"room": "r3"})),
    }


def measure_sqlite_vec(folder: str, ours: dict[str, Any]) -> float:
    # Not every Python build of sqlite3 can load extensions.
    db = apsw.Connection(f"{folder}/vec.db")
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.execute("ATTACH ? AS store", [f"{folder}/sqlite_exact.sqlite3"])
    db.execute("CREATE VIRTUAL TABLE v USING vec0(e float[384] distance_metric=cosine)")
    db.execute("INSERT INTO v (rowid, e) SELECT rowid, embedding FROM documents")
    query = numpy.array(ours["query"], dtype="float32").tobytes()
    sql = "SELECT rowid FROM v WHERE e MATCH ? AND k = 10"
    return median(lambda: db.execute(sql, [query]).fetchall())


def take_turns(folder: str, with_peer: bool) -> tuple[dict[str, Any], dict[str, float]]:
    """The medians of several rounds, so that a slow spell of the machine hits both sides."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(json.loads(subprocess.check_output([MEASURE, folder])))
        theirs.append(measure_mempalace(folder, ours[-1]) if with_peer else {})
    our_times, their_times = (
        {
            kind: statistics.median(times[kind] for times in side)
            for kind in KINDS
            if kind in side[0]
        }
        for side in (ours, theirs)
    )
    return ours[0] | our_times, their_times


def main() -> None:
    speeds, sizes = [], []
    for rows in (1_000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([MEASURE, folder, str(rows)], check=True)
            ours, theirs = take_turns(folder, with_peer=rows <= 100_000)
            peak = ours["peak_kib"] * 1024
            sizes.append(
                f"| {rows:,} | {ours['warm']:.2f} ms | {ours['cold']:.1f} ms "
                f"| {peak / 1e6:.0f} MB | {peak / rows / BYTES_PER_ROW:.2f}x |"
            )
            if not theirs:
                continue
            vec = measure_sqlite_vec(folder, ours)
            for kind in ("warm",) if rows == 1_000 else KINDS:
                speeds.append(
                    f"| {kind}, {rows:,} rows | {ours[kind]:.2f} ms | {theirs[kind]:.2f} ms "
                    f"| {f'{vec:.2f} ms' if kind == 'warm' else ''} "
                    f"| {theirs[kind] / ours[kind]:.1f}x |"
                )
    print("| Query | Store | MemPalace | sqlite-vec | Ratio |\n|---|---|---|---|---|")
    print(*speeds, sep="\n")
    print("\n| Rows | Warm | Cold | Peak memory | Of the raw matrix |\n|---|---|---|---|---|")
    print(*sizes, sep="\n")


main()
