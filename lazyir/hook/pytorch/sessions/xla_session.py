"""One watched thread on torch-xla: follow its calls into the graphs that the device runs."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np
import torch

from lazyir.findings import Finding, Report
from lazyir.hook.options import Options
from lazyir.hook.patches import Shared
from lazyir.hook.pytorch.arrays import array_of, numpy_dtype
from lazyir.hook.pytorch.attempt import Attempt
from lazyir.hook.pytorch.devices import Runs
from lazyir.hook.pytorch.functions import Function
from lazyir.hook.pytorch.recording.autograd import COMPILED_NODE
from lazyir.hook.pytorch.recording.survey import Survey
from lazyir.hook.pytorch.records import Slot, TorchCall
from lazyir.hook.pytorch.sessions.compiled import Retrace
from lazyir.hook.pytorch.sessions.routing import SESSIONS
from lazyir.hook.pytorch.sessions.session import LONGEST_LOG, MOST_READS, Session
from lazyir.hook.pytorch.xla.adapter import EagerXla, Xla, debugging
from lazyir.hook.pytorch.xla.interception import CompiledRun, intercepting
from lazyir.ir.device import Device
from lazyir.oracle.checker import Batch, StepChecker
from lazyir.oracle.executions import not_seen
from lazyir.oracle.growth import MemoryGrowth
from lazyir.oracle.nans import LARGEST_SWEPT
from lazyir.oracle.records import Execution, Reason, Site, Snapshot
from lazyir.oracle.rules.device import cpu_fallback
from lazyir.oracle.stopwatch import Stopwatch
from lazyir.oracle.store import Source
from lazyir.oracle.waste import UnsyncedSteps
from lazyir.render.reports.progress import progress_on_terminal
from lazyir.tables import Timing

_T = TypeVar("_T")
_EXACT_READS = ("item", "__float__", "__int__", "__index__", "__bool__")
_OTHER_THREADS = (
    "one of them synced, and a watch follows only its own thread; put `with lazyir.watch():` in that thread"
)


class XlaSession(Session):
    def __init__(self, options: Options, progress: Callable[[Report], None]) -> None:
        self.xla, self._eager_xla = Xla(), EagerXla()
        super().__init__(options, self.xla, progress)
        parts = self._comparer, self.schedule, self.sites, self.reporter, self.store
        self.checker = StepChecker(self.xla, *parts, self.budget, progress_on_terminal, options.accuracy)
        self._unsynced, self._growth, self._stopwatch = UnsyncedSteps(), MemoryGrowth(), Stopwatch(self.xla.times)
        self._time: Timing | None = None
        self._recompiles: list[Finding] | None = None
        self.shares_counters = False
        """Other threads drive devices too, and share the counters of executions."""
        self._executions: list[Execution] = []
        self._runs = self.xla.runs()
        self._idle = True
        """The device has run nothing since the last step ended."""
        self._eager = self._debugging = False
        self._unrecorded = False
        """There were unrecorded calls, whose CPU fallbacks must not be blamed on the next recorded one."""
        self._placeholders: WeakSet[Slot] | None = None
        """The placeholders on which torch-xla traces a function, and all that follows from them."""
        self._keys: set[Hashable] = set()
        self._compiled: WeakSet[torch.fx.GraphModule] = WeakSet()
        """The graphs of `torch.compile` that were seen to get an executable of their own, until they first run."""

    def start(self) -> None:
        self._installed.enter_context(_INTERCEPTION)
        self._installed.callback(self._debug, False)
        super().start()
        if len(sessions := _sessions()) > 1:
            for session in sessions:
                session.shares_counters = True

    def _device(self) -> Device:
        return self.xla.device()

    def _history(self) -> tuple[Sequence[Any], Sequence[Any]]:
        self.checker.executions.abandon("the program was stopped")
        self.checker.nans.conclude()
        loop = [*self.checker.redone.findings(), *self._unsynced.findings(), *self._growth.findings()]
        return [*loop, *self._final_recompiles()], self.checker.history.timeline

    def _final_recompiles(self) -> list[Finding]:
        """Find the recompiles and stop the clock, once, before lazyir compiles anything to locate a fault."""
        if self._recompiles is None:
            self._recompiles = []
            with self.reporter.guard("recompiles"), self._stopwatch.checking():
                self._recompiles = list(self.checker.history.recompiles())
            with self.reporter.guard("the time"):
                self._time = self._stopwatch.timing(self._recompiles) if self.used else None
        return self._recompiles

    def _report(self) -> Report:
        return replace(super()._report(), time=self._time)

    def _conclude(self, program_ended: bool) -> None:
        """Locate the wrong results. A graph with a collective cannot be run again by one replica alone."""
        self.detach()
        self._final_recompiles()
        self.checker.executions.conclude(
            program_ended and not self.shares_counters and (not self.used or self.xla.replicas() == 1)
        )

    def _interrupt(self) -> None:
        super()._interrupt()
        self.checker.interrupted = True

    def _follow_range(self) -> None:
        super()._follow_range()
        self._unrecorded = True
        needs_sites = self.schedule.recording or self.checker.keeps_graphs or self._saver is not None
        self._debug(self.schedule.in_range and needs_sites)

    def _debug(self, on: bool) -> None:
        """Turn on or off the marking of nodes with their sites.

        It is most of the cost of watching, so it is often off.
        """
        self._scoped = on
        if on != self._debugging:
            self._debugging = on
            _DEBUGGING.__enter__() if on else _DEBUGGING.__exit__()

    def placeholder(self, run: Callable[[], Any]) -> None:
        self._placeholders = self._placeholders or WeakSet()
        self._placeholders.add(self.recorder.registry.slot(run()))

    def _skips(self, attempt: Attempt, about: Function, survey: Survey) -> bool:
        if self._placeholders is None or self._placeholders.isdisjoint(
            map(self.recorder.registry.slot, survey.tensors)
        ):
            return super()._skips(attempt, about, survey)
        self.reporter.leave(
            "the calls in the body of a scan or a pure function", "not-followed", "it is traced without values"
        )
        made = self.recorder.register(attempt())
        self._placeholders.update(map(self.recorder.registry.slot, [*made, *survey.tensors[: about.writes]]))
        return True

    def _before_call(self) -> None:
        self._count_unseen()
        self._follow_eager_mode()

    def _follow_eager_mode(self) -> None:
        if self.xla.is_eager() != self._eager:
            with torch._C.DisableTorchFunction():
                self._check_log()
            self._eager = not self._eager
            self.recorder.device = self._eager_xla if self._eager else self.xla

    def record(self, *args: Any) -> Any:
        self._debug(True)
        if self._unrecorded or self.shares_counters:
            self._unrecorded = False
            self.xla.fallbacks()
        return super().record(*args)

    def _finished(self, call: TorchCall, result: Any) -> TorchCall:
        fallbacks, ran = self.xla.fallbacks(), None
        self.checker.redone.called(call.site)
        if self._eager:
            self.reporter.tallies["executions_checked"] += sum(self._new_runs() or ())
            call = super()._finished(call, result)
        elif ran := self._new_runs(not self.shares_counters or _may_have_run(call, bool(fallbacks))):
            call = replace(call, executed=True, random=True)
            self._executed(call, result, ran)
        elif not call.outputs:
            self._look_for_nan(call.site, result)
        if not self.shares_counters or (call.executed and call.outputs):
            self._note_fallbacks(call.site, fallbacks)
        if not call.outputs or fallbacks:
            self._timed(not call.outputs, ran)
        return call

    def _timed(self, is_read: bool, ran: Runs | None) -> None:
        self._stopwatch.add("reading" if is_read else "fallbacks", self._call_seconds, bool(ran and ran.compiled))

    def _recorded(self, call: TorchCall) -> None:
        """Check the log after an execution, but not before the backward pass: the forward one would be interpreted
        twice.
        """
        if self._eager:
            return super()._recorded(call)
        is_due = not self._mid_step or len(self._executions) >= MOST_READS
        if len(self.recorder.log) > LONGEST_LOG or (call.executed and is_due):
            self._check_log()

    def _watched(self, name: str, read: bool, result: Any) -> None:
        self._unrecorded = True
        self.checker.redone.missed()
        ran = self._new_runs(read or not self.shares_counters)
        if read or (ran and not self._eager):
            self._timed(read, ran)
        if self._eager:
            return super()._watched(name, read, result)
        if ran:
            self._only_watched(self.sites.here(name, with_module=False), ran)
        if read:
            self._look_for_nan(self.sites.here(name, with_module=False), result)

    def _look_for_nan(self, site: Site, value: Any) -> None:
        """Look for the first NaN in `value`.

        If there is one, check the next execution, which may show where it is made.
        """
        with self.reporter.guard("looking for NaN"):
            if isinstance(value, torch.Tensor):
                value = array_of(value.detach()) if value.is_cpu and value.layout == torch.strided else None
            if self.checker.nans.sees(site, value):
                self.schedule.alert()

    def _fell_back(self, site: Site) -> bool:
        fallbacks = self.xla.fallbacks()
        if fallbacks and not (self.shares_counters or self._unrecorded):
            self._note_fallbacks(site, fallbacks)
            if self._new_runs() and not self._eager:
                not_seen(self.reporter, site)
        return bool(fallbacks) and not self._eager

    def _backward(self, attempt: Attempt, site: Site, recorded: bool) -> None:
        self._debug(self._scoped or recorded)
        super()._backward(attempt, site, recorded)

    def _differentiated(self, site: Site) -> None:
        self._fell_back(site)
        self._count_unseen()
        if self._eager:
            super()._differentiated(site)
        else:
            self._unsynced.traced(site._replace(gradient=False), is_optimizer=False)

    def optimizer_stepped(self) -> None:
        if self.xla.is_eager():
            self._follow_eager_mode()
            super().optimizer_stepped()
            self._new_runs()
            self._idle = True
        elif self.used and self.schedule.in_range and not (self._depth or self._region):
            self._count_unseen()
            self._unsynced.traced(self.sites.here("step", with_module=False), is_optimizer=True)

    def _executed(self, call: TorchCall, result: Any, ran: Runs) -> None:
        """The call made the device compute its pending operands, or something of them."""
        roots = {slot: call.before[slot] for slot in call.operands if call.before[slot].pending}
        returned = [] if call.raised else [self._returned(call, slot, result) for slot in roots]
        execution = self._execution(call.site, list(roots.values()), self.reporter.tallies["executions_seen"] - 1)
        if roots:
            execution = replace(execution, returned=returned, compiled=bool(ran.compiled), is_read=not call.outputs)
            self._executions.append(execution)
        else:
            not_seen(self.reporter, call.site)

    def _returned(self, call: TorchCall, slot: Slot, result: Any) -> Source | Reason | None:
        """The device's value of an operand that `call` has read, if Python was given it or the tensor still has it."""
        tensor, operand = slot.tensor(), call.before[slot]
        if call.about.name in _EXACT_READS and _holds(type(result), operand.dtype):
            return np.full(operand.shape, result, numpy_dtype(operand.dtype))
        if tensor is None or slot in call.written or call.results:
            return None
        (buffer,) = self.xla.returned([tensor])
        return buffer and self.recorder.read(tensor, buffer.get)

    def _execution(self, site: Site, roots: Sequence[Snapshot], number: int, ends_step: bool = False) -> Execution:
        frames, chain = self.sites.stack(), self.recorder.cut()
        return Execution(number, site, roots, frames=frames, ends_step=ends_step, chain=chain)

    def _only_watched(self, site: Site, ran: Runs) -> None:
        chain = self.recorder.cut()
        if not ran.compiled:
            return self.checker.history.ran_again(chain, self.reporter.tallies["executions_seen"] - 1)
        reason = "it came after calls that had all been seen before; check every step with --every 1"
        self.reporter.leave(f"a compilation at {site.source}", "steps-repeated", reason)
        self.schedule.surprised()

    def step(self, run: Callable[[], None]) -> None:
        """Handle a sync. It ends a step, unless it follows no work, as in `torch_xla.compile`, or is dynamo's own."""
        self._intercept("sync", run, self.recorder.registry.live, ends_step=True)
        if not (self._idle or self._depth or self._region):
            self._idle = True
            with self.reporter.guard("the end of a step"), self._stopwatch.checking(), torch._C.DisableTorchFunction():
                self.checker.redone.step_ended()
                if self.schedule.in_range and self._growth.is_due(self.schedule.step):
                    self._growth.census(self.schedule.step, self.recorder.registry.census(self.xla.type))
            self._advance()

    def sync(self, run: Callable[[], None], tensors: Sequence[torch.Tensor]) -> None:
        self._intercept("_xla_sync_multi", run, lambda: tensors, ends_step=False)

    def _intercept(
        self, name: str, run: Callable[[], None], candidates: Callable[[], Iterable[torch.Tensor]], ends_step: bool
    ) -> None:
        self._count_unseen()
        if threading.get_ident() != self._thread:
            self.reporter.leave("the calls of other threads", "not-followed", _OTHER_THREADS)
        if not self.schedule.in_range:
            run()
            self._new_runs()
            return
        batch, site, tensors = None, self.sites.here(name, with_module=False), []
        swept: list[torch.Tensor] = []
        with self._busy():
            with self.reporter.guard("a sync"), torch._C.DisableTorchFunction():
                self._follow_eager_mode()
                self.schedule.inherit_all()
                if not self._eager and self.schedule.admit(name):
                    self._debug(True)
                    tensors = self._pending(candidates())
                    roots = [self.recorder.snapshot(tensor) for tensor in tensors]
                    execution = self._execution(site, roots, self.reporter.tallies["executions_seen"], ends_step)
                    batch = self._lower(execution)
                if not self._eager and not (batch and batch.lowered) and self.checker.nans.sweeps:
                    swept = self._pending(
                        x for x in candidates() if x.is_floating_point() and x.numel() <= LARGEST_SWEPT
                    )
            has_returned = False
            try:
                with self.xla.unscoped():
                    run()
                has_returned = True
            finally:
                self.checker.sync_raised = not has_returned
                with self.reporter.guard("a sync", device_raised=not has_returned), torch._C.DisableTorchFunction():
                    ran = self._new_runs()
                    if batch:
                        self._check(self._answered(batch, execution, tensors, ran), ends_step)
                    elif ran and not self._eager:
                        self._only_watched(site, ran)
                    else:
                        self.recorder.cut()
                    if swept and ran:
                        self._look_for_nan(site, self.xla.returned(swept))

    def _answered(self, batch: Batch, sync: Execution, tensors: Sequence[torch.Tensor], ran: Runs | None) -> Batch:
        """`batch`, with the results that the device returned for its last execution."""
        if not ran:
            return batch.answered(sync, None)
        if not tensors:
            not_seen(self.reporter, sync.site)
        returned = self.xla.returned(tensors) if batch.lowered else []
        return batch.answered(sync, replace(sync, returned=returned, compiled=bool(ran.compiled)))

    def _pending(self, tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
        return [x for x in tensors if x.device.type == self.xla.type and self.xla.is_pending(x)]

    def prepare(self, run: Callable[[], None], module: torch.fx.GraphModule | None) -> None:
        self._count_unseen()
        before = self.xla.runs()
        run()
        self._runs = self.xla.runs()
        if module is not None and self._runs.compiled > before.compiled:
            self._compiled.add(module)

    def execute(self, run: Callable[[], Any], compiled: CompiledRun) -> None:
        """A graph of `torch.compile` runs without being traced. To check it, it is traced again on copies."""
        self._followed, self._idle = True, False
        self._unsynced.executed()
        self.reporter.tallies["executions_seen"] += 1
        if not self.schedule.in_range:
            return
        self._use()
        batch = None
        with self._busy():
            with self.reporter.guard("a compiled graph"), torch._C.DisableTorchFunction():
                self._count_unseen()
                self._follow_eager_mode()
                if self.schedule.admit((id(compiled.module), compiled.key)):
                    self._check_log()
                    batch, execution, positions = self._retraced(compiled)
                else:
                    self.recorder.cut()
            results = run()
            if batch:
                with self.reporter.guard("a compiled graph"), torch._C.DisableTorchFunction():
                    outputs = compiled.outputs(results) if batch.lowered else []
                    outputs = [outputs[n] for n in positions if outputs]
                    returned = [self.recorder.read(x, partial(self.xla.download, x)) for x in outputs]
                    batch = batch.answered(execution, replace(execution, returned=returned))
                self._check(batch)

    def _retraced(self, compiled: CompiledRun) -> tuple[Batch, Execution, list[int]]:
        """Trace `compiled` again.

        The last result is the position of each root of the execution among the graph's outputs.
        """
        with self.xla.lazily():
            self._follow_eager_mode()
            retrace = Retrace(self, self.xla, compiled)
            number = self.reporter.tallies["executions_seen"] - 1
            execution = self._execution(retrace.site, list(retrace.roots.values()), number)
            frames = (*filter(None, [retrace.site.source]), *execution.frames)
            execution = replace(execution, frames=frames, compiled=compiled.module in self._compiled)
            self._compiled.discard(compiled.module)
            return self._lower(execution), execution, list(retrace.roots)

    def _check_log(self) -> None:
        if self._eager:
            return super()._check_log()
        self._count_unseen()
        if self.recorder.log or self.recorder.snapshots:
            self._check(self._lower())

    def _lower(self, imminent: Execution | None = None) -> Batch:
        """Take what was recorded, with the execution that the device is about to make."""
        if _backward_node() not in (None, COMPILED_NODE):
            self._doubt_last_gradients("the program synced in the middle of its backward pass")
        executions = [*self._executions, *([imminent] if imminent and imminent.roots else [])]
        self._executions, self._mid_step = [], False
        self._debug(True)
        with torch._C.DisableTorchFunction(), self._stopwatch.checking():
            return self.checker.lower(self.recorder.take(), executions)

    def _check(self, batch: Batch, ends_step: bool = False) -> None:
        """Check `batch`.

        With several threads the counters cannot say which compiled, but each hash is compiled once.
        """
        for execution, known in batch.executions if self.shares_counters else ():
            batch = batch.answered(execution, replace(execution, compiled=known.key not in self._keys))
            self._keys.add(known.key)
        if not self._in_own_thread(partial(self.checker.check, batch, ends_step)):
            self.recorder.forget()

    def _in_own_thread(self, check: Callable[[], _T]) -> _T | None:
        with self._stopwatch.checking():
            return super()._in_own_thread(check)

    def _new_runs(self, own: bool = True) -> Runs | None:
        """The executions since this was last called, if there were any and they may be this thread's `own`."""
        earlier, now = self._runs, self.xla.runs()
        if now == earlier:
            return None
        self._runs = now
        self._unsynced.executed()
        cleared = now.cached < earlier.cached or now.compiled < earlier.compiled
        ran = now if cleared else Runs(now.cached - earlier.cached, now.compiled - earlier.compiled)
        if not (own and any(ran)):
            return None
        if ran.compiled:
            self._stopwatch.compiled(self.reporter.tallies["executions_seen"])
        ran = Runs(1, 0) if self.shares_counters else ran
        self.reporter.tallies["executions_seen"] += sum(ran)
        self._idle = False
        return ran

    def _count_unseen(self) -> None:
        """Report the executions that no intercepted call explains.

        Dynamo clears the counters as it traces, and restores some.
        """
        if self.xla.runs() == self._runs:
            return
        own = not (self.shares_counters or self._region or _backward_node() == COMPILED_NODE)
        if self._new_runs(own) and self.schedule.in_range and not self.xla.is_eager():
            reason = (
                "they were started by another thread, inside a backward pass, or without a call of torch's Python API"
            )
            self.reporter.leave("some executions", "not-followed", reason)

    def _note_fallbacks(self, site: Site, ops: Iterable[str]) -> None:
        for op in ops:
            self.reporter.add(cpu_fallback(site, op))


def _holds(kind: type, dtype: torch.dtype) -> bool:
    """Whether a Python number of the type `kind` holds an element of `dtype` without loss."""
    return dtype == torch.bool if kind is bool else kind is not int or not dtype.is_floating_point


def _may_have_run(call: TorchCall, fell_back: bool) -> bool:
    """Whether `call` looks like one that ran a graph: it read a pending value, or computed on the CPU."""
    computed = fell_back and not any(call.after[slot].pending for slot in call.outputs if slot in call.after)
    return any(call.before[slot].pending for slot in call.operands) and (computed or not call.outputs)


def _backward_node() -> str | None:
    """The name of the node of a backward pass that is running."""
    node = torch._C._current_autograd_node()
    return str(node.name()) if node else None


def _sessions() -> list[XlaSession]:
    return [session for session in list(SESSIONS.values()) if isinstance(session, XlaSession)]


def _interceptor() -> XlaSession | None:
    """The thread's own session. A thread without one syncs the tensors of the only session, if there is just one."""
    if isinstance(own := SESSIONS.get(threading.get_ident()), XlaSession):
        return own
    sessions = _sessions()
    return sessions[0] if len(sessions) == 1 and not sessions[0].shares_counters else None


_INTERCEPTION = Shared(partial(intercepting, _interceptor))
_DEBUGGING = Shared(debugging)
