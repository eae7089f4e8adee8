"""`pytest --staleproof`: one test for each backend file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ._gate import UsageError, check

BACKEND_FILES = "staleproof*.toml"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("staleproof")
    group.addoption("--staleproof", action="store_true", help="check each staleproof*.toml")
    group.addoption("--staleproof-time", metavar="TIME", help="a limit for each, such as 60s")
    group.addoption("--staleproof-seed", metavar="SEED", type=int, help="1 by default")


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("staleproof"):
        return
    # pytest refuses to start if any hook names an argument that its version lacks.
    is_version_6 = not hasattr(pytest, "version_tuple")
    config.pluginmanager.register(CollectorForVersion6() if is_version_6 else Collector())
    # `testpaths` seldom names the root, where `staleproof init` writes.
    in_root = config.invocation_params.dir == config.rootpath
    if in_root and config.getini("testpaths") and not config.getoption("file_or_dir"):
        beside = map(str, sorted(config.rootpath.glob(BACKEND_FILES)))
        config.args = [*config.args, *(path for path in beside if path not in config.args)]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("staleproof") and not any(isinstance(item, Check) for item in items):
        raise pytest.UsageError(f"--staleproof found no {BACKEND_FILES}")


class Collector:
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> BackendFile | None:
        if not file_path.match(BACKEND_FILES):
            return None
        return BackendFile.from_parent(parent, path=file_path)


class CollectorForVersion6:
    def pytest_collect_file(self, path: Any, parent: pytest.Collector) -> BackendFile | None:
        if not Path(path).match(BACKEND_FILES):
            return None
        return BackendFile.from_parent(parent, fspath=path)


class BackendFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield Check.from_parent(self, name="check")


class Check(pytest.Item):
    @property
    def backend(self) -> Path:
        return Path(getattr(self, "path", None) or self.fspath)

    def runtest(self) -> None:
        time, seed = (self.config.getoption(f"staleproof_{name}") for name in ("time", "seed"))
        try:
            report = check(os.path.relpath(self.backend), time, seed)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if report.verdict != "pass":
            # pytest's short summary shows the first line alone.
            titles = [cause.title for cause in report.causes[:1]]
            pytest.fail("\n\n".join([*titles, report.text]), pytrace=False)
        self.add_report_section("call", "staleproof", report.text)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.backend, 0, f"staleproof check of {self.backend.name}"
