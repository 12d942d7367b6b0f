"""One watched run: route the program's calls and syncs to the recorder, and say when to settle."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from lazyir.findings import Report
from lazyir.hook.arrays import numpy_dtype
from lazyir.hook.autograd import Autograd, unfollowed
from lazyir.hook.calls import Call, Execution, Gradients, Runs
from lazyir.hook.eager import first_line
from lazyir.hook.functions import Function, describe, leaves
from lazyir.hook.ledger import Ledger
from lazyir.hook.mode import Mode
from lazyir.hook.modules import following_modules
from lazyir.hook.options import Options
from lazyir.hook.recorder import Recorder, Survey
from lazyir.hook.schedule import Schedule
from lazyir.hook.settle import Batch, Settler
from lazyir.hook.sites import Site, Sites
from lazyir.hook.wording import finding_at
from lazyir.hook.xla import Xla

_LONGEST_LOG = 20_000
_MOST_EXECUTIONS = 32
_EXACT_READS = ("item", "__float__")


class Session:
    def __init__(self, options: Options) -> None:
        self.xla, self.sites, self.ledger = Xla(), Sites(), Ledger()
        self.schedule = Schedule(options)
        self.recorder = Recorder(self.xla, self.schedule)
        self.settler = Settler(options, self.xla, self.recorder, self.sites, self.ledger)
        self.mode = Mode(self._call)
        self._autograd = Autograd(self.recorder, self.sites, partial(self.ledger.guard, "a gradient"))
        self._executions: list[Execution] = []
        self._runs = self.xla.runs()
        self._thread = threading.current_thread()
        self._depth = 0
        self._mid_step = False
        """A recorded call awaits its backward pass, so settling now would mean interpreting it twice."""
        self._installed, self._watching = ExitStack(), ExitStack()

    def start(self) -> None:
        self._installed.enter_context(self.xla.intercepting(self._step, self._sync))
        self._installed.enter_context(following_modules(self._untied, self.recorder.registry.drop))
        self._installed.enter_context(self.mode.installed())
        self._installed.callback(self._watching.close)
        self._follow_range()

    def stop(self, program_ended: bool) -> Report:
        self.mode.turn(False)
        self._autograd.active = False
        try:
            with self.ledger.guard("the last calls"):
                self._count_unseen()
                self._judge(self._lower())
        except KeyboardInterrupt:
            self.ledger.leave("the last calls", "checking them was interrupted")
        finally:
            self._installed.close()
            self.recorder.registry.clear()
        self.settler.conclude(program_ended)
        recompiles = []
        with self.ledger.guard("recompiles"):
            recompiles = list(self.settler.history.recompiles())
        self.ledger.tallies["steps_seen"] = self.schedule.step
        return self.ledger.report(recompiles, self.settler.history.timeline)

    def _follow_range(self) -> None:
        """Outside the chosen steps, only the syncs are intercepted."""
        if self._depth or threading.current_thread() is not self._thread or self.schedule.in_range == self.mode.on:
            return
        if self.schedule.in_range:
            self._watching.enter_context(self.xla.debugging())
        else:
            self._watching.close()
        self.mode.turn(self.schedule.in_range)

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            about = describe(function)
            survey = None if about.passive else Survey(self.xla.type, args, kwargs)
            if survey and survey.on_device and not survey.foreign:
                recorded = self.recorder.admit(about, survey)
                site = self.sites.here(about.name, with_module=recorded)
            else:
                survey = None
        except Exception as error:
            self.ledger.failed("a call", error)
            survey = None
        if survey is None:
            return function(*args, **kwargs)
        self._count_unseen()
        self._depth += 1
        try:
            if about.backward:
                return self._backward(function, args, kwargs, site, recorded)
            if recorded:
                return self._record(function, about, site, (args, kwargs), survey)
            with self.xla.scope(self.sites.scope(site)):
                result = function(*args, **kwargs)
            self.recorder.register(result)
            if ran := self._new_runs():
                self._only_watched(site, ran)
            return result
        finally:
            self._depth -= 1

    def _record(self, function: Callable[..., Any], about: Function, site: Site, arguments: Any, survey: Survey) -> Any:
        """Pinning can trace the pending writes to a view, so it happens in the call's scope."""
        call, scope = None, self.xla.scope(self.sites.scope(site))
        with self.ledger.guard("a call"), scope:
            begun = self.recorder.begin(function, about, site, arguments, survey)
            call, entries, seed = begun, self._autograd.entries(begun), self.xla.seed()
        if call is None:
            self.ledger.skip(site, "lazyir failed while recording it", 1)
            return function(*arguments[0], **arguments[1])
        result = None
        try:
            with scope:
                result = function(*arguments[0], **arguments[1])
        except Exception as error:
            call.raised = f"{type(error).__name__}: {first_line(error)}"
            raise
        finally:
            with self.ledger.guard("a call"), scope:
                ran = self._new_runs()
                call.executed = bool(ran)
                call.random = call.executed or about.random or seed != self.xla.seed()
                self.recorder.finish(call, self.recorder.register(result))
                if entries and torch.is_grad_enabled() and not call.raised:
                    self._autograd.follow(call, entries)
                    self._mid_step |= call.derivative is not None
                self._note_fallbacks(site)
                if ran:
                    self._executed(call, result, ran)
        if len(self.recorder.log) > _LONGEST_LOG or (call.executed and self._ripe()):
            self._judge(self._lower())
        return result

    def _backward(self, function: Callable[..., Any], args: Any, kwargs: Any, site: Site, recorded: bool) -> Any:
        """Scopes belong to a thread, so the pass is kept in this one."""
        if recorded and self.schedule.due:
            with self.ledger.guard("a backward pass"):
                missed = unfollowed(leaf for leaf in leaves(args[:1]) if isinstance(leaf, torch.Tensor))
                reason = "they were not made by a recorded torch call, as in a custom autograd.Function or a checkpoint"
                self.ledger.skip(site._replace(gradient=True), reason, missed * self.recorder.from_start)
        with torch.autograd.set_multithreading_enabled(False), self.xla.scope(self.sites.scope(site)):
            result = function(*args, **kwargs)
        self.recorder.register(result)
        self._note_fallbacks(site._replace(gradient=True))
        self._count_unseen()
        return result

    def _ripe(self) -> bool:
        return not self._mid_step or len(self._executions) >= _MOST_EXECUTIONS

    def _executed(self, call: Call, result: Any, ran: Runs) -> None:
        """The call made the device compute its pending operands, or something of them."""
        roots = {slot: pin for slot in call.operands if (pin := call.before[slot]).handle is not None and pin.pending}
        execution = self._execution(call.site, list(roots.values()), ends_step=False)
        execution.compiled = bool(ran.compiled)
        for slot, pin in roots.items():
            tensor = slot.tensor()
            if call.about.name in _EXACT_READS and not call.raised:
                execution.returned.append(np.full(pin.shape, result, numpy_dtype(pin.dtype)))
            else:
                unchanged = tensor is not None and slot not in call.written and not call.results
                execution.returned.append(self.xla.returned(tensor) if unchanged else None)

    def _execution(self, site: Site, roots: Any, ends_step: bool) -> Execution:
        execution = Execution(site, self.sites.stack(), self.schedule.step, roots, ends_step=ends_step)
        execution.chain = self.recorder.cut()
        if roots:
            self._executions.append(execution)
        return execution

    def _only_watched(self, site: Site, ran: Runs) -> None:
        chain = self.recorder.cut()
        if not ran.compiled:
            return self.settler.history.ran_again(chain)
        reason = "it came after calls that had all been seen before; check every step with --every 1"
        self.ledger.leave(f"a compilation at {site.source}", reason)
        self.schedule.recording = True

    def _step(self, run: Callable[[], None], device: str) -> None:
        """The end of a step, in which every live tensor is computed."""
        self._intercept("sync", run, self.recorder.registry.live, ends_step=True)
        self.schedule.advance()
        self._follow_range()

    def _sync(self, run: Callable[[], None], tensors: Sequence[torch.Tensor]) -> None:
        self._intercept("_xla_sync_multi", run, lambda: tensors, ends_step=False)

    def _intercept(
        self, name: str, run: Callable[[], None], candidates: Callable[[], Iterable[torch.Tensor]], ends_step: bool
    ) -> None:
        self._count_unseen()
        if not self.schedule.in_range:
            return run()
        batch, site, tensors = None, self.sites.here(name, with_module=False), []
        with self.ledger.guard("a sync"), torch._C.DisableTorchFunction():
            if self.schedule.admit(name):
                tensors = [x for x in candidates() if x.device.type == self.xla.type and self.xla.is_pending(x)]
                execution = self._execution(site, [self.recorder.pin(x) for x in tensors], ends_step)
                batch = self._lower()
                batch.ends_step = ends_step
        try:
            with self.xla.unscoped():
                run()
        finally:
            with self.ledger.guard("a sync"), torch._C.DisableTorchFunction():
                ran = self._new_runs()
                if batch is None:
                    self._only_watched(site, ran) if ran else self.recorder.cut()
                else:
                    execution.compiled = bool(ran and ran.compiled)
                    execution.returned = [self.xla.returned(x) for x in tensors] if batch.checked and ran else []
                    if not ran:
                        batch.executions = [pair for pair in batch.executions if pair[0] is not execution]
                    self._judge(batch)

    def _lower(self) -> Batch:
        log, executions = self.recorder.log, self._executions
        if self._depth and log and isinstance(log[-1], Gradients):
            log[-1].doubt = "the program synced in the middle of its backward pass"
        self._executions, self._mid_step = [], False
        with torch._C.DisableTorchFunction():
            return self.settler.lower(executions)

    def _judge(self, batch: Batch) -> None:
        """A thread of its own is free of the program's autocast, modes, grad mode and saved-tensor hooks."""
        with self.ledger.guard("a step"), ThreadPoolExecutor(1, "lazyir") as pool:
            try:
                pool.submit(self.settler.judge, batch).result()
            except KeyboardInterrupt:
                self.settler.interrupted = True
                raise

    def _new_runs(self) -> Runs | None:
        """The executions since this was last called, if there were any."""
        earlier, now = self._runs, self.xla.runs()
        if now == earlier:
            return None
        self._runs = now
        cleared = now.cached < earlier.cached or now.compiled < earlier.compiled
        ran = now if cleared else Runs(now.cached - earlier.cached, now.compiled - earlier.compiled)
        self.ledger.tallies["executions_seen"] += sum(ran)
        return ran if any(ran) else None

    def _count_unseen(self) -> None:
        if self._new_runs() and self.schedule.in_range:
            reason = "they were started by another thread, inside a backward pass, or past torch's Python functions"
            self.ledger.leave("some executions", reason)

    def _note_fallbacks(self, site: Site) -> None:
        for op in self.xla.fallbacks():
            message = f"{site} runs {op} on the CPU, since the device has no kernel for it"
            cost = "its operands are computed and copied to the host there, which cuts the graph in two"
            self.ledger.add(finding_at(site, "cpu-fallback", "note", message, cost, stage=None, details={"op": op}))

    def _untied(self, parameters: Sequence[torch.Tensor]) -> None:
        with self.ledger.guard("a module's move"), torch._C.DisableTorchFunction():
            if self.schedule.recording and all(p.device.type == self.xla.type for p in parameters):
                self.recorder.tie(parameters, self.sites.here("Module.to", with_module=False))
