"""Locate a wrong result by compiling its reference graph afresh, which gives the device's value of every call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lazyir.interp.loop import Listener
from lazyir.interp.memory import size_in_bytes
from lazyir.numerics.elements import close, largest
from lazyir.numerics.sensitivity import NOTICEABLE, Variant
from lazyir.ops.dtypes import Array
from lazyir.ops.program import Step
from lazyir.oracle.backend import Compiler, Module
from lazyir.oracle.plan import over_budget
from lazyir.oracle.records import Evidence, Incomparable, Reason, Site
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.reporter import Moment, Reporter
from lazyir.oracle.results import Result, agree, judge_results
from lazyir.oracle.rules import device as rules
from lazyir.oracle.rules.wording import first_line
from lazyir.oracle.scopes import Scopes
from lazyir.oracle.store import Source, loaded

_NORM = "batch-norm-training"
_CANCELS, _CANCELS_IF_NARROW, _WORTH_A_NOTE = 100, 2, 1000
"""From this ratio of the squared mean to the variance on, the error of a norm exceeds what counts as rounding."""


@dataclass(frozen=True)
class Suspect:
    """A result that is wrong, or unusually far from the graph's."""

    site: Site
    """Where its graph was run."""
    module: Module
    graph: ReferenceGraph
    result: Result
    foreign: bool = False
    """The executable came from the cache, and this graph was not seen to be compiled."""
    may_be_rounding: bool = False
    """The result is only unusual, so it takes a wrong call to prove a fault."""


class Locator:
    def __init__(self, backend: Compiler, scopes: Scopes, reporter: Reporter, budget: int) -> None:
        self._backend, self._scopes, self._reporter, self._budget = backend, scopes, reporter, budget

    def locate(self, suspect: Suspect, program_ended: bool) -> None:
        graph, result = suspect.graph, suspect.result
        site = self._scopes.of(graph.graph.nodes[result.step]) or suspect.site
        certain = not suspect.may_be_rounding and result.step not in graph.rounding.tipped
        try:
            fresh = self._fresh(suspect, program_ended)
        except Incomparable as failure:
            return self.report_unlocated(suspect, failure.reason.text)
        except Exception as error:
            return self.report_unlocated(suspect, f"compiling the graph afresh failed: {first_line(error)}")
        if self.retract_refuted(graph, fresh):
            return None
        device, interpreted = result.arrays()
        if suspect.foreign and agree(fresh[result.step], interpreted):
            finding = rules.stale(site, ["compiled afresh, the graph gives the right values"], (device, interpreted))
            self._reporter.prove(Evidence(finding, None, None, device, interpreted), graph, result.step, "this result")
        elif call := self._first_wrong_call(graph, fresh):
            self._blame_call(self._scopes.of(graph.graph.nodes[call.step]) or site, graph, call, fresh)
        elif certain:
            self._blame(site, graph, result)
        elif suspect.may_be_rounding or not agree(fresh[result.step], device):
            reason = "the device's values differ from the graph's, and a fresh compilation did not show why"
            self._reporter.leave(f"the result of {site} at {site.source}", "rounding-or-fault", reason)
        return None

    def report_unlocated(self, suspect: Suspect, why: str) -> None:
        """Report the wrong result itself. Without a fresh compilation, neither the call nor the stage is known."""
        graph, result = suspect.graph, suspect.result
        site = self._scopes.of(graph.graph.nodes[result.step]) or suspect.site
        if suspect.may_be_rounding:
            reason = f"it differs from the graph's by more than is usual, and its ops were not compared: {why}"
            return self._reporter.leave(f"the result of {site} at {site.source}", "rounding-or-fault", reason)
        reason = f"the device's values differ from the graph's, and were not located: {why}"
        self._reporter.leave(f"the result of {site} at {site.source}", "not-located", reason)
        certain = result.step not in graph.rounding.tipped
        if certain or judge_results(graph, {result.step: result.device}, [result.step], tips_far=True).wrong:
            device, interpreted = result.arrays()
            evidence = Evidence(
                rules.unlocated(site, device, interpreted, why, certain), None, None, device, interpreted
            )
            self._reporter.prove(evidence, graph, result.step, "this result")
        return None

    def retract_refuted(self, graph: ReferenceGraph, device: Mapping[int, Source]) -> bool:
        """Withdraw each finding about a value that the device has just as eager does."""
        disputed = self._reporter.disputed(graph.segment)
        refuted = [
            key for n, (key, eager) in disputed.items() if n in device and agree(loaded(device[n]), loaded(eager))
        ]
        for key in refuted:
            self._reporter.retract(key)
        return bool(refuted)

    def _fresh(self, suspect: Suspect, program_ended: bool) -> dict[int, Array]:
        """The device's value of each output. They are all alive at once, on the device and on the host."""
        graph = suspect.graph
        needed = 2 * sum(size_in_bytes(graph.program.steps[step].node.shape) for step in graph.plan.probes)
        lost = [source for source in graph.inputs if isinstance(source, Reason)]
        if lost or needed > self._budget:
            raise Incomparable(*(lost[0] if lost else over_budget(needed)))
        values = self._backend.run_afresh(
            suspect.module, [*(graph.graph.inputs[n] for n in sorted(graph.graph.inputs))], program_ended
        )
        return dict(zip(graph.plan.probes, values, strict=True))

    def _first_wrong_call(self, graph: ReferenceGraph, fresh: Mapping[int, Array]) -> Result | None:
        """Each call is interpreted from the device's values of the earlier ones, so no rounding has room to grow."""
        return judge_results(graph, fresh, fresh.keys() - graph.plan.given, single_calls=True).wrong

    def _blame_call(self, site: Site, graph: ReferenceGraph, call: Result, fresh: Mapping[int, Array]) -> None:
        if not _variance_cancels(graph, call.step, fresh):
            self._blame(
                site, graph, call, "the graph was compiled afresh, and this call was given the device's own values"
            )
        elif not close(*call.arrays(), NOTICEABLE):
            moment = Moment(graph.segment, call.step, graph.step)
            self._reporter.add(rules.cancelled_variance(site, *call.arrays()), at=moment)

    def _blame(self, site: Site, graph: ReferenceGraph, result: Result, *notes: str) -> None:
        device, interpreted = result.arrays()
        evidence = Evidence(rules.miscompiled(site, device, interpreted, notes), None, None, device, interpreted)
        self._reporter.prove(evidence, graph, result.step, "this result")


class CancellingNorms(Listener):
    """Notes the norms whose variance the device cannot compute well. The interpreter shows them for free."""

    def __init__(self, graph: ReferenceGraph, scopes: Scopes, reporter: Reporter) -> None:
        self._graph, self._scopes, self._reporter = graph, scopes, reporter

    def after(self, step: Step, operands: Sequence[Any], results: Sequence[Any]) -> None:
        if step.resolved.name == _NORM and type(results[0]) is tuple and step.resolved.inputs[0].dtype == "f32":
            ratio, site = _cancellation(step, results[0]), self._scopes.of(step.node)
            if site and ratio > _WORTH_A_NOTE:
                moment = Moment(self._graph.segment, step.number, self._graph.step)
                self._reporter.add(rules.cancelling_variance(site, ratio), at=moment)


def _variance_cancels(graph: ReferenceGraph, step: int, values: Mapping[int, Array]) -> bool:
    """Whether the call that ends at `step` normalises an operand whose variance is lost in its squared mean."""
    inside, _ = graph.plan.reach([step], lambda number: number == step or number not in values)
    for norm in (part for part in inside if part.resolved.name == _NORM):
        computed = graph.compute([norm.number], values, Variant("float64"))
        limit = _CANCELS_IF_NARROW if norm.resolved.inputs[0].dtype in ("bf16", "f16") else _CANCELS
        if computed and _cancellation(norm, computed[0]) > limit:
            return True
    return False


def _cancellation(norm: Step, results: Sequence[Array]) -> float:
    """The greatest ratio of a feature's squared mean to its variance."""
    _, mean, variance = results
    return largest(mean**2 / (variance + norm.resolved.attrs["epsilon"]))
