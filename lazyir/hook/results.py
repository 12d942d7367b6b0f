"""Compare what the device returned with the interpreted graph.

Unlike a single call, a whole step lets rounding grow, so a difference has to survive three tests: it is not small, it
remains when the step is resumed from the device's other results, and other rounding does not move the value as far.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lazyir.findings import Finding, Label
from lazyir.hook.calls import Execution
from lazyir.hook.history import Known
from lazyir.hook.jitter import AMPLITUDE, jittered
from lazyir.hook.ledger import Ledger
from lazyir.hook.mismatch import Evidence
from lazyir.hook.side import SideGraph
from lazyir.hook.sites import Site, Sites
from lazyir.hook.tolerance import close, epsilon_of, largest, slack
from lazyir.hook.wording import contrast, finding_at, quoted
from lazyir.interp.compare import errors
from lazyir.interp.nonfinite import NonFinite, all_finite
from lazyir.ir import Graph, Node
from lazyir.ops.dtypes import Array, convert, widen
from lazyir.ops.program import Ref
from lazyir.verify.diff import diff
from lazyir.verify.rules import nan

_NOISE = 16


class Result(NamedTuple):
    step: int
    device: Array
    interpreted: Array


@dataclass(frozen=True)
class Suspect:
    """A result that rounding does not explain, unless it tipped a comparison somewhere on the way."""

    execution: Execution
    side: SideGraph
    result: Result
    foreign: bool
    """The executable came from the cache, and this graph was not seen to be compiled."""


def observed(execution: Execution) -> list[Result]:
    """The distinct results that both sides have."""
    results = {
        pin.step: Result(pin.step, returned, convert(pin.value, returned.dtype))
        for pin, returned in zip(execution.roots, execution.returned, strict=False)
        if returned is not None and pin.value is not None and returned.shape == pin.value.shape
    }
    return sorted(results.values(), key=lambda result: result.step)


def first_wrong(
    results: Sequence[Result], side: SideGraph, hardware: str, strict: bool, known: Mapping[int, Array] | None = None
) -> Result | None:
    """The earliest of `results` that differs by more than rounding explains, if they started from `known`."""
    known = known or {}
    epsilon = side.epsilon(range(max(known, default=0), results[-1].step + 1)) if results else 0.0
    relative = slack(epsilon) * (1 if strict or epsilon > 1e-6 else 32)
    failing = {r.step: r for r in results if not close(r.device, r.interpreted, relative)}
    if not failing:
        return None
    anchors = {**known, **{r.step: r.device for r in results if r.step not in failing}}
    resumed = False
    while failing:
        behind = side.downstream(lambda step: any(ref.step in failing for ref in step.args))
        wave = [result for step, result in failing.items() if step not in behind]
        if resumed:
            again = side.compute([result.step for result in wave], anchors) or [r.interpreted for r in wave]
            wave = [r._replace(interpreted=convert(x, r.device.dtype)) for r, x in zip(wave, again, strict=True)]
        if wrong := _unexplained(wave, side, anchors if resumed else known, hardware, relative):
            return wrong[0]
        for result in wave:
            anchors[result.step] = failing.pop(result.step).device
        resumed = True
    return None


def _unexplained(
    results: Sequence[Result], side: SideGraph, known: Mapping[int, Array], hardware: str, relative: float
) -> list[Result]:
    """Those that differ by more than a multiple of how far other ways of rounding move them."""
    doubtful = [r for r in results if not close(r.device, r.interpreted, relative, _NOISE * side.noise.get(r.step, 0))]
    steps = [result.step for result in doubtful]

    def other_runs() -> Iterator[tuple[Sequence[Array] | None, float]]:
        yield side.compute(steps, known, "float64"), _NOISE
        if hardware != "CPU":
            yield side.compute(steps, known, "tpu"), _NOISE
        yield from ((run, _NOISE / 2 / AMPLITUDE) for run in jittered(side, steps, known))

    allowed = {result.step: np.zeros(result.device.shape) for result in doubtful}
    for run, factor in other_runs() if doubtful else ():
        values = dict(zip(steps, run, strict=True)) if run else {}
        for result in doubtful if values else ():
            moved = errors(result.interpreted, values[result.step])
            spread = largest(moved) if epsilon_of(result.device) else 0.0
            allowed[result.step] = np.maximum(allowed[result.step], factor * np.maximum(moved, spread))
        doubtful = [r for r in doubtful if not close(r.device, r.interpreted, relative, allowed[r.step])]
        if not doubtful:
            break
    return doubtful


def stale_evidence(execution: Execution, side: SideGraph, result: Result, sites: Sites, *graphs: Known) -> Evidence:
    """The guilty line is the first at which the graph that was compiled and the one that ran its executable differ."""
    compiled, own = (known.hlo() for known in graphs)
    changes = diff(compiled, own)
    differing = {change.new: change for change in changes.changed} | dict.fromkeys(changes.added)
    number = next((n for n in sorted(differing) if own.nodes[n].op != "parameter" and sites.of(own.nodes[n])), None)
    site = (number is not None and sites.of(own.nodes[number])) or execution.site
    lines = []
    if number is not None and (change := differing[number]):
        lines.append(f"the graphs differ at `{own.nodes[number].op}` in {'; '.join(map(str, change.differences))}")
        if (earlier := sites.of(compiled.nodes[change.old])) and earlier.source != site.source:
            lines.append(f"the executable was compiled for {quoted(earlier)}")
    evidence = device_evidence(site, side, result, "cache", lines)
    return replace(evidence, confused=(compiled, own), roots=[pin.step for pin in execution.roots])


def device_evidence(site: Site, side: SideGraph, result: Result, stage: str, notes: Sequence[str] = ()) -> Evidence:
    node = side.graph.nodes[result.step]
    lines, details = contrast(result.device, result.interpreted, ("device", "graph"))
    if stage == "cache":
        message = f"the graph of {site} ran the executable of another graph that has the same hash"
        remedy = "make the two graphs differ in a way that is hashed, such as an operand's shape or an extra op"
        finding = finding_at(site, "stale-executable", "error", message, *lines, *notes, remedy=remedy, stage="cache")
    else:
        message = f"the compiled program computes {site} otherwise than its graph says"
        remedy = "keep the compiler from rewriting it, with xm.optimization_barrier_([operand]), and report it to XLA"
        finding = finding_at(site, "miscompiled", "error", message, *lines, *notes, remedy=remedy, stage="compiler")
    finding = _labelled(replace(finding, details={**finding.details, **details}), node, side.graph, "this result")
    return Evidence(finding, side.graph, node.name, result.device, result.interpreted)


def _labelled(finding: Finding, node: Node, graph: Graph, remark: str) -> Finding:
    return replace(finding, labels=(Label(node.name, remark, 0, node.text),), graph=graph.position)


def explain_nans(
    execution: Execution, results: Sequence[Result], side: SideGraph, sites: Sites, ledger: Ledger
) -> None:
    """Name the call that made the first NaN among the device's results. An infinity alone is often meant."""
    steps = [r.step for r in results if not all_finite(r.device) and np.isnan(widen(r.device)).any()]
    tracer, refs = NonFinite(side.program), [Ref(step) for step in steps]
    if not steps or ledger.guilty or side.compute(steps, {}, listeners=[tracer]) is None:
        return
    for origin in tracer.origins(refs)[:1]:
        inherited = origin.step.reading.name == "parameter"
        if inherited and ledger.has("nan"):
            return
        made = nan.finding(side.program, tracer, origin, refs)
        first_use = (side.graph.nodes[n] for n in side.program.users[origin.step.number][:1] if inherited)
        site = sites.of(next(first_use, origin.step.node)) or execution.site
        kind = made.details["kind"]
        what = f"is given {kind}" if inherited else f"makes {kind}"
        message = f"{site} {what}, {'which reaches' if kind == 'NaN' else 'and that leads to NaN in'} a result"
        lines = (f"at step {execution.step}", *made.evidence)
        finding = finding_at(
            site, "nan", "warning", message, *lines, remedy=made.remedy, stage=None, details={**made.details}
        )
        finding = _labelled(replace(finding, path=made.path), origin.step.node, side.graph, made.labels[0].remark)
        ledger.prove(Evidence(finding, side.graph, origin.step.node.name))
