"""`pytest --staleproof`: one test for each backend file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from ._gate import UsageError, check

BACKEND_FILES = "staleproof*.toml"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("staleproof")
    group.addoption("--staleproof", action="store_true", help="check each staleproof*.toml")
    group.addoption("--staleproof-time", metavar="TIME", help="a limit for each, such as 60s")
    group.addoption("--staleproof-seed", metavar="SEED", type=int, help="1 by default")


def pytest_configure(config: pytest.Config) -> None:
    # `testpaths` seldom names the root, where `staleproof init` writes.
    if config.getoption("staleproof") and config.args_source == config.ArgsSource.TESTPATHS:
        beside = map(str, sorted(config.rootpath.glob(BACKEND_FILES)))
        config.args += [path for path in beside if path not in config.args]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("staleproof") and not any(isinstance(item, Check) for item in items):
        raise pytest.UsageError(f"--staleproof found no {BACKEND_FILES}")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> BackendFile | None:
    if parent.config.getoption("staleproof") and file_path.match(BACKEND_FILES):
        return BackendFile.from_parent(parent, path=file_path)
    return None


class BackendFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield Check.from_parent(self, name="check")


class Check(pytest.Item):
    def runtest(self) -> None:
        time, seed = (self.config.getoption(f"staleproof_{name}") for name in ("time", "seed"))
        try:
            report = check(os.path.relpath(self.path), time, seed)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if report.verdict != "pass":
            # pytest's short summary shows the first line alone.
            titles = [cause.title for cause in report.causes[:1]]
            pytest.fail("\n\n".join([*titles, report.text]), pytrace=False)
        self.add_report_section("call", "staleproof", report.text)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"staleproof check of {self.path.name}"
