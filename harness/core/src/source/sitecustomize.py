"""Logs each SQL statement, and the stack on a signal. Loaded only to locate a finding."""

import _thread
import faulthandler
import os
import signal
import sys
from types import FrameType

HERE = os.path.dirname(__file__)
LOG = os.open(os.path.join(HERE, "stacks"), os.O_WRONLY | os.O_APPEND)


def note(word: str, text: str) -> None:
    author = f"\n@by {_thread.get_native_id()}"
    entry = f"{author}\n@{word} {' '.join(text[:1000].split())}\n"
    os.write(LOG, entry.encode(errors="replace"))


def watch_statements() -> None:
    import _sqlite3

    real = _sqlite3.connect

    def connect(*arguments: object, **options: object) -> object:
        connection = real(*arguments, **options)  # type: ignore[call-overload]
        connection.set_trace_callback(lambda sql: note("sql", sql))
        return connection

    _sqlite3.connect = connect  # type: ignore[assignment]
    for name in {"sqlite3", "sqlite3.dbapi2"} & sys.modules.keys():
        vars(sys.modules[name])["connect"] = connect


def stack(frame: "FrameType | None") -> str:
    """In the form of the fault handler's."""
    lines: list[str] = []
    while frame and len(lines) < 100:
        code = frame.f_code
        lines.append(f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}\n')
        frame = frame.f_back
    return "".join(lines)


def watch_queues() -> None:
    """A library such as aiosqlite runs each statement on a thread of its own, which gets it from a
    queue. Whoever put it there is that statement's caller."""
    import queue
    import threading

    callers: dict[int, str] = {}

    def watched(method: str, base: type) -> object:
        real = getattr(base, method)

        def put(self: object, item: object, *arguments: object, **options: object) -> object:
            callers[id(item)] = stack(sys._getframe(1))
            return real(self, item, *arguments, **options)

        def get(self: object, *arguments: object, **options: object) -> object:
            item = real(self, *arguments, **options)
            caller = callers.pop(id(item), "")
            entry = f"\n@handed {threading.get_native_id()}\n{caller}@end\n"
            os.write(LOG, entry.encode(errors="replace"))
            return item

        return put if method.startswith("put") else get

    names = ["put", "put_nowait", "get", "get_nowait"]
    methods = {name: watched(name, queue.SimpleQueue) for name in names}
    vars(queue)["SimpleQueue"] = type("SimpleQueue", (queue.SimpleQueue,), methods)
    for name in ["put", "get"]:
        setattr(queue.Queue, name, watched(name, queue.Queue))


def load_the_one_we_hide() -> None:
    sys.path.remove(HERE)
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


note("standard", os.path.dirname(os.__file__) + os.sep)
faulthandler.register(signal.SIGURG, LOG, all_threads=False)
load_the_one_we_hide()
watch_statements()
watch_queues()
