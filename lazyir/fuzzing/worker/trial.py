"""Run a program under the watch, and hold the watch's verdict to the program's own results."""

import linecache
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch

from lazyir.findings import Finding, Report
from lazyir.fuzzing.messages import MISSED, Alarm, Watch, Watched, signature
from lazyir.fuzzing.programs import Backend, Program, Statement
from lazyir.fuzzing.scripts import COMPARISON
from lazyir.fuzzing.worker.undefined import OnlyDefined
from lazyir.hook.entry.job import watch
from lazyir.hook.pytorch.eager.unspecified import has_several_answers
from lazyir.oracle.rules import RULES, calls, device

_NO_FAULTS = ("nan", "recompile", "read-cuts-step", "other-subgradient")
"""These are about the program, or about a choice that a backend is free to make."""
_NO_ERROR_OF_ITS_OWN = re.compile(r"(?i)(to|must) be on (the )?cpu|grad_output\[0\] has a")
"""A few arguments are CPU tensors by contract, and a sample does not say which. And autograd rejects a gradient that
does not fit a result with a wrong shape or type."""
_LONGEST_ERROR = 300
_GROSS = 0.1


def loaded(program: Program, backend: Backend, file: str) -> tuple[Callable[..., Any], Callable[..., bool]]:
    """The functions `program` and `differs`, as the script has them."""
    source, names = program.source(backend) + COMPARISON, dict[str, Any]()
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names["program"], names["differs"]


def watched(request: Watch, backend: Backend) -> Watched:
    """A program that was cut down may not be valid in eager PyTorch, and is then not watched."""
    program = request.program
    function, differs = loaded(program, backend, request.file)
    torch.ones(1).to(backend.device)  # torch-xla has to start before the first backward pass on the CPU.
    try:
        with OnlyDefined():
            expected = function(torch.device("cpu"))
    except Exception:
        return Watched()
    actual, error = [], None
    with watch(device=backend.device, out=request.out, ignore=_NO_FAULTS) as watcher:
        try:
            results = function(torch.device(backend.device))
            actual = [(x, x.detach().cpu()) for x in results]
        except Exception as raised:
            error = raised
    report = watcher.report
    if failures := [entry.reason for entry in report.unchecked if entry.code in ("not-attached", "internal-error")]:
        raise RuntimeError(failures[0])
    alarms = list(_alarms(report, program, backend, error))
    differing = [name for name, x, y in zip(program.results, actual, expected, strict=False) if differs(x[0], y)]
    if not alarms and _is_missed(report, program, [x[1] for x in actual], expected):
        alarms.append(Alarm(MISSED, "a result is far from eager PyTorch's, and the watch said nothing"))
    positions = [_position(x, program, backend) for x in report.findings if x.rule == device.CPU_FALLBACK.name]
    fallbacks = [program.statements[n].op for n in positions if n is not None]
    return Watched(alarms, differing, fallbacks, report.coverage.compared if report.coverage else 0)


def _position(finding: Finding, program: Program, backend: Backend) -> int | None:
    return program.statement_at(finding.source.line, backend) if finding.source else None


def _alarms(report: Report, program: Program, backend: Backend, error: Exception | None) -> Iterator[Alarm]:
    """An error that may follow from a result with a wrong shape or type is no alarm of its own."""
    raising = [x for x in report.findings if x.rule == calls.DEVICE_RAISES.name]
    for finding in report.findings:
        if finding.severity != "note" and finding not in raising and not _is_lost_anyway(finding):
            details = finding.details
            is_static = RULES[finding.rule].each_graph is not None
            yield Alarm(
                finding.rule,
                finding.message,
                _position(finding, program, backend),
                details.get("aspect", ""),
                details.get("known_cause") or (finding.rule if is_static else None),
                tuple(details["index"]) if "index" in details else None,
                _gap(finding),
                details.get("capture"),
            )
    is_misled = any(x.severity == "error" and x.details.get("aspect") in ("shape", "type") for x in report.findings)
    if error and not is_misled and not _NO_ERROR_OF_ITS_OWN.search(str(error)):
        text = " ".join(str(error).partition("Begin stack trace")[0].split())
        message = f"the device raises {type(error).__name__}, where eager PyTorch does not: {text[:_LONGEST_ERROR]}"
        position = _position(raising[0], program, backend) if raising else None
        capture = raising[0].details.get("capture") if raising else None
        yield Alarm(calls.DEVICE_RAISES.name, message, position, signature(text), capture=capture)


def _is_lost_anyway(finding: Finding) -> bool:
    """Whether the device has an infinity for eager's NaN. PyTorch's own devices differ in that."""
    return finding.details.get("expected") == "nan" and finding.details.get("actual") in ("inf", "-inf")


def _gap(finding: Finding) -> float:
    with suppress(KeyError, ValueError):
        gap = abs(complex(finding.details["actual"]) - complex(finding.details["expected"]))
        return gap if math.isfinite(gap) else 0.0
    return 0.0


def _is_missed(report: Report, program: Program, actual: Sequence[Any], expected: Sequence[Any]) -> bool:
    """Whether a result is far off, although the watch has checked everything and has nothing to say."""
    has_remark = any(x.rule != device.CPU_FALLBACK.name and x.rule != "other-strides" for x in report.findings)
    has_choice = any(has_several_answers(call.op) or _truncates(call) for call in program.calls)
    if has_remark or has_choice or any(entry.code != "results-not-seen" for entry in report.unchecked):
        return False
    largest = max((float(x.detach().cdouble().abs().nan_to_num(0, 0).max()) for x in expected if x.numel()), default=0)
    return any(_is_far(x, y.detach(), largest) for x, y in zip(actual, expected, strict=False))


def _truncates(call: Statement) -> bool:
    """Whether it casts floats to another kind of type, so that their last bits can change the result by 1."""
    has_floats = [any("float" in x.dtype for x in side.values()) for side in (call.reads, call.makes)]
    return call.role == "cast" and has_floats == [True, False]


def _is_far(actual: torch.Tensor, expected: torch.Tensor, largest: float) -> bool:
    """A result that cancels keeps the rounding of its terms, which may be as large as the program's `largest` value."""
    if actual.shape != expected.shape:
        return True
    counted = actual.isfinite() | ~expected.isnan()  # As in `_is_lost_anyway`.
    if expected.dtype in (torch.bfloat16, torch.float16):
        # Eager rounds after each op, and so may be alone in overflowing or hitting a pole.
        counted &= ~expected.isinf()
    ours, eagers = (x[counted].cdouble().nan_to_num(1e9, 1e10, -1e10) for x in (actual, expected))
    rounding = torch.finfo(expected.dtype).eps ** 0.5 * largest if expected.is_floating_point() else 0
    return bool((ours - eagers).norm() > _GROSS * (eagers.norm() + _GROSS) + rounding)
