"""Notice the first NaN of a run where that is nearly free, and in a checked step name the call that made it."""

import cmath
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from lazyir.findings import Finding
from lazyir.interp.loop import Listener
from lazyir.interp.nonfinite import NonFinite, Origin
from lazyir.numerics import elements
from lazyir.ops.program import Ref, Step
from lazyir.oracle.records import Evidence, Incomparable, Reason, Site
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.reporter import Moment, Reporter
from lazyir.oracle.rules.device import nan_made, nan_seen
from lazyir.oracle.schedule import Schedule
from lazyir.oracle.scopes import Scopes
from lazyir.oracle.store import Deferred, Held, loaded
from lazyir.verify.rules import nan

_SWEEP_EVERY = 16
"""Reading results waits for the device, which the program may not do in every step."""
_MOST_TRACED = 3
_PRINTED = re.compile(r"\bnan\b", re.IGNORECASE)


def has_nan(value: Any) -> bool:
    """`value` is what a read gave: a number, an array, their text, or a list of them."""
    if isinstance(value, float | complex):
        return cmath.isnan(value)
    if isinstance(value, np.ndarray | Held | Deferred):
        with suppress(Incomparable):
            return elements.has_nan(loaded(value))
    if isinstance(value, str):
        return bool(_PRINTED.search(value))
    return isinstance(value, list | tuple) and not isinstance(value, Reason) and any(map(has_nan, value))


class NanMonitor:
    def __init__(self, schedule: Schedule, scopes: Scopes, reporter: Reporter) -> None:
        self._schedule, self._scopes, self._reporter = schedule, scopes, reporter
        self._clean: dict[Site, int] = {}
        """The last step in which each site gave no NaN."""
        self._traced = False
        """The origin of some NaN is known."""
        self.sighting: tuple[Finding, Moment] | None = None
        """What is said if no checked step shows where the NaN was made."""

    @property
    def is_first(self) -> bool:
        """No NaN has been seen yet."""
        return not (self.sighting or self._traced)

    @property
    def sweeps(self) -> bool:
        """Whether to look at the small results of this sync. A NaN in a model soon reaches its loss and biases."""
        return self._schedule.step % _SWEEP_EVERY == 0 and self.is_first

    def sees(self, site: Site, value: Any) -> bool:
        """Whether `value` has the first NaN, after calls that were not checked."""
        if not (self._schedule.unchecked and self.is_first):
            return False
        if not has_nan(value):
            self._clean[site] = self._schedule.step
            return False
        self._sight(site)
        return True

    def trace(self, site: Site, graph: ReferenceGraph, steps: Sequence[int], listeners: Sequence[Listener]) -> None:
        """Name the calls that made the NaN in the results `steps` of the graph that was run at `site`.

        An infinity alone is often meant, and so is no finding.
        """
        results = set(steps)
        following = graph.rounding.downstream(lambda step: any(ref.step in results for ref in step.args))
        earliest = sorted(results - following)[:_MOST_TRACED]
        tracer, refs = _Tracer(graph.program), [Ref(step) for step in earliest]
        graph.run(earliest, {}, lambda *_: None, listeners=[tracer, *listeners])
        for origin in tracer.origins(refs)[:1]:
            self._report(site, graph, origin, nan.finding(graph.program, tracer, origin, refs))

    def conclude(self) -> None:
        """Report a NaN that was seen, unless a checked step has shown where it was made."""
        if self.sighting and not self._traced:
            self._traced = self._reporter.add(self.sighting[0], at=self.sighting[1])

    def _report(self, run_at: Site, graph: ReferenceGraph, origin: Origin, made: Finding) -> None:
        step = origin.step
        inherited = step.resolved.name == "parameter"
        if inherited and self.sighting:  # It is older than this step, which could only say that it was given one.
            return self.conclude()
        if inherited and self._traced:
            return None
        first_use = (graph.graph.nodes[n] for n in graph.program.users[step.number][:1] if inherited)
        site = self._scopes.of(next(first_use, step.node))
        if not site and self._schedule.unchecked:  # It was traced while calls were only watched.
            return self._sight(run_at) if self.is_first else None
        self._traced = True
        if inherited or not (site and self._reporter.has_error(site)):
            evidence = Evidence(nan_made(site or run_at, made, inherited), None)
            self._reporter.prove(evidence, graph, step.number, made.labels[0].remark)
        return None

    def _sight(self, site: Site) -> None:
        """A loss is often read after its step's sync, and the NaN of a gradient reaches only the next loss."""
        step = self._schedule.step
        since = max(0, self._clean.get(site, step - _SWEEP_EVERY) - 1)
        self.sighting = nan_seen(site, step, since), self._reporter.now()


class _Tracer(NonFinite):
    """It follows values that the store holds."""

    def after(self, step: Step, operands: Sequence[Any], results: Sequence[Any]) -> None:
        super().after(step, [loaded(x) for x in operands], [loaded(x) for x in results])
