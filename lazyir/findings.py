"""What lazyir has to say about a graph or a program, as data."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from lazyir.escape import printable
from lazyir.ir import Graph, Source

Severity = Literal["error", "warning", "note"]
"""`error`: data is certainly lost or wrong, or eager would raise. `warning`: a hazard that a correct program could
also trace, or a lowering that is wrong only for some values. `note`: a fact worth knowing."""

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

Stage = Literal["trace", "cache", "compiler"]


@dataclass(frozen=True)
class Label:
    """A remark on one line of a dump."""

    node: str
    remark: str
    line: int = 0
    text: str = ""
    """The dump's own line."""


@dataclass(frozen=True)
class Finding:
    """One fault, hazard or fact."""

    rule: str
    severity: Severity
    message: str
    labels: tuple[Label, ...] = ()
    """The guilty node first."""
    evidence: tuple[str, ...] = ()
    remedy: str = ""
    file: str | None = None
    graph: int | None = None
    """The `position` of the graph that the labels refer to."""
    source: Source | None = None
    module: str | None = None
    """The path of the `torch.nn.Module` that was running."""
    stage: Stage | None = None
    path: tuple[str, ...] = ()
    """The nodes through which the affected data flows, in graph order."""
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The evidence in a form for programs: JSON values, under keys that the rule documents."""

    @property
    def nodes(self) -> list[str]:
        """The names of the nodes involved, the guilty one first."""
        return list(dict.fromkeys(label.node for label in self.labels))

    def __str__(self) -> str:
        place = self.source or (self.file and self.labels and f"{self.file}:{self.labels[0].line}")
        return f"{self.severity}[{self.rule}]: {self.message}" + (f" ({place})" if place else "")


@dataclass(frozen=True)
class Unchecked:
    """Something that could not be decided. `reason` says why, and what would decide it."""

    what: str
    reason: str
    file: str | None = None
    graph: int | None = None
    nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Coverage:
    """How much of a watched program was checked."""

    compared: int = 0
    """Results of checked steps that were compared with eager."""
    unchecked: int = 0
    """Results of checked steps that were not."""
    counts: Mapping[str, int] = field(default_factory=dict, hash=False)
    """Further tallies by name, such as executions seen and gradients compared."""


@dataclass(frozen=True)
class Report:
    """Findings, cause first, and what was left undecided."""

    findings: tuple[Finding, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    coverage: Coverage | None = None
    graphs: tuple[Graph, ...] = field(default=(), repr=False, compare=False)
    """The graphs that were examined, for drawing."""

    @property
    def ok(self) -> bool:
        """Whether no error was found."""
        return all(finding.severity != "error" for finding in self.findings)

    def __str__(self) -> str:
        """A line for each finding, and for each thing that was not checked."""
        lines = [*map(str, self.findings)] or ["No finding."]
        lines += (f"not checked: {entry.what}: {entry.reason}" for entry in self.unchecked)
        if self.coverage:
            lines.append(f"{self.coverage.compared:,} results compared with eager, {self.coverage.unchecked:,} not")
        return "\n".join(map(printable, lines))

    def filtered(self, select: Collection[str] = (), ignore: Collection[str] = ()) -> Report:
        """Only the findings of the rules `select`, if any are given, and none of the rules `ignore`."""
        findings = (f for f in self.findings if f.rule not in ignore and (not select or f.rule in select))
        unchecked = (entry for entry in self.unchecked if entry.what not in ignore)
        return replace(self, findings=tuple(findings), unchecked=tuple(unchecked))

    def graph_of(self, finding: Finding) -> Graph | None:
        """The graph that the labels of `finding` refer to."""
        return next((g for g in self.graphs if (g.file, g.position) == (finding.file, finding.graph)), None)
