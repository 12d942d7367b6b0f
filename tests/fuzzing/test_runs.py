"""Short seeded runs on real torch-xla. They need the extra `fuzz`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import lazyir
from lazyir.fuzzing.messages import Generate, RunScript, Target
from lazyir.fuzzing.programs import Backend
from lazyir.fuzzing.scripts import SHOWS
from lazyir.fuzzing.workers import Workers

pytest.importorskip("expecttest")
pytestmark = pytest.mark.xla

BROKEN_BACKEND = """
import os, time, torch

library = torch.library.Library("aten", "IMPL")
library.impl("sin", lambda x: os.abort(), "AutogradXLA")
library.impl("cosh", lambda x: time.sleep(600), "AutogradXLA")
library.impl("tanh", lambda x: torch.sigmoid(2 * x) * 2.1 - 1, "AutogradXLA")
"""


def shows_its_fault(script):
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    return (done.returncode, done.stdout.splitlines()[-1]) == (1, "The fault is there.")


def test_the_watch_and_the_scripts_agree_on_programs_of_all_ops(tmp_path):
    report = lazyir.fuzz(out=tmp_path, programs=25, seed=3, workers=1)
    assert report.doubts == []
    assert (report.programs, len(report.faults) >= 3, report.compared > 300) == (25, True, True)
    for fault in report.faults:
        script = (tmp_path / fault.script).read_text()
        assert "lazyir" not in script and script in (tmp_path / fault.report).read_text()
        assert lazyir.check(lazyir.load(tmp_path / fault.capture)).findings


def test_a_seed_gives_the_same_faults_for_any_workers_and_they_serve_as_a_baseline(cli):
    arguments = "fuzz", "--ops", "elu,trace", "--programs", 6, "--seed", 1
    first = cli(*arguments, "--workers", 1, "--out", "first")
    assert (first.exit_code, "(lazyir explain elu-gradient)" in first.output) == (1, True), first.output
    second = cli(*arguments, "--workers", 2, "--out", "second", "--baseline", "first/faults.json")
    assert second.exit_code == 0, second.output
    scripts = [{file.name: file.read_text() for file in Path(run).glob("*.py")} for run in ("first", "second")]
    assert scripts[0] == scripts[1]
    assert shows_its_fault(next(Path("first").glob("elu-gradient*.py")))


@pytest.mark.parametrize(
    ("op", "rule", "said"),
    [("sin", "device-crashes", "SIGABRT"), ("cosh", "device-crashes", "hangs for 3 s"), ("tanh", "wrong-result", "")],
)
def test_an_abort_a_hang_and_a_wrong_kernel_are_each_listed(tmp_path, monkeypatch, op, rule, said):
    (tmp_path / "broken_backend.py").write_text(BROKEN_BACKEND)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    timeout = 3 if op == "cosh" else 60
    report = lazyir.fuzz(out=tmp_path, ops=[op], programs=1, imports=["broken_backend"], workers=1, timeout=timeout)
    (fault,) = (fault for fault in report.faults if fault.rule == rule)
    assert (fault.causes[0].ops, said in fault.message, fault.known_rule) == ((op,), True, None)
    assert shows_its_fault(tmp_path / fault.script)


def test_the_processes_that_use_the_device_have_not_touched_cuda_before_they_fork():
    script = f"import sys, torch\nprint({SHOWS!r})\nsys.exit(int(not torch.cuda._is_in_bad_fork()))"
    with closing(Workers(1, Backend("cuda"), 60)) as workers:
        assert workers.ask(RunScript(script), bool).answer is True


def test_an_interrupted_run_keeps_what_it_found(tmp_path):
    command = [sys.executable, "-m", "lazyir", "fuzz", "--ops", "count_nonzero", "--workers", "1", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        script = run.stdout.readline().partition(":")[0]
        run.send_signal(signal.SIGINT)
        assert ("Interrupted." in run.stdout.read(), run.wait()) == (True, 130)
    faults = json.loads((tmp_path / "faults.json").read_text())["faults"]
    assert script.endswith(".py") and faults
    assert all((tmp_path / fault[file]).exists() for fault in faults for file in ("script", "capture", "report"))


@pytest.mark.parametrize("op", ["sin", "where", "einsum", "nn.functional.embedding"])
def test_ops_with_only_large_samples_or_with_swapped_arguments_are_called(op):
    from lazyir.fuzzing.worker.generator import generate

    program = generate(Generate("0", [Target(op, "float32")]), Backend("xla")).program
    assert op in [call.op for call in program.calls]


@pytest.mark.parametrize(
    "call",
    [
        "torch.tensor([-3.0]).to(torch.uint8)",
        "torch.tensor([float('nan')]).long()",
        "torch.tensor([1]) << 64",
        "torch.rand(2)",
        "torch.logdet(torch.arange(25.0).reshape(5, 5))",
        "(x := torch.ones(4))[1:].add_(x[:-1])",
    ],
)
def test_what_pytorch_leaves_undefined_is_not_generated(call):
    from lazyir.fuzzing.worker.builder import Builder

    builder = Builder()
    for text in (call, "torch.tensor([3.5]).to(torch.uint8)"):
        with builder.attempt():
            builder.assign("call", "", text)
    assert [statement.text for statement in builder.statements] == ["x0 = torch.tensor([3.5]).to(torch.uint8)"]


def test_a_call_that_eager_rejects_only_outside_a_dispatch_mode_is_not_generated():
    from lazyir.fuzzing.worker.builder import Builder

    builder = Builder()
    with builder.attempt():
        builder.add("input", "", "x0 = torch.tensor([[1, 2j], [3, 4]]).requires_grad_()")
    with builder.attempt():
        builder.add("call", "", "[x1] = torch.autograd.grad(torch.linalg.eig(x0)[1], x0, torch.full((2, 2), 1j))")
    assert [statement.role for statement in builder.statements] == ["input"]
