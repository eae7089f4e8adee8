"""Logs each SQL statement, and the stack on a signal. Loaded only to locate a finding."""

import faulthandler
import os
import signal
import sys

HERE = os.path.dirname(__file__)
LOG = os.open(os.path.join(HERE, "stacks"), os.O_WRONLY | os.O_APPEND)


def note(word: str, text: str) -> None:
    os.write(LOG, f"\n@{word} {' '.join(text[:1000].split())}\n".encode(errors="replace"))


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
