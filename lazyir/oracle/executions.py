"""Give the verdict on each execution of a checked step: right, stale, suspect, NaN, or not seen."""

from collections.abc import Sequence

from lazyir.interp.loop import Listener
from lazyir.oracle.backend import Compiler, Module
from lazyir.oracle.history import KnownGraph
from lazyir.oracle.locate import Locator, Suspect
from lazyir.oracle.nans import NanMonitor
from lazyir.oracle.records import Evidence, Execution, Site
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.reporter import Reporter
from lazyir.oracle.results import Comparison, Result, Verdict, judge_results
from lazyir.oracle.rules import device as rules
from lazyir.oracle.scopes import Scopes
from lazyir.oracle.stale import first_difference, settings_differ
from lazyir.oracle.store import loaded

_MOST_SUSPECTS = 2
_MOST_RECHECKS = 100


class ExecutionChecker:
    def __init__(self, backend: Compiler, scopes: Scopes, reporter: Reporter, nans: NanMonitor, budget: int) -> None:
        self._scopes, self._reporter, self._nans = scopes, reporter, nans
        self._locator = Locator(backend, scopes, reporter, budget)
        self._suspects: list[Suspect] = []
        self._unusual_sites: set[Site] = set()
        """The lines that have had an unusual result. Only the first of each is compiled afresh."""

    def check(
        self,
        comparison: Comparison,
        graph: ReferenceGraph,
        module: Module | None,
        known: KnownGraph,
        stale: KnownGraph | None,
        listeners: Sequence[Listener],
    ) -> None:
        """`stale` is the graph whose executable was run, if that is not the execution's own graph `known`."""
        reporter, execution = self._reporter, comparison.execution
        what = results_of(execution.site)
        wrong, tipped, unjudged, unusual = Verdict()
        if comparison.doubtful:
            wrong, tipped, unjudged, unusual = judge_results(
                graph, comparison.device, comparison.doubtful, comparison.strict, listeners
            )
        compared = comparison.device.keys() - unjudged.keys()
        reporter.tallies["executions_checked"] += bool(compared)
        reporter.tallies["device_results_compared"] += len(compared)
        for lost in sorted({*comparison.lost, *unjudged.values()}):
            reporter.leave(what, *lost)
        if not (comparison.device or comparison.lost):
            not_seen(reporter, execution.site)
        unequal = comparison.unequal
        if stale and not wrong and unequal and unequal.step not in graph.open_results():
            wrong = unequal if settings_differ(stale, known) else None
        if stale:
            self._recheck(known, what, settled=bool(wrong) or not compared)
        if wrong:
            reporter.diverged.add(graph.segment)
            if self._locator.retract_refuted(graph, comparison.device):
                return
        if stale and (wrong or not compared):
            self._report_stale(execution, graph, wrong, stale, known)
        elif wrong and module:
            self._suspect(Suspect(execution.site, module, graph, _kept(graph, wrong), not known.compilation))
        elif unusual and module and execution.site not in self._unusual_sites:
            self._unusual_sites.add(execution.site)
            self._suspect(Suspect(execution.site, module, graph, _kept(graph, unusual), may_be_rounding=True))
        elif tipped:
            reason = "they differ from the graph's only where rounding may have flipped a comparison, as in a ReLU"
            reporter.leave(what, "tipped-comparison", reason)
        if comparison.nans:
            self._nans.trace(execution.site, graph, comparison.nans, listeners, explained=bool(wrong))

    def conclude(self, program_ended: bool) -> None:
        """Locate the faults behind the wrong results. That compiles, so it waits until the program cannot notice."""
        while self._suspects:
            with self._reporter.guard("compiling a suspect graph afresh"):
                self._locator.locate(self._suspects.pop(0), program_ended)

    def abandon(self, why: str) -> None:
        """Report the suspects that are left, without locating them."""
        while self._suspects:
            with self._reporter.guard("reporting a wrong result"):
                self._locator.report_unlocated(self._suspects.pop(0), why)

    def _report_stale(
        self, execution: Execution, graph: ReferenceGraph, wrong: Result | None, stale: KnownGraph, known: KnownGraph
    ) -> None:
        if not (wrong or settings_differ(stale, known)):
            reason = "it ran the executable of another graph, and its result was not seen; read it with .cpu()"
            return self._reporter.leave(f"the graph run at {execution.site.source}", "results-not-seen", reason)
        confused = stale.hlo(), known.hlo()
        site, lines = first_difference(*confused, self._scopes, execution.site)
        if wrong:
            values, roots = wrong.arrays(), [root.step for root in execution.roots]
            evidence = Evidence(rules.stale(site, lines, values), None, None, *values, confused=confused, roots=roots)
            self._reporter.prove(evidence, graph, wrong.step, "this result")
        else:
            unseen = f"its result went into {execution.site} without being kept, so it may be right for these operands"
            self._reporter.add(rules.stale(site, [*lines, unseen]))
        return None

    def _recheck(self, known: KnownGraph, what: str, settled: bool) -> None:
        """Keep checking a graph that runs another's executable, which may be right for some inputs, as for `celu`."""
        known.rechecks = 0 if settled else known.rechecks - 1 if known.rechecks else _MOST_RECHECKS
        if not (settled or known.rechecks):
            reason = f"it runs another graph's executable, which agreed with it {_MOST_RECHECKS} times; use --every 1"
            self._reporter.leave(f"{what}, in later steps", "limit-reached", reason)

    def _suspect(self, suspect: Suspect) -> None:
        """Keep `suspect` until it can be located. A wrong result takes the place of one that is only unusual."""
        self._suspects = sorted([*self._suspects, suspect], key=lambda kept: kept.may_be_rounding)
        if len(self._suspects) > _MOST_SUSPECTS:
            why = f"only the first {_MOST_SUSPECTS} wrong results are located"
            self._locator.report_unlocated(self._suspects.pop(), why)


def results_of(site: Site) -> str:
    return f"the device's results of the graph run at {site.source}"


def not_seen(reporter: Reporter, site: Site) -> None:
    """The call at `site` ran a graph whose results Python was not given."""
    reason = f"they went into {site} without being kept; to have them compared, sync before that call"
    reason = "lazyir knows of no tensor that holds them" if "sync" in site.name else reason
    reporter.leave(results_of(site), "results-not-seen", reason)


def _kept(graph: ReferenceGraph, result: Result) -> Result:
    """`result`, no longer depending on a buffer that the program may donate."""
    return result._replace(device=graph.plan.store.hold(loaded(result.device)))
