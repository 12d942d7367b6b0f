"""`pytest --lazyir`: watch each test, and fail those in which an error is found."""

from __future__ import annotations

import warnings
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from lazyir.findings import Coverage

_PROPERTY = "lazyir"


class Finding(UserWarning):
    """A finding that is a warning. `-W error::lazyir.hook.pytest_plugin.Finding` makes it fail the test."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("lazyir")
    group.addoption("--lazyir", action="store_true", help="compare each test's torch-xla calls with eager PyTorch")
    group.addoption("--lazyir-ignore", action="append", default=[], metavar="RULE", help="do not report this rule")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "lazyir_ignore(*rules): under --lazyir, do not report these rules, or any")
    if config.getoption("lazyir"):
        from lazyir.errors import Error
        from lazyir.hook.options import Options
        from lazyir.hook.watcher import require_xla

        try:
            require_xla()
            ignored = Options(ignore=config.getoption("lazyir_ignore")).ignore
        except Error as error:
            raise pytest.UsageError(str(error)) from None
        config.pluginmanager.register(_Watching([*ignored]))


class _Watching:
    def __init__(self, ignored: list[str]) -> None:
        self._ignored = ignored
        self._totals = [0, 0]
        self._tests = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        from lazyir.hook.watcher import watch
        from lazyir.render.text import finding_text, report_text

        marks = [mark.args for mark in item.iter_markers("lazyir_ignore")]
        if () in marks:
            return (yield)
        watcher = watch(ignore=[*self._ignored, *(rule for rules in marks for rule in rules)])
        try:
            with watcher:
                outcome = yield
        except BaseException:
            item.add_report_section("call", "lazyir", report_text(watcher.report))
            raise
        finally:
            _attach(item, watcher.report.coverage)
        if not watcher.report.ok:
            pytest.fail(report_text(watcher.report), pytrace=False)
        item.add_report_section("call", "lazyir", report_text(watcher.report))
        for finding in watcher.report.findings:
            if finding.severity == "warning":
                warnings.warn(finding_text(finding), Finding, stacklevel=1)
        return outcome

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Properties reach this process even when xdist runs the test in another."""
        counts: Any = dict(report.user_properties).get(_PROPERTY)
        if counts and report.when == "call":
            self._tests += 1
            self._totals = [total + count for total, count in zip(self._totals, counts, strict=True)]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        compared, unchecked = self._totals
        watched = f"{self._tests:,} test{'s' * (self._tests != 1)} watched"
        terminalreporter.write_line(f"lazyir: {watched}; {compared:,} results compared with eager, {unchecked:,} not")


def _attach(item: pytest.Item, coverage: Coverage | None) -> None:
    if coverage:
        item.user_properties.append((_PROPERTY, [coverage.compared, coverage.unchecked]))
