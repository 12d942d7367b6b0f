"""Name the line behind a wrong or NaN result of the device, and put it into words."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from lazyir.findings import Finding, Label
from lazyir.hook.calls import Execution
from lazyir.hook.checks.history import Known
from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.checks.lookout import has_nan
from lazyir.hook.checks.mismatch import Evidence
from lazyir.hook.checks.results import Result
from lazyir.hook.checks.side import SideGraph
from lazyir.hook.checks.wording import contrast, finding_at, quoted
from lazyir.hook.sites import Site, Sites
from lazyir.interp.nonfinite import NonFinite
from lazyir.ir import Graph, Node
from lazyir.ops.program import Ref
from lazyir.verify.diff import diff
from lazyir.verify.rules import nan

_REHASH = "make the two graphs differ in a way that is hashed, such as an operand's shape or an extra op"


@lru_cache(maxsize=4)
def settings_differ(compiled: Known, own: Known) -> bool:
    """Whether two graphs have the same ops with other settings. Any others may just be two ways to write one thing."""
    changes = diff(compiled.hlo(), own.hlo())
    settings = (
        change.aspects == {"attribute"} and changes.new.nodes[change.new].op == "constant" for change in changes.changed
    )
    return not (changes.added or changes.removed) and any(settings)


def stale_evidence(execution: Execution, side: SideGraph, result: Result, sites: Sites, *graphs: Known) -> Evidence:
    compiled, own = (known.hlo() for known in graphs)
    site, lines = _first_difference(execution, sites, compiled, own)
    evidence = device_evidence(site, side, result, "cache", lines)
    return replace(evidence, confused=(compiled, own), roots=[pin.step for pin in execution.roots])


def stale_unseen(execution: Execution, sites: Sites, compiled: Known, own: Known) -> Finding:
    site, lines = _first_difference(execution, sites, compiled.hlo(), own.hlo())
    unseen = f"its result went into {execution.site} unseen, so it may be right for these operands"
    return finding_at(site, "stale-executable", "warning", _stale(site), *lines, unseen, remedy=_REHASH, stage="cache")


def _stale(site: Site) -> str:
    return f"the graph of {site} ran the executable of another graph that has the same hash"


def _first_difference(execution: Execution, sites: Sites, compiled: Graph, own: Graph) -> tuple[Site, list[str]]:
    """The guilty line is the first at which the graph that was compiled and the one that ran its executable differ."""
    changes = diff(compiled, own)
    differing = {change.new: change for change in changes.changed} | dict.fromkeys(changes.added)
    number = next((n for n in sorted(differing) if own.nodes[n].op != "parameter" and sites.of(own.nodes[n])), None)
    site = (number is not None and sites.of(own.nodes[number])) or execution.site
    lines = []
    if number is not None and (change := differing[number]):
        lines.append(f"the graphs differ at `{own.nodes[number].op}` in {'; '.join(map(str, change.differences))}")
        if (earlier := sites.of(compiled.nodes[change.old])) and earlier.source != site.source:
            lines.append(f"the executable was compiled for {quoted(earlier)}")
    return site, lines


def device_evidence(site: Site, side: SideGraph, result: Result, stage: str, notes: Sequence[str] = ()) -> Evidence:
    node = side.graph.nodes[result.step]
    lines, details = contrast(result.device, result.interpreted, ("device", "graph"))
    if stage == "cache":
        finding = finding_at(
            site, "stale-executable", "error", _stale(site), *lines, *notes, remedy=_REHASH, stage="cache"
        )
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
    steps = [r.step for r in results if has_nan(r.device)]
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
