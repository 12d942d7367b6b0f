"""Check one run of a compiled function: its results against its graph, its indices, and its NaNs."""

import linecache
import warnings
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lazyir.findings import Finding, Report
from lazyir.interp.indices import Stray, StrayIndices
from lazyir.interp.loop import Listener
from lazyir.interp.redirect import strays_that_matter
from lazyir.ir import Graph
from lazyir.ir.bulk import no_cycle_collection
from lazyir.ir.device import DEVICES
from lazyir.ops.dtypes import is_float, xla_type
from lazyir.ops.producers import on_device
from lazyir.ops.program import Ref, Step
from lazyir.oracle.accuracy import measure_accuracy
from lazyir.oracle.backend import Compiler
from lazyir.oracle.executions import ExecutionChecker, results_of
from lazyir.oracle.functions.records import Executable, LineScopes
from lazyir.oracle.history import KnownGraph
from lazyir.oracle.nans import NanMonitor, has_nan
from lazyir.oracle.plan import Plan
from lazyir.oracle.records import Evidence, Execution, Reason, Site, Snapshot
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.reporter import Reporter
from lazyir.oracle.results import Comparison
from lazyir.oracle.rules.wording import finding_at
from lazyir.oracle.schedule import Schedule
from lazyir.oracle.store import Source, Store, loaded
from lazyir.parser import parse
from lazyir.parser.stablehlo.inlining import inlined, returning
from lazyir.verify.rules import index_out_of_range

_SAVED_SLOPE = (
    "Under `jax.grad`, it may be a slope that the forward pass saved, and `sqrt`, `log` and a division have no finite "
    "one at 0: keep their operands away from there. With `jax.jit` around the `jax.grad`, the op that makes it is named"
)
_MOST_PLANS = 64
_OPS_PER_CALL = 5
_OTHER_SHAPE = Reason("no-values", "their shape on the device is not what the graph declares")
_TOKEN = np.zeros((), np.bool_)
"""The value of a parameter that only orders side effects."""


class Run(NamedTuple):
    executable: Executable
    site: Site
    number: int
    inputs: Sequence[Source | Reason]
    results: Sequence[Source | Reason]


class Probed(NamedTuple):
    """The oracle's `Module`: a function that returns the value of each of its ops."""

    key: Executable
    plan: Plan

    def graph(self) -> Graph:
        graph = self.plan.program.graph
        return returning(graph, [graph.nodes[number].name for number in self.plan.probes])


class FunctionChecker:
    def __init__(
        self, compiler: Compiler, schedule: Schedule, reporter: Reporter, store: Store, budget: int, accuracy: bool
    ) -> None:
        self._schedule, self._reporter, self._store, self._budget = schedule, reporter, store, budget
        self._accuracy, self.scopes = accuracy, LineScopes()
        self.nans = NanMonitor(schedule, self.scopes, reporter)
        self._executions = ExecutionChecker(compiler, self.scopes, reporter, self.nans, budget)
        self._plan_of = lru_cache(_MOST_PLANS)(self._new_plan)
        self._is_discarded: dict[Site, bool] = {}
        """For each line at which a single op gave NaN, whether a later op has since replaced that."""
        self._derived_runs: set[int] = set()
        """The runs that gave NaN in a function which a transformation such as `grad` had made."""
        self.interrupted = False

    def _new_plan(self, executable: Executable) -> Plan:
        graph = inlined(parse(zlib.decompress(executable.packed_text).decode())[0])
        nodes = (node._replace(line=0, source=node.source if executable.is_own else None) for node in graph.nodes)
        graph = replace(graph, nodes=tuple(nodes))
        graph = on_device(graph, executable.platform if executable.platform in DEVICES else None)
        return Plan(graph, self._store, self._budget, probes_all=True)

    @no_cycle_collection()
    def check(self, run: Run, listeners: Sequence[Listener]) -> None:
        """Raises `InterruptedError` once it is `interrupted`."""
        reporter, plan, self.scopes.caller = self._reporter, self._plan_of(run.executable), run.site
        outputs = plan.outputs[len(plan.outputs) - len(run.results) :]  # Tokens come first.
        inputs = [*[_TOKEN] * (len(plan.program.inputs) - len(run.inputs)), *run.inputs]
        execution = Execution(run.number, run.site, [*map(_snapshot, outputs)], run.results)
        graph = ReferenceGraph(plan, inputs, reporter.next_segment(), [execution], run.number, self._schedule.step)
        comparison, strays, checker = Comparison(execution, strict=True), StrayIndices(), self
        returned = dict(zip(outputs, run.results, strict=True))

        class Results(Listener):
            def after(self, step: Step, operands: Sequence[Any], results: Sequence[Any]) -> None:
                if checker.interrupted:
                    raise InterruptedError
                if step.number in returned:
                    comparison.take(graph, step.number, results[0], returned[step.number])

        graph.stream(deque(), lambda _: None, [Results(), strays, *listeners])
        if strays.strays:
            self._report_strays(graph, run.site)
        self._follow_nan(run, comparison)
        if comparison.nans and run.executable.is_derived and self.nans.is_first:
            self._derived_runs.add(run.number)
        known = KnownGraph(run.executable, b"", None, 0, compilation=f"{run.number:x}")
        self._executions.check(comparison, graph, Probed(run.executable, plan), known, None, listeners)
        self._executions.conclude(program_ended=False)
        reporter.count(run.site, len(comparison.device), agreed=False)
        reporter.skip(run.site, min(comparison.lost, default=_OTHER_SHAPE), len(returned) - len(comparison.device))
        if self._accuracy:
            measure_accuracy(graph, [execution], self.scopes, reporter, listeners)
        self._schedule.spend(1 + len(plan.program.steps) // _OPS_PER_CALL, plan.size)
        self._store.tidy()

    def _report_strays(self, graph: ReferenceGraph, site: Site) -> None:
        program = graph.program
        if graph.plan.obstacles or len(graph.graph.inputs) < len(program.inputs):
            reason = "an index is out of range, and the function could not be run again to see whether that matters"
            return self._reporter.leave(results_of(site), "not-located", reason)
        given = {Ref(step.number): graph.graph.inputs[key] for key, step in program.inputs.items()}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for stray, outermost in strays_that_matter(program, given, [*map(Ref, graph.plan.outputs)]):
                self._report_stray(graph, stray, outermost)
        return None

    def _report_stray(self, graph: ReferenceGraph, stray: Stray, outermost: Step) -> None:
        """Report an index out of range. It is a note if the line has a `mode`, which leaves no trace in the graph."""
        site = self.scopes.inside(stray.step.node, outermost.node)
        assert site
        found, rule = index_out_of_range.finding(graph.program, stray), index_out_of_range.RULE
        line = linecache.getline(site.source.file, site.source.line) if site.source else ""
        may_be_meant = "mode" in line or (stray.effect == "is dropped" and not line)
        message = f"{site} gets the index {stray.value}, outside 0 to {stray.limit - 1}, and that changes a result"
        remark, severity = found.labels[0].remark, "note" if may_be_meant else rule.severity
        finding = finding_at(
            site, rule, message, severity=severity, remedy=found.remedy, stage=None, details={**found.details}
        )
        self._reporter.prove(Evidence(finding, None), graph, outermost.number, remark, key=(rule.name, site.source))

    def _follow_nan(self, run: Run, comparison: Comparison) -> None:
        """Track whether a later op discards the NaN of a single op.

        Outside `jit` each op is a function, so `where(x > 0, log(x), 0)` returns a NaN and then discards it.
        """
        if not (self._is_discarded or comparison.nans):
            return
        is_given = any(map(has_nan, run.inputs))
        if comparison.nans and not is_given and not run.executable.is_own:
            self._is_discarded[run.site] = False
        elif is_given and (comparison.nans or any(map(_is_float_array, run.results))):
            self._is_discarded = dict.fromkeys(self._is_discarded, not comparison.nans)

    def qualified(self, report: Report) -> Report:
        """`report`, with each NaN that was discarded as a note, and with advice on one that `grad` handed over."""
        lines = {site.source for site, is_discarded in self._is_discarded.items() if is_discarded}
        remark = "a later op replaced it, and no later result held a NaN"
        findings = [
            replace(x, severity="note", evidence=(*x.evidence, remark)) if x.rule == "nan" and x.source in lines else x
            for x in map(self._with_slope_advice, report.findings)
        ]
        return replace(report, findings=tuple(sorted(findings, key=lambda finding: finding.severity == "note")))

    def _with_slope_advice(self, finding: Finding) -> Finding:
        """Add advice for `grad` outside `jit`, which runs two functions.

        The forward one passes its slopes to the other.
        """
        is_inherited = finding.rule == "nan" and " is given " in finding.message
        if is_inherited and finding.graph in self._derived_runs:
            return replace(finding, remedy=f"{finding.remedy}. {_SAVED_SLOPE}")
        return finding


def _snapshot(step: int) -> Snapshot:
    snapshot = Snapshot()
    snapshot.step = step
    return snapshot


def _is_float_array(source: Source | Reason) -> bool:
    return not isinstance(source, Reason) and is_float(xla_type(loaded(source).dtype))
