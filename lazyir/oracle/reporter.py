"""Collect the findings and the tallies of a run, and put the findings in the order of cause and effect."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from lazyir.findings import SEVERITIES, Code, Coverage, Finding, Label, Report, Unchecked
from lazyir.ir import Graph
from lazyir.oracle.records import Evidence, Incomparable, Mismatch, Reason, Site, Snapshot
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.rules.calls import describe
from lazyir.oracle.rules.wording import first_line, with_cause
from lazyir.oracle.store import Source as Values
from lazyir.tables import ModuleError
from lazyir.verify.grouping import listed
from lazyir.verify.lowering import can_cause
from lazyir.verify.merge import worst_of_each

_ONCE_A_RUN = ("biased-running-variance",)
_LONGEST_FAILURE = 200
_TALLIES = (
    *("gradients_compared", "gradients_unchecked", "executions_seen", "executions_checked"),
    *("device_results_compared", "steps_seen"),
)


class Moment(NamedTuple):
    """When something happened. Moments sort in the order of the program."""

    segment: float
    node: float
    step: int
    """The training step, which is how the user counts."""


class Reporter:
    def __init__(self, step: Callable[[], int], tallies: Sequence[str] = _TALLIES) -> None:
        self.tallies: Counter[str] = Counter(dict.fromkeys(tallies, 0))
        self.sinks: list[Callable[[Evidence], None]] = []
        """Each is called with the evidence for each new finding that comes from comparing values."""
        self.compared = 0
        self.diverged: set[int] = set()
        """The segments in which a result of the device differed from the graph's.

        Later ones start from the device's.
        """
        self._step = step
        self._segment = -1
        """The number of the latest reference graph."""
        self._agreed: set[Site] = set()
        self._findings: dict[Hashable, tuple[Finding, Moment]] = {}
        self._repeats: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, Graph] = {}
        self._disputed: dict[tuple[int, int], tuple[Hashable, Values]] = {}
        self._skipped: dict[Reason, Counter[Site]] = {}
        self._unchecked: dict[Unchecked, None] = {}
        self._accuracy: tuple[ModuleError, ...] = ()
        self._measured: dict[int | None, Graph] = {}
        """The graphs that `_accuracy` refers to."""

    def next_segment(self) -> int:
        self._segment += 1
        return self._segment

    def now(self) -> Moment:
        return Moment(self._segment, math.inf, self._step())

    def count(self, site: Site, results: int, agreed: bool) -> None:
        self.compared += results
        if site.gradient:
            self.tallies["gradients_compared"] += results
        if agreed:
            self._agreed.add(site._replace(module=None))

    def skip(self, site: Site, reason: Reason, results: int) -> None:
        """Report that this many `results` of the call at `site` were not compared."""
        if results:
            self._skipped.setdefault(reason, Counter())[site._replace(module=None)] += results
            if site.gradient:
                self.tallies["gradients_unchecked"] += results

    def measured(self, rows: Sequence[ModuleError], graph: Graph | None) -> None:
        """Each module keeps the row of its worst step."""
        self._accuracy = worst_of_each([*self._accuracy, *rows])
        if graph and rows[0].graph is not None:
            self._measured[rows[0].graph] = replace(graph, inputs={}, position=rows[0].graph)
        named = {row.graph for row in self._accuracy} | {finding.graph for finding, _ in self._findings.values()}
        self._measured = {position: kept for position, kept in self._measured.items() if position in named}

    @property
    def finding_count(self) -> int:
        return len(self._findings)

    @property
    def has_accuracy(self) -> bool:
        return bool(self._accuracy)

    def leave(self, what: str, code: Code, reason: str) -> None:
        """Report as not checked something other than a call's result."""
        self._unchecked[Unchecked(what, reason, code=code)] = None

    @contextmanager
    def guard(self, what: str, device_raised: bool = False) -> Iterator[None]:
        """A failure of lazyir's own must never become the program's.

        If the device has just raised, its tensors may be unreadable, and that is no failure of lazyir's.
        """
        try:
            yield
        except Incomparable as refusal:
            self.leave(what, *refusal.reason)
        except Exception as error:
            if device_raised:
                self.leave(what, "after-fault", "the device raised, and left tensors that cannot be read")
            else:
                self.failed(what, error)

    def failed(self, what: str, error: Exception) -> None:
        logging.getLogger("lazyir").debug("failed on %s", what, exc_info=error)
        cause = f"{type(error).__name__}: {first_line(error)[:_LONGEST_FAILURE]}"
        self.leave(what, "internal-error", f"lazyir failed: {cause}")

    def agreed(self, site: Site) -> bool:
        """Whether the call at `site` was compared with eager, and gave the same."""
        return site._replace(module=None) in self._agreed

    def has(self, rule: str) -> bool:
        return any(finding.rule == rule for finding, _ in self._findings.values())

    def has_error(self, site: Site | None = None) -> bool:
        """Whether there is an error, or with `site` one about that call."""
        errors = (finding for finding, _ in self._findings.values() if finding.severity == "error")
        return any(site is None or _is_about(finding, site) for finding in errors)

    def add(self, finding: Finding, key: Hashable = None, graph: Graph | None = None, at: Moment | None = None) -> bool:
        """Keep `finding` unless the same was found before, and say whether it is new. By default it happens now."""
        key, at = key or _key(finding), at or self.now()
        self._repeats[key] += 1
        if key in self._findings:
            return False
        self._findings[key] = replace(finding, details={"step": at.step, **finding.details}), at
        if graph and finding.labels and finding.graph is not None:
            self._graphs[finding.graph, id(graph.nodes)] = replace(graph, inputs={}, position=finding.graph)
        return True

    def prove(
        self, evidence: Evidence, graph: ReferenceGraph | None, node: int, remark: str, key: Hashable = None
    ) -> bool:
        """Add the finding of `evidence`, about the step `node` of `graph`, and show the evidence to the sinks."""
        finding = evidence.finding
        if graph and node >= 0:
            faulty = graph.graph.nodes[node]
            finding = replace(
                finding, labels=(Label(faulty.name, remark, 0, faulty.text),), graph=graph.execution_of(node)
            )
            evidence = replace(evidence, node=faulty.name)
        span = (evidence.mismatch.gradients or evidence.mismatch.call).span if evidence.mismatch else range(node, node)
        at = Moment(graph.segment, span.start, graph.step) if graph else None
        if not self.add(finding, key, graph.graph if graph else None, at):
            return False
        evidence = replace(evidence, finding=self._findings[key or _key(finding)][0])
        for sink in self.sinks:
            with self.guard("saving the evidence"):
                sink(replace(evidence, graph=graph.graph, lazy_text=graph.lazy_text) if graph else evidence)
        return True

    def mismatch(self, mismatch: Mismatch, graph: ReferenceGraph | None) -> None:
        """`graph` is the one that is being interpreted."""
        if graph and (not graph.graph.nodes or (mismatch.gradients or mismatch.call).segment != graph.segment):
            graph = None
        evidence = Evidence(describe(mismatch), None, None, mismatch.actual, mismatch.expected, mismatch=mismatch)
        node = (mismatch.snapshot or next(iter(mismatch.call.after.values()), Snapshot())).step
        is_new = self.prove(evidence, graph, node, "the traced value")
        if is_new and graph and mismatch.expected is not None and evidence.finding.severity == "error":
            self._disputed[graph.segment, node] = _key(evidence.finding), graph.plan.store.hold(mismatch.expected)

    def disputed(self, segment: int) -> dict[int, tuple[Hashable, Values]]:
        """The steps of a reference graph that have an error, with the finding's key and eager's value."""
        return {node: dispute for (own, node), dispute in self._disputed.items() if own == segment}

    def retract(self, key: Hashable) -> None:
        """Withdraw a finding. The device agrees with eager, so it was the interpreter that was wrong."""
        if key in self._findings:
            finding, _ = self._findings.pop(key)
            reason = "lazyir's interpreter disagrees with both eager PyTorch and the device; please report this"
            self.leave(f"`{finding.details['call']}` at {finding.source}", "not-interpreted", reason)

    def explain(self, site: Site, known: Finding) -> bool:
        """Give the findings about the call at `site` the cause that a static rule saw. Says whether there are any."""
        found = False
        for key, (finding, at) in self._findings.items():
            if finding.severity != "note" and _is_about(finding, site) and finding.rule != "nan":
                found = True
                if _may_explain(known, finding):
                    self._findings[key] = with_cause(finding, known), at
        return found or (known.rule in _ONCE_A_RUN and self.has(known.rule))

    def blames(self, site: Site) -> bool:
        """Whether the line that made the call at `site` has an error: the user's line, and the library's beneath it."""
        errors = (finding for finding, _ in self._findings.values() if finding.severity == "error")
        inner = site.inner[:2] if site.inner else (None, None)
        return any(
            error.source == site.source and (error.details.get("called_in"), error.details.get("called_at")) == inner
            for error in errors
        )

    def report(self, extra: Iterable[Finding], graphs: Iterable[Graph]) -> Report:
        extra = list(extra)
        timed = [(self._counted(key, finding, at), at) for key, (finding, at) in self._findings.items()]
        findings = _cause_first([*timed, *((finding, Moment(math.inf, 0, 0)) for finding in extra)])
        skipped = [Unchecked(_subject(sites), why.text, code=why.code) for why, sites in self._skipped.items()]
        missed = sum(sites.total() for sites in self._skipped.values())
        named = {finding.graph for finding in extra}
        shown = [*self._graphs.values(), *(graph for graph in graphs if graph.position in named)]
        drawn = {(graph.position, id(graph.nodes)) for graph in shown}
        shown += (graph for graph in self._measured.values() if (graph.position, id(graph.nodes)) not in drawn)
        coverage = Coverage(self.compared, missed, dict(self.tallies))
        return Report(tuple(findings), (*skipped, *self._unchecked), coverage, tuple(shown), accuracy=self._accuracy)

    def _counted(self, key: Hashable, finding: Finding, at: Moment) -> Finding:
        """`finding`, saying when and how often it was found."""
        times, lines = self._repeats[key], []
        if self._step() and finding.severity != "note" and f"first seen at step {at.step}" not in finding.evidence:
            lines.append(f"{'first ' * (times > 1)}at step {at.step}")
        lines += [f"seen {times:,} times"] * (times > 1)
        return replace(finding, evidence=(*finding.evidence, *lines))


def _cause_first(timed: list[tuple[Finding, Moment]]) -> list[Finding]:
    """Errors, NaNs, lost accuracy and any loss of precision before a NaN come in the order in which they happened.

    The other warnings follow, and then the notes. What a call makes of a NaN that is already reported is a note.
    """
    first_nan = min((at for finding, at in timed if finding.rule == "nan"), default=None)

    def demoted(finding: Finding, at: Moment) -> Finding:
        follows = finding.rule == "other-nan-handling" and first_nan is not None and first_nan <= at
        return replace(finding, severity="note", remedy="") if follows else finding

    def rank(pair: tuple[Finding, Moment]) -> tuple[int, Moment]:
        finding, at = pair
        leads_to_nan = finding.rule == "lost-precision" and first_nan is not None and at <= first_nan
        is_cause = finding.severity == "warning" and (finding.rule in ("nan", "loses-accuracy") or leads_to_nan)
        return 0 if is_cause else SEVERITIES.index(finding.severity), at

    return [finding for finding, _ in sorted(((demoted(*pair), pair[1]) for pair in timed), key=rank)]


def _may_explain(known: Finding, finding: Finding) -> bool:
    if not can_cause(known.rule, finding.details.get("aspect")):
        return False
    return finding.stage == "trace" and known.rule != finding.rule and "known_cause" not in finding.details


def _is_about(finding: Finding, site: Site) -> bool:
    details = finding.details
    return (finding.source, details.get("call"), details.get("gradient")) == (site.source, site.name, site.gradient)


def _key(finding: Finding) -> Hashable:
    if finding.rule in _ONCE_A_RUN:
        return finding.rule
    if finding.rule == "untied-weights":
        return finding.rule, *finding.details["parameters"]
    place = (finding.details.get(name) for name in ("call", "called_in", "called_at"))
    return finding.rule, finding.severity, finding.source, *place


def _subject(sites: Counter[Site]) -> str:
    places = listed(dict.fromkeys(f"{site} at {site.source}" if site.source else str(site) for site in sites))
    return f"{sites.total():,} result{'s' * (sites.total() > 1)} of {places}"
