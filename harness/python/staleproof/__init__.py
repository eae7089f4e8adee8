"""Finds stale and torn reads in programs that read a SQLite database while something writes it."""

from ._adapter import ReaderError, serve
from ._gate import Cause, Location, Report, UsageError, check

__all__ = ["Cause", "Location", "ReaderError", "Report", "UsageError", "check", "serve"]
