"""The command that the wheel carries."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def binary() -> str:
    from importlib import metadata

    recorded = [file for file in metadata.files("staleproof") or [] if file.name == "staleproof"]
    # `pip install --target` records a place other than the one it uses.
    beside = Path(__file__).parent.parent / "bin" / "staleproof"
    for path in [beside, *(Path(str(file.locate())) for file in recorded)]:
        if path.is_file():
            return str(path)
    raise FileNotFoundError("the staleproof command is missing; install the package again")


def environment() -> dict[str, str]:
    """With it, `python3` in a backend file means this interpreter, activated or not."""
    from shutil import which

    own = os.path.dirname(sys.executable)
    # The system's own folder must not overtake a version manager's node or go.
    is_needed = sys.prefix != sys.base_prefix or os.path.dirname(which("python3") or "") != own
    return {**os.environ, "PATH": os.pathsep.join([own] * is_needed + os.get_exec_path())}
