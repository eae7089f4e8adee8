"""Runs `staleproof check`, and reads what it wrote."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Literal, NamedTuple

from ._binary import binary, environment

Verdict = Literal["pass", "fail", "inconclusive"]
VERDICTS: dict[int, Verdict] = {0: "pass", 1: "fail", 3: "inconclusive"}
BAD_USAGE = 2


class UsageError(ValueError):
    """A backend file, a scenario or an option is wrong."""


class Location(NamedTuple):
    file: str
    line: int


class Cause(NamedTuple):
    """One bug. Its locations go innermost first, and there may be none."""

    title: str
    locations: list[Location]
    text: str

    def __str__(self) -> str:
        return self.text


class Report(NamedTuple):
    """`text` is what the command printed, and `out` holds its files."""

    verdict: Verdict
    causes: list[Cause]
    text: str
    out: Path

    def __str__(self) -> str:
        return self.text

    def assert_passed(self) -> None:
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(self.text)


def causes_in(out: Path) -> list[Cause]:
    summary = json.loads((out / "summary.json").read_bytes())
    return [
        Cause(it["title"], [Location(at["file"], at["line"]) for at in it["locations"]], it["text"])
        for it in summary["causes"]
    ]


def check(
    backend: str | os.PathLike[str] = "staleproof.toml",
    time: str | float | None = None,
    seed: int | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
) -> Report:
    """`time` is in seconds, or as `--time` takes it.

    By default each backend file has its own folder of results, so that several can run at once.
    """
    import subprocess

    folder = Path(out or Path(backend).parent / "staleproof-out" / Path(backend).stem)
    limit = f"{round(time * 1000)}ms" if isinstance(time, (int, float)) else time
    options = {"backend": os.fspath(backend), "out": folder, "time": limit, "seed": seed}
    done = subprocess.run(
        [binary(), "check", *(f"--{key}={it}" for key, it in options.items() if it is not None)],
        env={**environment(), "GITHUB_ACTIONS": "", "NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    text = (done.stdout or done.stderr).strip()
    if done.returncode not in VERDICTS:
        raise (UsageError if done.returncode == BAD_USAGE else RuntimeError)(done.stderr.strip())
    verdict = VERDICTS[done.returncode]
    return Report(verdict, causes_in(folder) if verdict == "fail" else [], text, folder)
