"""Planning once, the memory budget, and the outcome."""

import numpy as np
import pytest

from lazyir.findings import Coverage, Report, Unchecked
from lazyir.oracle.outcome import with_outcome
from tests.oracle.backend import Watch, codes, summary


def test_a_graph_is_planned_once_and_run_on_each_steps_inputs():
    watch = Watch()
    for value in (1, 2, 3):
        watch.sync(watch.call("negate", watch.input([value])))
    assert len(watch.parsed) == 1
    assert [x.item() for x in watch.seen] == [-1, -2, -3]


def test_only_what_does_not_fit_is_unchecked():
    watch = Watch(budget=1 << 16)
    large, small = (watch.call("negate", watch.input(np.ones(size, np.float32))) for size in (1 << 16, 3))
    watch.sync(large, small)
    report = watch.report()
    assert (report.coverage.compared, report.coverage.unchecked, set(codes(report))) == (1, 1, {"over-budget"})
    assert (report.status, watch.report(min_coverage=0.5).status, watch.report(min_coverage=0.51).status) == (0, 0, 2)


def test_a_step_larger_than_the_budget_is_checked_whole():
    watch, inputs = Watch(budget=1 << 20), np.random.default_rng(0).random((40, 1 << 15), np.float32)
    watch.sync(*[watch.call("negate", watch.input(x)) for x in inputs])
    assert np.array_equal(watch.seen, -inputs)
    assert watch.report(min_coverage=1).ok


def test_an_unknown_op_loses_only_what_depends_on_it():
    watch = Watch()
    x = watch.input([1])
    watch.miscompile = lambda text: text.replace("frobnicate", "abs")
    watch.sync(watch.call("negate", watch.call("frobnicate", x)), watch.call("abs", x))
    report = watch.report()
    assert (report.coverage.compared, report.coverage.unchecked, set(codes(report))) == (1, 2, {"not-interpreted"})


def test_a_run_that_compares_nothing_does_not_pass_and_its_steps_are_not_seen(monkeypatch):
    monkeypatch.setattr("lazyir.oracle.schedule._ALLOWANCE", 0)
    watch, recorded = Watch(budget=1, every=None), []
    for _ in range(7):
        result = watch.call("negate", watch.input([1]))
        recorded.append(watch.schedule.due)
        watch.sync(result)
    report = watch.report()
    assert recorded == [True] * 4 + [False] * 3
    assert watch.schedule.why_gaps().code == "steps-given-up"
    assert (report.status, codes(report)[-1]) == (2, "nothing-compared")


def test_a_failure_of_the_comparer_is_no_pass():
    watch = Watch()
    watch.compare = lambda *_: 1 / 0
    watch.sync(watch.call("negate", watch.input([1])))
    report = watch.report()
    assert (report.status, report.coverage.unchecked, set(codes(report))) == (2, 1, {"internal-error"})


@pytest.mark.parametrize(("fail_on", "status"), [("error", 0), ("warning", 1), ("note", 1)])
def test_the_failing_severity_is_a_choice(fail_on, status):
    watch = Watch()
    watch.sync(watch.call("sqrt", watch.input([-1])))
    report = watch.report(fail_on)
    assert (summary(report), report.status) == ([("warning", "nan", 2)], status)


@pytest.mark.parametrize(
    ("code", "min_coverage", "status"),
    [("device-unused", None, 0), ("device-unused", 0.5, 2), ("not-followed", None, 2), ("not-attached", None, 2)],
)
def test_an_empty_run_passes_only_if_nothing_was_due(code, min_coverage, status):
    report = Report(unchecked=(Unchecked("everything", "because", code=code),), coverage=Coverage())
    assert with_outcome(report, "error", min_coverage).status == status
