#!/usr/bin/env python3
"""Fails if modules of one crate import each other, directly or round a longer circle.

Modules with one parent are compared, each together with the modules inside it. A name that is
re-exported counts for the module that defines it. Tests may import anything.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

COMMENT_OR_STRING = re.compile(r'//.*|r(#+)"[\s\S]*?"\1|\'\\?.\'|"(?:\\[\s\S]|[^"\\])*"')
USE = re.compile(r"\buse\s+([^;]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def read_modules(source: Path) -> dict[Module, str]:
    modules: dict[Module, str] = {}
    for path in source.rglob("*.rs"):
        parts = path.relative_to(source).with_suffix("").parts
        if "tests" in parts:
            continue
        if parts[-1] in ("mod", "lib", "main"):
            parts = parts[:-1]
        code = COMMENT_OR_STRING.sub("", path.read_text())
        # A macro may declare a folder that has no file of its own.
        modules.setdefault(parts[:-1], "")
        modules[parts] = code.split("#[cfg(test)]\nmod tests {")[0]
    return modules


def expand(tree: str) -> Iterator[Module]:
    """The paths in the tree of a `use` declaration."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r"\bas\s+\w+", "", tree)) + [","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}":
            path += (token,)
            continue
        elif path:
            yield prefixes[-1] + path
        if token == "}":
            prefixes.pop()
        path = ()


def imports(code: str) -> Iterator[Module]:
    for tree in USE.findall(code):
        yield from expand(tree)
    for path in INLINE_PATH.findall(USE.sub("", code)):
        yield tuple(path.split("::"))


def defining_module(modules: dict[Module, str], here: Module, path: Module) -> Module:
    for word in path:
        if word == "crate":
            here = ()
        elif word == "super":
            here = here[:-1]
        elif here + (word,) in modules:
            here += (word,)
        elif word != "self":
            for other in imports(modules[here]):
                if other[-1] == word and other != path:
                    return defining_module(modules, here, other)
            break
    return here


def circle_in(source: Path) -> list[str]:
    """Each import of the first circle that is found, in words."""
    modules = read_modules(source)
    graph: dict[Module, dict[Module, str]] = defaultdict(dict)
    for module, code in sorted(modules.items()):
        for path in imports(code):
            target = defining_module(modules, module, path)
            for depth, (ours, theirs) in enumerate(zip(module, target), start=1):
                if ours != theirs:
                    reason = f"{'::'.join(module)} imports {'::'.join(path)}"
                    graph[module[:depth]][target[:depth]] = reason
                    break
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        return [graph[importer][imported] for imported, importer in zip(circle, circle[1:])]
    return []


def main(sources: list[str]) -> int:
    status = 0
    for source in sources:
        if circle := circle_in(Path(source)):
            print(f"{source}: modules import each other", *circle, sep="\n  ")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
