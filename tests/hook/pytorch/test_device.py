"""What only the device's own results show: the cache, the compiler, NaN and recompiles."""

import pytest

from tests.hook.pytorch.harness import (
    XLA,
    F,
    alarms,
    assert_clean,
    mark,
    on_device,
    ramp,
    sync,
    torch,
    verdicts,
    watched,
)

pytestmark = pytest.mark.xla


def test_a_setting_that_the_hash_leaves_out():
    def program():
        x = ramp(11) - 6
        sync()
        F.celu(x, 0.25).cpu()
        F.celu(x, 4.0).cpu()  # here

    report = watched(program)
    assert verdicts(report) == [("stale-executable", "here", "cache")]
    assert "F.celu(x, 0.25)" in "\n".join(report.findings[0].evidence)


def test_wiring_that_the_hash_leaves_out():
    def program():
        a, b = ramp(13), ramp(13).neg()
        sync()
        ((a - b) / a).cpu()
        ((a - b) / b).cpu()  # here

    assert verdicts(watched(program)) == [("stale-executable", "here", "cache")]


def test_an_executable_from_before_the_watch():
    x = (torch.arange(17.0) - 9).to(XLA)
    F.celu(x, 0.5).cpu()

    def program():
        F.celu(x, 2.0).cpu()  # here

    assert verdicts(watched(program)) == [("stale-executable", "here", "cache")]


@pytest.mark.parametrize("bound", [torch.inf, 200.0])
def test_a_rewrite_by_the_compiler(bound):
    def program():
        x = on_device([100.0, 1.0])
        x.exp().log().clamp(max=bound).cpu()  # here

    assert verdicts(watched(program)) == [("miscompiled", "here", "compiler")]


@pytest.mark.parametrize("shift", [100, -200])
def test_a_rewrite_that_skips_an_overflow_or_underflow_and_leaves_all_results_finite(shift):
    def program():
        x = (ramp(5) + shift).exp().log()  # here
        x.clamp(-300, 300).mean().cpu()

    assert verdicts(watched(program)) == [("miscompiled", "here", "compiler")]


def test_a_rewrite_that_moves_the_first_result_only_a_little():
    def program():
        x = (ramp(7) + 100).exp().log().clamp(max=300)  # here
        loss = torch.where(x > 0, x, 0).mean() + 1e4
        twice = torch.where(x > 1, x, 0) * 2
        sync()
        return loss, twice

    assert verdicts(watched(program)) == [("miscompiled", "here", "compiler")]


def test_the_origin_of_a_nan():
    def program():
        x = ramp(4) - 2
        root = x.sqrt()  # here
        (root * 2).sum().cpu()

    report = watched(program)
    assert verdicts(report) == [("nan", "here", None)]
    assert report.ok


def test_a_nan_from_the_backward_pass_is_blamed_on_the_forward_line_once():
    def program():
        weight = on_device([0.0, 4.0]).requires_grad_()
        for _ in range(3):
            length = weight.square().sqrt()  # here
            length.sum().backward()
            weight.data.sub_(weight.grad)
            sync()

    report = watched(program)
    assert verdicts(report) == [("nan", "here", None)]
    assert "gradient of `sqrt`" in alarms(report)[0].message


def test_a_nan_that_is_masked_away_and_an_infinity_are_no_finding():
    def program():
        x = ramp(4) - 2
        torch.where(x > 0, x.log(), x).cpu()
        x.masked_fill(x < 0, -torch.inf).cpu()

    assert_clean(watched(program))


def recompiles(program):
    return [finding for finding in watched(program).findings if finding.rule == "recompile"]


def test_a_recompile_has_its_line_and_cause():
    def program():
        data = ramp(19, 2)
        for start in range(4):
            batch = data[start : start + 3]  # here
            total = batch.sum()
            sync()
        return total

    (finding,) = recompiles(program)
    assert (finding.severity, mark(finding)) == ("warning", "here")
    assert "start" in "\n".join([finding.message, *finding.evidence])


def test_a_steady_loop_has_no_recompile():
    def program():
        x = ramp(23)
        for step in range(6):
            x = x * (step + 2.5) / 7
            sync()

    assert recompiles(program) == []


def test_a_stale_executable_behind_a_condition():
    def program():
        a, b = ramp(29), ramp(29).neg()
        sync()
        bool(((a - b) * a).sum() > 0)
        bool(((a - b) * b).sum() > 0)  # here

    assert verdicts(watched(program)) == [("stale-executable", "here", "cache")]


def test_a_stale_executable_whose_result_goes_into_a_fallback():
    def program():
        x = ramp(31) - 32
        sync()
        F.celu(x, 2.0).median()
        F.celu(x, 3.0).median()  # here

    assert verdicts(watched(program)) == [("stale-executable", "here", "cache")]


def test_a_stale_executable_that_is_a_tenth_off_in_bfloat16():
    def program():
        x = ramp(13, dtype=torch.bfloat16) / -4
        sync()
        F.celu(x, 2.0).cpu()
        F.celu(x, 3.0).cpu()  # here

    assert verdicts(watched(program)) == [("stale-executable", "here", "cache")]
