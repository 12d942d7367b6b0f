"""Check what was recorded: lower it while the pins hold their nodes, and compare once the device has answered."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import torch

from lazyir.hook.calls import Call, Execution, Gradients, Pin
from lazyir.hook.checks.blame import explain_nans, settings_differ, stale_evidence, stale_unseen
from lazyir.hook.checks.eager import first_line
from lazyir.hook.checks.gradients import check_gradients
from lazyir.hook.checks.history import History, Known
from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.checks.lookout import Lookout, has_nan
from lazyir.hook.checks.probe import locate, retract_refuted
from lazyir.hook.checks.results import Result, Suspect, first_unequal, first_wrong, observed
from lazyir.hook.checks.side import Entry, SideGraph
from lazyir.hook.checks.tolerance import nearly
from lazyir.hook.checks.twins import Twins, abandon
from lazyir.hook.checks.wording import unlowerable
from lazyir.hook.lowered import Lowered
from lazyir.hook.options import Options
from lazyir.hook.recording.recorder import Recorder
from lazyir.hook.sites import Sites
from lazyir.hook.xla import Xla
from lazyir.ir.bulk import no_cycle_collection

_MOST_SUSPECTS = 2
_MOST_RECHECKS = 100
_SMALL = 1 << 20
"""A graph whose text and inputs take no more bytes is kept until its results are known to be free of NaN."""
_MOST_KEPT = 2000
_WORKING_COPIES = 4
"""Of the values that the interpreter has alive: its own and eager's, and both again in double precision."""
_INPUT_COPIES = 4
"""The operands' pins, the side graph's inputs, the twins, and the results that replace them."""


@dataclass
class Batch:
    """What was recorded since the last one."""

    log: deque[Entry]
    executions: list[tuple[Execution, Known]] = field(default_factory=list)
    pins: list[Pin] = field(default_factory=list)
    lowered: Lowered | None = None
    """If it is checked, or is small enough to be kept in case a NaN turns up."""
    size: int = 0
    """The bytes that checking it holds, apart from the values inside calls."""
    lazy_text: str = ""
    new_graph: bool = False
    ends_step: bool = False
    checked: bool = False
    refusal: str = ""
    """Why it is not checked though it should be."""


class Settler:
    def __init__(self, options: Options, xla: Xla, recorder: Recorder, sites: Sites, ledger: Ledger) -> None:
        self._options, self._xla, self._recorder, self._sites, self._ledger = options, xla, recorder, sites, ledger
        self._twins = Twins(xla.type, ledger)
        self._suspects: list[Suspect] = []
        self.interrupted = False
        """Set from another thread, to make `judge` give up."""
        self.history = History(xla, sites, ledger)
        self.lookout = Lookout(recorder.schedule, ledger)
        self._kept = 0
        recorder.budget = options.budget() // _INPUT_COPIES

    def lower(self, executions: Sequence[Execution]) -> Batch:
        """Take the log, and leave no pin with a node. That has to happen before a sync."""
        recorder, schedule, self.interrupted = self._recorder, self._recorder.schedule, False
        read, on_trial = recorder.bytes_read, recorder.on_trial
        log, pins = recorder.take()
        batch = Batch(deque(log), pins=pins)
        try:
            if pins:
                self._xla.wait()
            for execution in executions:
                known, new = self.history.identify(execution)
                batch.executions.append((execution, known))
                batch.new_graph |= new
            varied = schedule.try_numbers(self.history.fingerprint(on_trial))
            if self._is_due(batch, varied):
                self._lower_within_budget(batch, read)
                schedule.spend(len(log), batch.size)
            elif executions and all(self._keeps(known) for _, known in batch.executions):
                self._kept += 1
                self._lower_pins(batch)
        except Exception as error:
            if site := self._sites.within(first_line(error)):
                self._ledger.add(unlowerable(site, str(error)))
            else:
                self._ledger.failed("lowering a step", error)
            batch.refusal = "its graph could not be lowered"
        finally:
            for pin in pins:
                pin.handle = pin.key = None
        return batch

    def _is_due(self, batch: Batch, varied: bool) -> bool:
        """What calls with new numbers have traced may be left pending by a read, and become a new graph only later."""
        deferred = varied and not any(execution.ends_step for execution, _ in batch.executions)
        stale = any(known.rechecks for _, known in batch.executions)
        return batch.new_graph or self._recorder.schedule.due or deferred or stale or self._sees_nan(batch)

    def _sees_nan(self, batch: Batch) -> bool:
        return any(self.lookout.sees(execution.site, execution.returned) for execution, _ in batch.executions)

    def _keeps(self, known: Known) -> bool:
        return known.size <= min(_SMALL, self._recorder.budget) and self._kept < _MOST_KEPT and self.lookout.hopeful

    def _lower_within_budget(self, batch: Batch, read: int) -> None:
        handles = [pin.handle for pin in batch.pins if pin.handle is not None]
        inputs = max(read, self._xla.input_size(handles) if handles else 0)
        batch.size = _INPUT_COPIES * inputs + sum(x.numel() * x.element_size() for x in handles)
        if not self._refuses(batch, batch.size):
            self._lower_pins(batch)
            batch.checked = True

    def _lower_pins(self, batch: Batch) -> None:
        if handles := [pin.handle for pin in batch.pins]:
            batch.lowered = self._xla.lower(handles)
            batch.lazy_text = self._xla.lazy_text(handles) if self._ledger.sinks else ""

    def _refuses(self, batch: Batch, size: int) -> bool:
        if refused := size > self._options.budget():
            batch.refusal = _over_budget(size, self._options.memory)
        return refused

    @no_cycle_collection()
    def judge(self, batch: Batch) -> None:
        schedule, side = self._recorder.schedule, None
        stale = [self.history.ran(execution, known) for execution, known in batch.executions]
        if batch.lowered and not batch.checked:
            batch.checked = self._sees_nan(batch)
        elif batch.lowered and self.lookout.sighting and has_nan(batch.lowered.inputs):
            self.lookout.report()  # It is older than this step, which could only say that it was given one.
        if batch.checked:
            with self._ledger.guard("interpreting a step"), suppress(InterruptedError):
                side = self._replay(batch)
        if side:
            for (execution, known), other in zip(batch.executions, stale, strict=True):
                with self._ledger.guard("comparing with the device"):
                    self._compare(execution, known, other, side)
        else:
            self._pass_over(batch)
        for execution, known in batch.executions:
            with self._ledger.guard("the static rules"):
                self.history.examine(known)
            if known.rechecks or self._keeps(known):
                schedule.want(execution.chain)
        schedule.settled(batch.new_graph, batch.ends_step)

    def conclude(self, program_ended: bool) -> None:
        while self._suspects:
            with self._ledger.guard("compiling a suspect graph afresh"):
                locate(self._suspects.pop(0), self._xla, self._sites, self._ledger, program_ended)

    def _replay(self, batch: Batch) -> SideGraph:
        pins = batch.pins if batch.lowered else []
        if batch.lowered and any(pin.pending for pin in pins) and "metadata=" not in batch.lowered.text:
            reason = "this torch-xla reads XLA_HLO_DEBUG only once; set it to 1 before the program starts"
            self._ledger.leave("the lines that make a NaN or a wrong device result", reason)
        side = SideGraph(batch.lowered, pins, self.history.position(), self._xla.replicas() if pins else 1)
        pins.clear()
        self._ledger.graph, self._ledger.disputed = side.graph if batch.lowered else None, side.disputed
        self._ledger.lazy_text = batch.lazy_text

        def require(alive: int) -> int:
            needed = batch.size + _WORKING_COPIES * alive
            if self._refuses(batch, needed):
                raise InterruptedError
            return self._options.budget() - needed

        @torch.no_grad()  # type: ignore[untyped-decorator]
        def visit(entry: Entry) -> None:
            if self.interrupted:
                raise InterruptedError
            try:
                if isinstance(entry, Gradients):
                    check_gradients(entry, side, self._xla.type, self._ledger)
                else:
                    self._twins.replay(entry, side)
            except Exception as error:
                self._ledger.failed("comparing a call", error)
                self._skip(entry, "lazyir failed while comparing it")
            for observer in self._ledger.observers:
                with self._ledger.guard("saving the evidence"):
                    observer(entry)

        try:
            side.stream(batch.log, visit, require)
        finally:
            self._ledger.graph, self._ledger.disputed, self._ledger.lazy_text = None, {}, ""
        return side

    def _pass_over(self, batch: Batch) -> None:
        reason = batch.refusal or ("checking its step did not finish" if batch.checked else "")
        for entry in batch.log if reason else ():
            self._skip(entry, reason)
        if batch.refusal and not batch.log:
            self._ledger.leave("the device's results", batch.refusal)
        for _, known in batch.executions:
            known.rechecks = 0
        if not reason and (batch.executions or any(isinstance(entry, Call) and entry.outputs for entry in batch.log)):
            self._recorder.schedule.miss()
        self._recorder.forget()

    def _skip(self, entry: Entry, reason: str) -> None:
        if isinstance(entry, Call):
            self._ledger.skip(entry.site, reason, len(entry.outputs))
            abandon(entry)
        else:
            self._ledger.skip(entry.derivative.site, reason, len({position for position, _ in entry.outgoing}))

    def _compare(self, execution: Execution, known: Known, stale: Known | None, side: SideGraph) -> None:
        ledger, hardware, results = self._ledger, self._xla.hardware(), observed(execution)
        place = f"the graph run at {execution.site.source}"
        if hardware != "CPU":
            random = side.downstream(lambda step: step.node.attrs.get("algorithm") == "rng_default")
            if any(result.step in random for result in results):
                reason = f"the random generator of a {hardware} may differ; set XLA_RNG_BIT_GENERATOR=three_fry"
                ledger.leave("the device's results that depend on random numbers", reason)
                results = [result for result in results if result.step not in random]
        for reason in {pin.lost for pin in execution.roots if pin.lost}:
            ledger.leave(f"the device's results of {place}", reason)
        ledger.tallies["executions_checked"] += bool(results)
        ledger.tallies["device_results_compared"] += len(results)
        wrong = first_wrong(results, side, hardware, strict=stale is not None)
        if stale and not wrong and (unequal := first_unequal(results)) and settings_differ(stale, known):
            wrong = unequal
        if wrong:
            ledger.diverged.add(side.segment)
        if stale:
            self._recheck(known, place, settled=bool(wrong) or not results)
        if wrong and retract_refuted({result.step: result.device for result in results}, side, ledger):
            return
        if wrong and stale:
            ledger.prove(stale_evidence(execution, side, wrong, self._sites, stale, known))
        elif wrong:
            if _may_have_tipped(side, wrong):  # A fault can move the loss a little, and a gradient a lot.
                far = [result for result in results if not nearly(result.device, result.interpreted)]
                wrong = first_wrong(far, side, hardware, strict=False) or wrong
            self._suspect(execution, side, wrong, foreign=not known.compilation)
        elif stale and not results and settings_differ(stale, known):
            ledger.add(stale_unseen(execution, self._sites, stale, known))
        elif stale and not results:
            ledger.leave(
                place, "it ran the executable of another graph, and its result was not seen; read it with .cpu()"
            )
        explain_nans(execution, results, side, self._sites, ledger)

    def _recheck(self, known: Known, place: str, settled: bool) -> None:
        """Another graph's executable can be right for some inputs, as `celu`'s is for positive ones."""
        known.rechecks = 0 if settled else known.rechecks - 1 if known.rechecks else _MOST_RECHECKS
        if not (settled or known.rechecks):
            reason = f"it runs another graph's executable, which agreed with it {_MOST_RECHECKS} times; use --every 1"
            self._ledger.leave(f"later executions of {place}", reason)

    def _suspect(self, execution: Execution, side: SideGraph, result: Result, foreign: bool) -> None:
        what = f"the device's results of the graph run at {execution.site.source}"
        if _may_have_tipped(side, result):
            reason = "they differ from the graph's by no more than a tipped comparison, as in a ReLU, would explain"
            self._ledger.leave(what, reason)
        elif len(self._suspects) < _MOST_SUSPECTS:
            self._suspects.append(Suspect(execution, side, result, foreign))
        else:
            self._ledger.leave(
                what, f"they differ from the graph's, and only the first {_MOST_SUSPECTS} such are located"
            )


def _may_have_tipped(side: SideGraph, result: Result) -> bool:
    return side.tips(result.step) and nearly(result.device, result.interpreted)


def _over_budget(size: int, budget: int | None) -> str:
    """Each distinct reason is an entry of the report, so the size is rounded up to a power of two."""
    needed = f"{1 << max(0, size.bit_length() - 20):,} MiB"
    allowed = f"{budget:,} bytes" if budget else "half of the free memory"
    return f"its step may need {needed} and the budget is {allowed}, so only the static rules ran; raise --memory"
