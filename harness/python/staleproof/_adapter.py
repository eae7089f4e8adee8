"""Speaks the protocol on behalf of a plain class."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TextIO

ErrorKind = Literal["refused", "busy", "closed", "other"]
BUSY = re.compile(r"database (table )?is locked|locking protocol")
ROW_READS = ("get", "scan", "nearest")
ANY_READ = [("count", ()), ("scan", ()), ("get", (["a"],)), ("nearest", ([0, 1], 1))]


class ReaderError(Exception):
    """Raise it to give an error another kind than `serve` would."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@functools.cache
def claim_stdout() -> TextIO:
    """From here on, whatever else writes to stdout, in any language, reaches stderr."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return replies


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def failure(error: Exception) -> dict[str, object]:
    if isinstance(error, ReaderError):
        return {"error": error.kind, "message": str(error)}
    # Frameworks wrap SQLite's errors in their own.
    busy = any(BUSY.search(str(cause)) for cause in causes(error))
    return {"error": "busy" if busy else "other", "message": f"{type(error).__name__}: {error}"}


def plain(value: Any) -> object:
    """For what `json` cannot write by itself."""
    if isinstance(value, (bytes, bytearray, memoryview)):
        return value.hex()
    if hasattr(value, "keys"):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    return list(value) if isinstance(value, Iterable) else str(value)


def row(value: Any) -> object:
    return value if isinstance(value, Mapping) else dict(zip(("id", "text", "distance"), value))


def reply_of_write(value: object) -> object:
    """A write may end with any expression, such as a cursor. Only plain data is its reply."""
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return None
    return value


class Session:
    def __init__(self, open: Callable[[str], object]) -> None:
        self.open = open
        self.reader: object = None
        self.closed: object = None
        self.last_read: tuple[str, tuple[Any, ...]] | None = None
        self.loop: Any = None

    def settled(self, value: Any) -> Any:
        if not hasattr(value, "__await__"):
            return value
        import asyncio

        async def result() -> Any:
            return await value

        # One loop for all calls, since connections and locks are bound to theirs.
        if self.loop is None:
            self.loop = asyncio.new_event_loop()
            threading.Thread(target=self.loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(result(), self.loop).result()

    def call(self, reader: object, name: str, *arguments: object) -> Any:
        return self.settled(getattr(reader, re.sub(r"\W", "_", name))(*arguments))

    def close(self) -> None:
        reader, self.reader = self.reader, None
        if hasattr(reader, "close"):
            self.call(reader, "close")
            self.closed = reader
        else:
            import gc

            # Its connections close only when they are collected.
            del reader
            gc.collect()

    def perform(self, request: dict[str, Any]) -> object:
        op = request["op"]
        arguments = tuple(
            request[key] for key in ("ids", "vector", "k", "n", "changes") if key in request
        )
        if op == "open":
            self.reader = self.settled(self.open(request["path"]))
        elif op == "close":
            self.close()
        elif op == "reuse":
            offered = (read for read in ANY_READ if hasattr(self.closed, read[0]))
            name, arguments = self.last_read or next(offered)
            # A generator reads only when it is run.
            json.dumps(self.call(self.closed, name, *arguments), default=plain)
        elif op == "apply":
            return reply_of_write(self.call(self.reader, request["name"], *arguments))
        elif op in ("write", "commit"):
            self.call(self.reader, op, *arguments)
        else:
            self.last_read = (request.get("name", op), arguments)
            answer = self.call(self.reader, request.get("name", op), *arguments)
            return [row(found) for found in answer] if op in ROW_READS else answer
        return None


def serve(reader: Callable[[str], object]) -> None:
    """Answers the harness until its input ends.

    `reader(path)` opens the database. It has a method for each read or query, and may have `close`.
    """
    replies, session, writing = claim_stdout(), Session(reader), threading.Lock()

    def answer(request: dict[str, Any]) -> None:
        call = {"call": request["call"]} if "call" in request else {}
        try:
            line = json.dumps({**call, "ok": session.perform(request)}, default=plain)
        except Exception as error:  # noqa: BLE001 - whatever escapes the reader is its answer
            line = json.dumps({**call, **failure(error)})
        with writing:
            print(line, file=replies, flush=True)

    for request in map(json.loads, sys.stdin.buffer):
        if "call" in request and request["op"] not in ("open", "close"):
            threading.Thread(target=answer, args=(request,)).start()
        else:
            answer(request)


# The reader's modules may print as they are imported.
if os.environ.pop("STALEPROOF_ADAPTER", None):
    claim_stdout()
