"""The findings and the tallies of a run."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from lazyir.findings import SEVERITIES, Coverage, Finding, Label, Report, Unchecked
from lazyir.hook.calls import Call, Gradients, Pin
from lazyir.hook.checks.mismatch import Evidence, Mismatch
from lazyir.hook.checks.wording import describe, finding_at, with_cause
from lazyir.hook.sites import Site
from lazyir.ir import Graph, Source
from lazyir.ops.dtypes import Array
from lazyir.verify.grouping import listed

_ONCE_A_RUN = ("biased-running-variance", "untied-weights")
_TALLIES = (
    *("gradients_compared", "gradients_unchecked", "executions_seen", "executions_checked"),
    *("device_results_compared", "steps_seen"),
)


class Ledger:
    def __init__(self) -> None:
        self.tallies: Counter[str] = Counter(dict.fromkeys(_TALLIES, 0))
        self.sinks: list[Callable[[Evidence], None]] = []
        """Each is called with the evidence for each new finding that comes from comparing values."""
        self.observers: list[Callable[[Call | Gradients], None]] = []
        """Each is shown every entry of the log once it has been compared."""
        self.graph: Graph | None = None
        """The side graph that is being interpreted."""
        self.lazy_text = ""
        """Its lazy IR, which is kept only if there are sinks."""
        self.disputed: dict[int, tuple[Hashable, Array]] = {}
        """The steps of that graph that have a new finding, with the finding's key and eager's value."""
        self.guilty: set[Source | None] = set()
        """The lines that have a finding, so that what follows from it is not reported again."""
        self.diverged: set[int] = set()
        """The side graphs with a result that the device gave otherwise. Later graphs start from the device's."""
        self._agreed: set[tuple[str, Source | None, bool]] = set()
        self._findings: dict[Hashable, Finding] = {}
        self._explained: set[Hashable] = set()
        self._repeats: Counter[Hashable] = Counter()
        self._graphs: dict[int, Graph] = {}
        self._skipped: dict[str, Counter[Site]] = {}
        self._unchecked: dict[Unchecked, None] = {}
        self._compared = 0

    def count(self, site: Site, results: int, agreed: bool) -> None:
        self._compared += results
        self.tallies["gradients_compared"] += results * site.gradient
        if agreed:
            self._agreed.add((site.name, site.source, site.gradient))

    def has(self, rule: str) -> bool:
        return any(finding.rule == rule for finding in self._findings.values())

    def agreed(self, site: Site) -> bool:
        """Whether the call at `site` was compared with eager, and gave the same."""
        return (site.name, site.source, site.gradient) in self._agreed

    def skip(self, site: Site, reason: str, results: int) -> None:
        if results:
            self._skipped.setdefault(reason, Counter())[site._replace(module=None)] += results
            self.tallies["gradients_unchecked"] += results * site.gradient

    def leave(self, what: str, reason: str) -> None:
        self._unchecked[Unchecked(what, reason)] = None

    @contextmanager
    def guard(self, what: str) -> Iterator[None]:
        """A failure of lazyir's own must never become the program's."""
        try:
            yield
        except Exception as error:
            self.failed(what, error)

    def failed(self, what: str, error: Exception) -> None:
        logging.getLogger("lazyir").debug("failed on %s", what, exc_info=error)
        self.leave(what, f"lazyir failed: {type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}")

    def add(self, finding: Finding, key: Hashable = None, graph: Graph | None = None) -> bool:
        """Keep `finding` unless the same was found before. Says whether it is new."""
        key = key or _key(finding)
        self._repeats[key] += 1
        if key in self._findings:
            return False
        self._findings[key] = finding
        if finding.severity == "error":
            self.guilty.add(finding.source)
        if graph and finding.labels:
            self._graphs[graph.position] = replace(graph, inputs={})
        return True

    def prove(self, evidence: Evidence) -> bool:
        if not self.add(evidence.finding, graph=evidence.graph):
            return False
        for sink in self.sinks:
            with self.guard("saving the evidence"):
                sink(evidence)
        return True

    def mismatch(self, mismatch: Mismatch) -> None:
        finding, pin, graph = (
            describe(mismatch),
            mismatch.pin or next(iter(mismatch.call.after.values()), None),
            self.graph,
        )
        if not graph or (mismatch.call.segment != graph.position and not mismatch.gradients):
            self.prove(Evidence(finding, None, None, mismatch.actual, mismatch.expected, mismatch=mismatch))
            return
        node = graph.nodes[pin.step] if pin and pin.step >= 0 else None
        if node:
            finding = replace(
                finding, labels=(Label(node.name, "the traced value", 0, node.text),), graph=graph.position
            )
        pins = [*mismatch.call.before.values()] if mismatch.call.segment == graph.position else []
        pins += mismatch.gradients.incoming.values() if mismatch.gradients else ()
        known = {graph.nodes[p.step].name: p.value for p in pins if p.step >= 0 and p.value is not None}
        evidence = Evidence(finding, graph, node and node.name, mismatch.actual, mismatch.expected, known, mismatch)
        if self.prove(evidence) and pin and node and mismatch.expected is not None:
            self.disputed[pin.step] = _key(finding), mismatch.expected

    def explain(self, site: Site, known: Finding) -> bool:
        """Give the finding about the call at `site` the cause that a static rule saw. Says whether it has one."""
        rules = ("wrong-gradient",) if site.gradient else ("wrong-result", "eager-would-raise")
        for key in ((rule, "error", site.source, site.name) for rule in rules):
            if key in self._findings and key not in self._explained and known.rule != key[0]:
                self._explained.add(key)
                self._findings[key] = with_cause(self._findings[key], known)
        return site.source in self.guilty or (known.rule in _ONCE_A_RUN and self.has(known.rule))

    def retract(self, key: Hashable) -> None:
        """The device agrees with eager, so it is the interpreter that was wrong."""
        if finding := self._findings.pop(key, None):
            reason = "lazyir's interpreter disagrees with both eager PyTorch and the device; please report this"
            self.leave(f"`{finding.details['call']}` at {finding.source}", reason)

    def strides(self, site: Site, twin: torch.Tensor, pin: Pin) -> None:
        """The first result with other strides, and the first with another memory format, are worth a note."""
        if twin.numel() and any(
            n > 1 and a != b for n, a, b in zip(pin.shape, twin.stride(), pin.strides, strict=True)
        ):
            last = twin.dim() in (4, 5) and twin.movedim(1, -1).is_contiguous() and twin._base is None
            if ("strides", last) not in self._findings:
                message = f"{site} gives {'a channels-last tensor' if last else 'other strides'} in eager PyTorch"
                strides = (
                    f"for the shape {pin.shape}, eager's strides are {twin.stride()} and the device's {pin.strides}"
                )
                harmless = "later differences in strides are reported only if they change a value"
                self.add(finding_at(site, "other-strides", "note", message, strides, harmless), ("strides", last))

    def report(self, extra: Iterable[Finding], graphs: Iterable[Graph]) -> Report:
        findings = [self._with_repeats(key, finding) for key, finding in self._findings.items()]
        findings = sorted([*findings, *extra], key=lambda finding: SEVERITIES.index(finding.severity))
        skipped = [Unchecked(_subject(sites), reason) for reason, sites in self._skipped.items()]
        missed = sum(sites.total() for sites in self._skipped.values())
        named = {finding.graph for finding in findings}
        shown = {graph.position: graph for graph in graphs if graph.position in named} | self._graphs
        coverage = Coverage(self._compared, missed, dict(self.tallies))
        return Report(tuple(findings), (*skipped, *self._unchecked), coverage, tuple(shown.values()))

    def _with_repeats(self, key: Hashable, finding: Finding) -> Finding:
        times = self._repeats[key]
        return replace(finding, evidence=(*finding.evidence, f"seen {times:,} times")) if times > 1 else finding


def _key(finding: Finding) -> Hashable:
    if finding.rule in _ONCE_A_RUN:
        return finding.rule
    return finding.rule, finding.severity, finding.source, finding.details.get("call")


def _subject(sites: Counter[Site]) -> str:
    places = listed(dict.fromkeys(f"{site} at {site.source}" if site.source else str(site) for site in sites))
    return f"{sites.total():,} result{'s' * (sites.total() > 1)} of {places}"
