"""The report says truly how much was checked, also when lazyir itself fails."""

from contextlib import suppress

import pytest

from lazyir.oracle.rules import rule_named
from tests.hook.pytorch.harness import (
    FUNCTIONALIZED,
    XLA,
    assert_clean,
    codes,
    ramp,
    randn,
    sync,
    torch,
    verdicts,
    watched,
    watched_unguarded,
)

pytestmark = pytest.mark.xla


def test_the_figures_count_what_the_program_did():
    x, weight = randn(3), randn(3).requires_grad_()

    def program():
        loss = (x * weight).sum()
        loss.backward()
        sync()
        return loss

    coverage = watched(program).coverage
    assert (coverage.compared, coverage.unchecked) == (4, 0)
    assert {
        "gradients_compared": 2,
        "gradients_unchecked": 0,
        "executions_seen": 1,
        "executions_checked": 1,
        "device_results_compared": 2,
        "steps_seen": 1,
    }.items() <= coverage.counts.items()


@pytest.mark.parametrize(
    "target",
    [
        "hook.pytorch.recording.recorder.Recorder.begin",
        "hook.pytorch.recording.recorder.Recorder.finish",
        "hook.pytorch.recording.autograd.Autograd.follow",
        "hook.pytorch.xla.adapter.Xla.lower",
        "oracle.reference.ReferenceGraph.stream",
        "hook.pytorch.eager.comparer.EagerComparer.compare",
        "oracle.history.History.examine",
    ],
)
def test_a_failure_of_the_hook_is_unchecked_and_not_the_programs(target, monkeypatch):
    def fail(*_, **__):
        raise ZeroDivisionError("planted")

    def program():
        x = ramp(3).requires_grad_()
        x.square().sum().backward()
        sync()
        results.append(x.grad.tolist())

    monkeypatch.setattr(f"lazyir.{target}", fail)
    results = []
    report = watched_unguarded(program)
    assert results == [[2, 4, 6]]
    assert verdicts(report) == []
    assert any("ZeroDivisionError: planted" in entry.reason for entry in report.unchecked)
    assert report.status == 2 and "No error" not in str(report)


def test_every_rule_in_a_report_can_be_explained():
    def program():
        x = randn(2, 2, 2).requires_grad_()
        torch.nn.functional.elu(x.diagonal().t() * 2).sum().backward()
        x.grad.log().median().item()

    findings = watched(program).findings
    assert len({finding.rule for finding in findings}) >= 3
    assert all(rule_named(finding.rule).explanation for finding in findings)


def test_a_constant_that_the_text_leaves_out():
    assert_clean(watched(lambda: (torch.arange(50.0, device=XLA) * 3).cpu()))


def test_views_beyond_those_that_are_compared_are_said_to_be_unchecked():
    def program():
        x = ramp(40)
        views = x.unbind()
        x.add_(1)
        return views

    report = watched(program)
    assert verdicts(report) == []
    assert ["many live views" in entry.reason for entry in report.unchecked].count(True) == 1


@pytest.mark.skipif(not FUNCTIONALIZED, reason="the sync does not raise")
def test_the_calls_before_a_sync_that_raises_are_not_checked_and_no_internal_error():
    def program():
        base = ramp(20, 20)
        views = base.unfold(0, 2, 2), base.select(1, 1)
        with pytest.raises(RuntimeError):
            views[1].resize_(22).fill_(1)
            sync()

    assert "after-fault" in codes(watched(program))


def test_a_buffer_that_the_device_has_deleted_is_no_internal_error():
    def program():
        base = ramp(5, 1, 5, 1)
        views = base.squeeze(-1), base.squeeze(-2)
        views[1].cpu()
        views[1].copy_(views[1])
        sync()
        with suppress(RuntimeError):
            [x.detach().cpu() for x in (base, *views)]

    assert [x.reason for x in watched_unguarded(program).unchecked if x.code == "internal-error"] == []
