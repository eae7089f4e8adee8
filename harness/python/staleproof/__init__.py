"""Finds stale and torn reads, lost updates, locking errors and broken migrations on SQLite."""

from ._adapter import ReaderError, serve
from ._gate import Cause, Location, Report, UsageError, check

__all__ = ["Cause", "Location", "ReaderError", "Report", "UsageError", "check", "serve"]
