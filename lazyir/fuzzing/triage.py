"""Take an alarm to a fault that can be listed: shrink it, name its cause, capture it, and run its script."""

import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from lazyir.captures import reader
from lazyir.captures.capture import Capture
from lazyir.captures.reduce import reduce
from lazyir.errors import Error
from lazyir.findings import Finding
from lazyir.fuzzing.causes import Cause, cause_of, name_of
from lazyir.fuzzing.messages import FAILED, Alarm, Attribute, RunScript, Watch, Watched, signature
from lazyir.fuzzing.programs import Program
from lazyir.fuzzing.scripts import script
from lazyir.fuzzing.shrinking import Case, again, shrunk
from lazyir.fuzzing.workers import Workers
from lazyir.oracle.rules.device import DEVICE_CRASHES
from lazyir.verify.lowering import EFFECTS

_ONE_OF_ITS_RESULTS = re.compile(r"= torch\..*\)\[\d+\]$", re.M)


class Triaged(NamedTuple):
    name: str
    cause: Cause
    case: Case
    script: str
    capture: Capture
    is_confirmed: bool
    """The script showed the fault."""
    is_hidden: bool
    """Something is indeed wrong, but it does not reach the results that the program keeps, so no script can show it."""


def watch(workers: Workers, request: Watch) -> Watched:
    """A crash is an alarm too, and so is lazyir's own failure."""
    reply = workers.ask(request, Watched)
    if reply.answer is not None:
        return reply.answer
    rule, message = (DEVICE_CRASHES.name, f"the process {reply.crash}") if reply.crash else (FAILED, str(reply.error))
    return Watched([Alarm(rule, message, aspect=signature(message))])


def triage(workers: Workers, case: Case) -> Triaged:
    case = shrunk(case, lambda program: watch(workers, Watch(program)))
    kernel = _guilty_kernel(workers, case)
    cause = cause_of(case, kernel)
    name = name_of(cause, case)
    program = Program(case.program.statements, _observed(case) or None)
    with tempfile.TemporaryDirectory() as folder:
        case = again(case, program, watch(workers, Watch(program, f"{name}.py", folder))) or case
        capture = _capture(case.alarm)
    text = script(case.program, workers.backend, case.alarm, workers.patience)
    is_confirmed = bool(workers.ask(RunScript(text), bool).answer)
    drops_results = bool(case.guilty and _ONE_OF_ITS_RESULTS.search(case.guilty.text))
    is_hidden = not is_confirmed and (bool(kernel) or case.alarm.rule in EFFECTS or drops_results)
    return Triaged(name, cause, case, text, capture, is_confirmed, is_hidden)


def _observed(case: Case) -> tuple[str, ...]:
    """The variables for the script to compare. Beside a wrong result, another fault may change the call's operands."""
    made = case.guilty.makes if case.guilty and case.alarm.aspect == "values" else {}
    return tuple(name for name in case.differing if name in made) or tuple(case.differing)


def _guilty_kernel(workers: Workers, case: Case) -> str | None:
    """Many torch functions share a kernel. A fault that needs several calls lies in none."""
    if case.alarm.rule in (DEVICE_CRASHES.name, FAILED) or len(case.program.calls) > 1:
        return None
    return workers.ask(Attribute(case.program), str).answer


def _capture(alarm: Alarm) -> Capture:
    """A program that crashed or raised leaves no values, and so its capture holds only the finding."""
    if alarm.capture is None:
        return Capture(graphs=(), finding=Finding(alarm.rule, "error", alarm.message))
    capture = reader.read(alarm.capture)
    with suppress(Error):
        capture = reduce(capture)
    return replace(capture, file=None)
