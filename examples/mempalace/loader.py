"""Imports MemPalace's sqlite_exact backend, and nothing else of MemPalace."""

import importlib
import sys
from pathlib import Path
from types import ModuleType


def sqlite_exact(site: str) -> ModuleType:
    # The packages' own __init__ files import Chroma, which the reader does not use.
    for name in ("mempalace", "mempalace.backends"):
        package = ModuleType(name)
        package.__path__ = [str(Path(site, *name.split(".")))]
        sys.modules[name] = package
    return importlib.import_module("mempalace.backends.sqlite_exact")
