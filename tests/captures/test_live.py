"""Captures of real torch-xla."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.graphs import ROOT
from tests.hook.entry.live import HAS_TOY
from tests.hook.entry.processes import forked, watch, write
from tests.hook.pytorch.harness import F, alarms, on_device, ramp, sync, torch, watched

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


@HAS_TOY
def test_the_script_for_another_device_shows_the_fault_there(cli, tmp_path):
    backend = "import runpy\nfrom tests.hook.entry.toy_backend import DEVICE, FAULTS\nFAULTS.add('channels-last')"
    program = """
        import torch
        images = torch.randn(1, 2, 4, 4).contiguous(memory_format=torch.channels_last).to(DEVICE)
        print(torch.nn.functional.avg_pool2d(images, 2).cpu())
    """
    write(tmp_path, "job.py", backend, program)
    watch(tmp_path, "--device", "lazy", "--out", "saved", "job.py")
    (capture,) = Path("saved").iterdir()
    assert "the capture has no graph" in cli("check", capture).stdout
    assert cli("reduce", capture).exit_code == 0
    script = capture.with_suffix(".reduced.py")
    write(tmp_path, "again.py", backend, f"runpy.run_path({str(script)!r})")
    done = forked(tmp_path, "again.py")
    assert "The fault is there." in done.stdout and "xla" not in script.read_text(), done.stdout + done.stderr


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
