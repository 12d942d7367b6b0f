"""Captures of real torch-xla."""

import os
import subprocess
import sys

import pytest

from tests.graphs import ROOT
from tests.hook.harness import F, alarms, on_device, ramp, sync, torch, watched

pytestmark = pytest.mark.xla


def wrong_gradient():
    x = on_device([-3.0, -0.5, 1.0]).requires_grad_()
    F.elu(x).sum().backward()
    sync()
    return x.grad.cpu()


def test_each_kind_of_fault_gets_from_the_watch_to_a_script_that_shows_it():
    done = subprocess.run([sys.executable, "-m", "benchmarks.captures"], cwd=ROOT, capture_output=True, text=True)
    programs = 1 + len(list(ROOT.glob("tests/captures/programs/*.py")))
    assert done.returncode == 0 and f"script shows it: {programs}" in done.stdout, done.stdout + done.stderr


def test_a_capture_is_saved_before_the_watch_ends_and_once_for_each_finding(tmp_path):
    def program():
        for _ in range(2):
            wrong_gradient()
            seen.append(list(tmp_path.iterdir()))

    seen = []
    (finding,) = alarms(watched(program, out=tmp_path, every=1))
    assert [list(map(str, files)) for files in seen] == [[finding.details["capture"]]] * 2


def test_a_correct_program_and_an_ignored_rule_leave_nothing(tmp_path):
    watched(lambda: (ramp(3) + 1).cpu(), out=tmp_path)
    watched(wrong_gradient, out=tmp_path, ignore=["wrong-gradient"])
    assert list(tmp_path.iterdir()) == []


def test_a_large_operand_is_read_from_the_capture_beside_the_script(cli):
    x = torch.linspace(-3, 5, 1200).view(4, 300).bfloat16()
    (finding,) = alarms(watched(lambda: torch.norm(x.to("xla"), float("inf"), dim=1).cpu(), out="saved"))
    os.rename(finding.details["capture"], "norm.lazyir")
    cli("reduce", "norm.lazyir", "-o", "report")
    done = subprocess.run([sys.executable, "report/norm.reduced.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "The fault is there."), done.stderr


def test_a_full_disk_does_not_stop_the_job(tmp_path):
    resource = pytest.importorskip("resource")

    def program():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            results.append(wrong_gradient())
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    limits, results = resource.getrlimit(resource.RLIMIT_FSIZE), []
    report = watched(program, out=tmp_path)
    assert results[0].tolist() == wrong_gradient().tolist()
    assert [finding.rule for finding in alarms(report)] == ["wrong-gradient"]
    assert [entry.reason[:30] for entry in report.unchecked] == ["it was not saved: cannot write"]
    assert list(tmp_path.iterdir()) == []


def test_the_list_of_functions_has_all_that_this_torch_computes_with():
    from lazyir.captures.functions import stems
    from tests.captures.torch_functions import computing

    assert not torch.__version__.startswith("2.9") or computing() - stems() == set()
    assert not {"load", "save", "from_file", "apply", "register_hook"} & stems()
