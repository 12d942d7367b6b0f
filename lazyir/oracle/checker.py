"""Check what was recorded: lower it while the snapshots hold their nodes, and compare once the device has answered."""

from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

from lazyir.interp.loop import Listener
from lazyir.ir import Graph
from lazyir.ir.bulk import no_cycle_collection
from lazyir.ops.program import Step
from lazyir.oracle.accuracy import measure_accuracy
from lazyir.oracle.backend import Backend, Comparer, Module
from lazyir.oracle.executions import ExecutionChecker
from lazyir.oracle.history import History, KnownGraph
from lazyir.oracle.locate import CancellingNorms
from lazyir.oracle.nans import LARGEST_KEPT, MOST_KEPT, NanMonitor
from lazyir.oracle.plan import Plan, kept
from lazyir.oracle.records import Execution, Logged, Reason, Recording, Snapshot
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.reporter import Reporter
from lazyir.oracle.results import Comparison
from lazyir.oracle.rules.calls import unlowerable
from lazyir.oracle.rules.wording import first_line
from lazyir.oracle.schedule import Schedule
from lazyir.oracle.scopes import Scopes
from lazyir.oracle.store import Source, Store
from lazyir.oracle.waste import RedoneWork

_MOST_PLANS = 4
_UNFINISHED = Reason("unfinished", "checking its step did not finish")


@dataclass(frozen=True)
class Lowered:
    """A reference graph as it was taken from the device, before a sync could donate its inputs."""

    module: Module | None
    plan: Plan
    inputs: Sequence[Source | Reason] = ()
    lazy_text: str = ""


@dataclass(frozen=True)
class Batch:
    """What was recorded since the last one. Checking it empties `log`, to free values as it goes."""

    log: deque[Logged]
    executions: Sequence[tuple[Execution, KnownGraph]] = ()
    due: bool = False
    new_graph: bool = False
    lowered: Lowered | None = None
    """Set if the batch is to be checked, or is small enough to be kept in case a NaN turns up."""
    refusal: Reason | None = None
    """Why it could not be lowered."""

    def answered(self, before: Execution, after: Execution | None) -> "Batch":
        """This batch with the execution `before` replaced by `after`, which has the device's results, or dropped for
        None.
        """
        pairs = ((after if execution is before else execution, known) for execution, known in self.executions)
        return replace(self, executions=[(execution, known) for execution, known in pairs if execution])


class StepChecker:
    def __init__(
        self,
        backend: Backend,
        comparer: Comparer,
        schedule: Schedule,
        scopes: Scopes,
        reporter: Reporter,
        store: Store,
        budget: int,
        progress: Callable[[str], AbstractContextManager[Listener]] = lambda _: nullcontext(Listener()),
        accuracy: bool = False,
    ) -> None:
        """`budget` is the most bytes that one op may take. `progress` gives a listener for all runs of one check."""
        self._backend, self._comparer, self._schedule, self._scopes = backend, comparer, schedule, scopes
        self._reporter, self._store, self._budget, self._progress = reporter, store, budget, progress
        self._accuracy = accuracy
        self.history = History(backend, scopes, reporter)
        self.redone = RedoneWork(scopes)
        self.nans = NanMonitor(schedule, scopes, reporter)
        self.executions = ExecutionChecker(backend, scopes, reporter, self.nans, budget)
        self.interrupted = False
        """Set from another thread, to make `check` give up."""
        self.sync_raised = False
        """The latest sync raised, which can leave tensors without values."""
        self.keeps_graphs = True
        """The latest graph is small, so that a step may be checked after its calls were only watched."""
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._kept = 0

    def lower(self, recording: Recording, executions: Sequence[Execution]) -> Batch:
        """Lower what was recorded to a reference graph, and drop the node of each snapshot.

        This must precede a sync.
        """
        self.interrupted = False
        batch, nodes = Batch(deque(recording.log)), [x.node for x in recording.snapshots]
        try:
            if nodes:
                self._backend.wait()
            module = self._backend.lower(nodes) if nodes and self._schedule.due else None
            batch = self._identified(batch, executions, recording.snapshots, module)
            varied = self._schedule.try_numbers(self.history.fingerprint(recording.on_trial))
            batch = replace(batch, due=self._is_due(batch, varied))
            is_kept = not batch.due and bool(executions) and all(self._keeps(known) for _, known in batch.executions)
            self._kept += is_kept
            return replace(batch, lowered=self._lowered(recording.snapshots, module)) if batch.due or is_kept else batch
        except Exception as error:
            if site := self._scopes.within(first_line(error)):
                self._reporter.add(unlowerable(site, str(error)))
            elif self.sync_raised or "xla::device_data" in first_line(error):
                return replace(batch, refusal=Reason("after-fault", "the device has lost the values of a tensor"))
            else:
                self._reporter.failed("lowering a step", error)
            return replace(batch, refusal=Reason("not-lowered", "its graph could not be lowered"))
        finally:
            for snapshot in recording.snapshots:
                snapshot.node = snapshot.key = None

    def _identified(
        self, batch: Batch, executions: Sequence[Execution], snapshots: Sequence[Snapshot], module: Module | None
    ) -> Batch:
        """`batch` with the `KnownGraph` of each execution.

        A `module` saves lowering the same executions in each step.
        """
        places = {snapshot: place for place, snapshot in enumerate(snapshots)} if module else {}
        pairs, new_graph = [], False
        for execution in executions:
            alias = (module.key, *map(places.get, execution.roots)) if module else None
            known, is_new = self.history.identify(execution, alias)
            pairs.append((execution, known))
            new_graph |= is_new
        return replace(batch, executions=pairs, new_graph=new_graph)

    def _is_due(self, batch: Batch, varied: bool) -> bool:
        """Whether to check `batch`.

        If calls had new numbers (`varied`) and no sync has come yet, what they traced may still be pending, and become
        a new graph only later.
        """
        deferred = varied and not any(execution.ends_step for execution, _ in batch.executions)
        stale = any(known.rechecks for _, known in batch.executions)
        return batch.new_graph or self._schedule.due or deferred or stale or self._sees_nan(batch)

    def _sees_nan(self, batch: Batch) -> bool:
        return any(self.nans.sees(execution.site, execution.returned) for execution, _ in batch.executions)

    def _keeps(self, known: KnownGraph) -> bool:
        return known.size <= min(LARGEST_KEPT, self._budget) and self._kept < MOST_KEPT and self.nans.is_first

    def _lowered(self, snapshots: Sequence[Snapshot], module: Module | None) -> Lowered:
        nodes = [snapshot.node for snapshot in snapshots]
        if not nodes:
            return Lowered(None, Plan(Graph((), "hlo"), self._store, self._budget))
        module = module or self._backend.lower(nodes)
        if module.key not in self._plans:
            graph = replace(module.graph(), device=self._backend.device(), release=self._backend.release())
            self._plans[module.key] = Plan(graph, self._store, self._budget, self._backend.replicas())
            if len(self._plans) > _MOST_PLANS:
                self._plans.popitem(last=False)
        self._plans.move_to_end(module.key)
        plan, readers = self._plans[module.key], self._backend.inputs(nodes)
        inputs = [
            plan.obstacles.get(plan.program.inputs[n].number) or kept(read, self._store)
            for n, read in enumerate(readers)
        ]
        for snapshot, step in zip(snapshots, plan.outputs, strict=True):
            snapshot.step = step
        return Lowered(module, plan, inputs, self._backend.lazy_text(nodes) if self._reporter.sinks else "")

    @no_cycle_collection()
    def check(self, batch: Batch, ends_step: bool) -> bool:
        """Compare the batch if it is due, apply the static rules to its graphs, and say whether it was compared."""
        stale = [self.history.ran(execution, known) for execution, known in batch.executions]
        lowered, compared, size = batch.lowered, self._reporter.compared, sum(entry.size for entry in batch.log)
        due = batch.due or (lowered is not None and self._sees_nan(batch))
        finished = False
        if due and lowered:
            self._schedule.spend(len(batch.log), lowered.plan.size)
            label = f"lazyir: checking step {self._schedule.step:,}"
            with self._reporter.guard("interpreting a step"), suppress(InterruptedError), self._progress(label) as bar:
                self._compare(batch, lowered, stale, [bar])
                finished = True
        if not finished:
            self._pass_over(batch, batch.refusal or (_UNFINISHED if due else None))
        for execution, known in batch.executions:
            with self._reporter.guard("the static rules"):
                self.history.examine(known, execution.number)
            self.redone.ran(execution, known)
            self.keeps_graphs = self._keeps(known)
            if known.rechecks or self.keeps_graphs:
                self._schedule.want(execution.chain)
        failed = bool(batch.refusal or due) and size > 0 and (not finished or self._reporter.compared == compared)
        self._schedule.settled(batch.new_graph, ends_step, failed)
        self._store.tidy()
        return finished

    def _compare(
        self, batch: Batch, lowered: Lowered, stale: Sequence[KnownGraph | None], listeners: Sequence[Listener]
    ) -> None:
        reporter, executions = self._reporter, [execution for execution, _ in batch.executions]
        segment, seen, step = reporter.next_segment(), reporter.tallies["executions_seen"], self._schedule.step
        graph = ReferenceGraph(lowered.plan, lowered.inputs, segment, executions, seen, step, lowered.lazy_text)
        if executions and not lowered.plan.has_scopes and not self._schedule.unchecked:
            reason = "this torch-xla reads XLA_HLO_DEBUG only once; set it to 1 before the program starts"
            reporter.leave("the lines that make a NaN or a wrong device result", "not-located", reason)
        comparisons = [Comparison(run, other is not None) for run, other in zip(executions, stale, strict=True)]
        returned: dict[int, list[tuple[Comparison, Source | Reason]]] = {}
        for comparison in comparisons:
            for root, device in zip(comparison.execution.roots, comparison.execution.returned, strict=False):
                if device is not None:
                    returned.setdefault(root.step, []).append((comparison, device))

        def visit(entry: Logged) -> None:
            try:
                self._comparer.compare(entry, graph)
            except Exception as error:
                reporter.failed("comparing a call", error)
                self._skip(entry, Reason("internal-error", "lazyir failed while comparing it"))

        checker = self

        class Results(Listener):
            def after(self, step: Step, operands: Sequence[Any], results: Sequence[Any]) -> None:
                if checker.interrupted:
                    raise InterruptedError
                for comparison, device in returned.pop(step.number, ()):
                    comparison.take(graph, step.number, results[0], device)

        listeners = [Results(), *listeners]
        graph.stream(batch.log, visit, [*listeners, CancellingNorms(graph, self._scopes, reporter)])
        for comparison, (_, known), other in zip(comparisons, batch.executions, stale, strict=True):
            self.executions.check(comparison, graph, lowered.module, known, other, listeners)
        if self._accuracy:
            measure_accuracy(graph, executions, self._scopes, reporter, listeners)

    def _pass_over(self, batch: Batch, reason: Reason | None) -> None:
        for _, known in batch.executions:
            known.rechecks = 0
        if reason:
            for entry in batch.log:
                self._skip(entry, reason)
            if batch.executions:
                self._reporter.leave("the device's results", *reason)
        elif batch.executions or any(entry.size for entry in batch.log):
            self._schedule.miss()

    def _skip(self, entry: Logged, reason: Reason) -> None:
        self._reporter.skip(entry.site, reason, entry.size)
        self._comparer.abandon(entry)
