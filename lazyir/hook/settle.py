"""Check what was recorded: lower it while the pins hold their nodes, and compare once the device has answered."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
import torch

from lazyir.hook.calls import Call, Execution, Gradients, Pin
from lazyir.hook.gradients import check_gradients
from lazyir.hook.history import History, Known
from lazyir.hook.ledger import Ledger
from lazyir.hook.lowered import Lowered
from lazyir.hook.options import Options
from lazyir.hook.probe import locate, retract_refuted
from lazyir.hook.recorder import Recorder
from lazyir.hook.results import Result, Suspect, explain_nans, first_wrong, observed, stale_evidence
from lazyir.hook.side import Entry, SideGraph
from lazyir.hook.sites import Sites
from lazyir.hook.tolerance import nearly
from lazyir.hook.twins import Twins, abandon
from lazyir.hook.xla import Xla

_MOST_SUSPECTS = 2


@dataclass
class Batch:
    """What was recorded since the last one."""

    log: deque[Entry]
    executions: list[tuple[Execution, Known]] = field(default_factory=list)
    pins: list[Pin] = field(default_factory=list)
    lowered: Lowered | None = None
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

    def budget(self) -> int:
        return self._options.memory or int(psutil.virtual_memory().available) // 2

    def lower(self, executions: Sequence[Execution]) -> Batch:
        """Take the log, and leave no pin with a node. That has to happen before a sync."""
        size, self.interrupted = self._recorder.bytes_read, False
        log, pins = self._recorder.take()
        batch = Batch(deque(log), pins=pins)
        try:
            if pins:
                self._xla.wait()
            for execution in executions:
                known, new = self.history.identify(execution)
                batch.executions.append((execution, known))
                batch.new_graph |= new
            if batch.new_graph or self._recorder.schedule.due:
                size += _size(pins)
                if size > self.budget():
                    batch.refusal = _over_budget(size, self.budget())
                else:
                    handles = [pin.handle for pin in pins]
                    batch.lowered = self._xla.lower(handles) if pins else None
                    batch.lazy_text = self._xla.lazy_text(handles) if pins and self._ledger.sinks else ""
                    batch.checked = True
                self._recorder.schedule.spend(len(log), size)
        except Exception as error:
            self._ledger.failed("lowering a step", error)
            batch.refusal = "its graph could not be lowered"
        finally:
            for pin in pins:
                pin.handle = pin.key = None
        return batch

    def judge(self, batch: Batch) -> None:
        stale = [self.history.ran(execution, known) for execution, known in batch.executions]
        side = None
        if batch.checked:
            with self._ledger.guard("interpreting a step"), torch.no_grad(), suppress(InterruptedError):
                side = self._replay(batch)
        if side:
            for (execution, known), other in zip(batch.executions, stale, strict=True):
                with self._ledger.guard("comparing with the device"):
                    self._compare(execution, known, other, side)
        else:
            self._pass_over(batch)
        for _, known in batch.executions:
            with self._ledger.guard("the static rules"):
                self.history.examine(known)
        self._recorder.schedule.settled(batch.new_graph, batch.ends_step)

    def conclude(self, program_ended: bool) -> None:
        while self._suspects:
            with self._ledger.guard("compiling a suspect graph afresh"):
                locate(self._suspects.pop(0), self._xla, self._sites, self._ledger, program_ended)

    def _replay(self, batch: Batch) -> SideGraph:
        pins = batch.pins if batch.lowered else []
        side = SideGraph(batch.lowered, pins, self.history.position(), self._xla.replicas() if pins else 1)
        pins.clear()
        self._ledger.graph, self._ledger.disputed = side.graph if batch.lowered else None, side.disputed
        self._ledger.lazy_text = batch.lazy_text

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
            side.stream(batch.log, visit)
        finally:
            self._ledger.graph, self._ledger.disputed, self._ledger.lazy_text = None, {}, ""
        return side

    def _pass_over(self, batch: Batch) -> None:
        reason = batch.refusal or ("checking its step did not finish" if batch.checked else "")
        for entry in batch.log if reason else ():
            self._skip(entry, reason)
        if batch.refusal and not batch.log:
            self._ledger.leave("the device's results", batch.refusal)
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
        if wrong and retract_refuted({result.step: result.device for result in results}, side, ledger):
            return
        if wrong and stale:
            ledger.prove(stale_evidence(execution, side, wrong, self._sites, stale, known))
        elif wrong:
            self._suspect(execution, side, wrong, foreign=not known.compilation)
        elif stale and not results:
            ledger.leave(
                place, "it ran the executable of another graph, and its result was not seen; read it with .cpu()"
            )
        explain_nans(execution, results, side, self._sites, ledger)

    def _suspect(self, execution: Execution, side: SideGraph, result: Result, foreign: bool) -> None:
        what = f"the device's results of the graph run at {execution.site.source}"
        if side.tips(result.step) and nearly(result.device, result.interpreted):
            reason = "they differ from the graph's by no more than a tipped comparison, as in a ReLU, would explain"
            self._ledger.leave(what, reason)
        elif len(self._suspects) < _MOST_SUSPECTS:
            self._suspects.append(Suspect(execution, side, result, foreign))
        else:
            self._ledger.leave(
                what, f"they differ from the graph's, and only the first {_MOST_SUSPECTS} such are located"
            )


def _size(pins: Sequence[Pin]) -> int:
    """An upper estimate of what checking holds at once: about half of all values wait for the backward pass."""
    return sum(pin.handle.numel() * pin.handle.element_size() for pin in pins if pin.handle is not None)


def _over_budget(size: int, budget: int) -> str:
    needed, allowed = (
        f"{count / 2**20:,.0f} MiB" if count >= 2**20 else f"{count:,} bytes" for count in (size, budget)
    )
    return f"its step needs about {needed} and the budget is {allowed}, so only the static rules ran; raise --memory"
