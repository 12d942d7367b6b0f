"""The distinct graphs of a run: which were compiled, which ran another's executable, and the static rules."""

import re
import zlib
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from lazyir.findings import Finding
from lazyir.hook.calls import Execution, Pin
from lazyir.hook.checks.ledger import Ledger
from lazyir.hook.sites import Sites
from lazyir.hook.xla import Xla
from lazyir.ir import Graph, Record
from lazyir.parser import parse
from lazyir.verify.check import check
from lazyir.verify.rules import recompile

_METADATA = re.compile(r", metadata=\{.*")
_MOST_KNOWN = 4096
_MOST_TEXTS = 64
"""How many graphs are kept for explaining a recompile. A program that compiles more has shown the cause by then."""
_MOST_REPEATS = 256


@dataclass(eq=False)
class Known:
    """One distinct graph. Unlike torch-xla's hash, what tells it from others is its whole HLO."""

    key: Hashable
    packed: bytes
    lazy: Graph | None
    size: int
    """The bytes of its text and its inputs."""
    rechecks: int = 0
    """How many more executions are to be checked, since it runs another graph's executable."""
    compilation: str | None = None
    """Names its latest compilation, if it has had one."""
    examined: bool = False

    def hlo(self) -> Graph:
        return parse(zlib.decompress(self.packed).decode())[0]


class History:
    def __init__(self, xla: Xla, sites: Sites, ledger: Ledger) -> None:
        self._xla, self._sites, self._ledger = xla, sites, ledger
        self._known: dict[int, Known] = {}
        self._compiled: dict[Hashable, Known] = {}
        self._by_chain: dict[int, Known] = {}
        self._texts = self._repeats = 0
        self.timeline: list[Graph] = []
        self.positions = 0
        """Numbers every graph that a finding may refer to."""

    def position(self) -> int:
        self.positions += 1
        return self.positions - 1

    def identify(self, execution: Execution) -> tuple[Known, bool]:
        """The graph of `execution`, whose roots must still hold their nodes, and whether it is new."""
        handles = [pin.handle for pin in execution.roots]
        text = self._xla.hlo_text(handles)
        fingerprint = hash((_bare(text), key := self._xla.cache_key(handles), execution.ends_step))
        if fingerprint in self._known:
            return self._known[fingerprint], False
        if len(self._known) >= _MOST_KNOWN:
            for table in (self._known, self._compiled, self._by_chain):
                table.clear()
        self._texts += 1
        lazy = self.located(parse(self._xla.lazy_text(handles))[0]) if self._texts <= _MOST_TEXTS else None
        packed, size = zlib.compress(text.encode(), 1), len(text) + self._xla.input_size(handles)
        known = self._known[fingerprint] = Known((key, execution.ends_step), packed, lazy, size)
        return known, True

    def fingerprint(self, pins: Iterable[Pin]) -> Hashable:
        """Tells graphs apart as `identify` does. The hash stands in for the constants that the text leaves out."""
        handles = [pin.handle for pin in pins if pin.handle is not None and pin.pending]
        return hash((_bare(self._xla.hlo_text(handles)), self._xla.cache_key(handles))) if handles else None

    def located(self, graph: Graph) -> Graph:
        """`graph` with the user's line on each node, where torch-xla gives the innermost frame."""
        sites = (self._sites.of(node) for node in graph.nodes)
        nodes = (
            node._replace(source=site and site.source, line=0) for node, site in zip(graph.nodes, sites, strict=True)
        )
        return replace(graph, nodes=tuple(nodes))

    def ran(self, execution: Execution, known: Known) -> Known | None:
        """Note an execution. Returns the graph whose executable it must have used, if that is another one."""
        if len(self._by_chain) >= _MOST_KNOWN:
            self._by_chain.clear()
        self._by_chain[execution.chain] = known
        if execution.compiled:
            known.compilation = f"{self.positions:x}"
            self._compiled[known.key] = known
        if known.compilation:
            self._append(known, Record(known.compilation, frames=execution.frames), execution.compiled)
            return None
        return self._compiled.get(known.key)

    def ran_again(self, chain: int) -> None:
        """Note a cached execution that was only watched."""
        known = self._by_chain.get(chain)
        if known and known.lazy and known.lazy.record:
            self._append(known, known.lazy.record, compiled=False)

    def _append(self, known: Known, record: Record, compiled: bool) -> None:
        position = self.position()
        self._repeats += not compiled
        if known.lazy and (self._repeats <= _MOST_REPEATS or compiled) and len(self.timeline) < 2 * _MOST_REPEATS:
            known.lazy = replace(known.lazy, position=position, record=record)
            self.timeline.append(known.lazy)

    def examine(self, known: Known) -> None:
        """Apply the static rules, once the calls have been compared. What the comparison settled is not repeated."""
        if known.examined or not known.lazy:
            return
        known.examined = True
        graph = replace(known.lazy, record=None, position=self.position())
        report, nodes = check([graph]), {node.name: node for node in graph.nodes}
        for finding in report.findings:
            sites = [site for name in finding.nodes if name in nodes and (site := self._sites.of(nodes[name]))]
            if finding.severity == "note" or any(self._ledger.explain(site, finding) for site in sites):
                continue
            if all(map(self._ledger.agreed, sites)) and sites:
                harmless = "it did no harm here: the call gave what eager PyTorch gives"
                finding = replace(finding, severity="note", evidence=(*finding.evidence, harmless))
            elif self._ledger.guilty or not sites:
                continue
            self._ledger.add(replace(finding, module=sites[0].module), graph=graph)

    def recompiles(self) -> Iterator[Finding]:
        yield from recompile.findings(self.timeline)
        if self._texts > _MOST_TEXTS:
            reason = f"only the first {_MOST_TEXTS} distinct graphs are kept; choose later ones with --steps"
            self._ledger.leave("recompiles and static rules", reason)


def _bare(text: str) -> str:
    return _METADATA.sub("", text)
