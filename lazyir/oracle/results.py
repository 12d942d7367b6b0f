"""Compare what the device returned with the interpreted graph.

Rounding errors grow over a whole step, so a difference counts only if it passes four tests. It is not small. It remains
when the result is computed from the device's other results. Other ways of rounding do not change the value as much. And
it does not come from a comparison that rounding has flipped (a *tipped* one).

In bfloat16 those tests excuse errors of tens of percent. So a result that they excuse, and that is still far more
off than is usual for its graph, is called *unusual*. Its ops are then compared one by one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from lazyir.interp.loop import Listener
from lazyir.numerics.elements import SINGLE, close, epsilon_of, has_nan, least_slack, slack
from lazyir.numerics.results import Dispute, is_near, is_unusually_far
from lazyir.numerics.sensitivity import Variant, drift
from lazyir.ops.dtypes import Array, convert
from lazyir.oracle.records import Execution, Incomparable, Reason
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.store import Source, loaded

_Allowance = Callable[[Dispute, Array, Array, Array, float], None]
_NOT_RERUN = Reason(
    "rounding-or-fault", "some differ from the graph's, and there was no room to compute them again; raise --memory"
)


class Result(NamedTuple):
    """One result on both sides."""

    step: int
    device: Source
    interpreted: Source

    def arrays(self) -> tuple[Array, Array]:
        device = loaded(self.device)
        return device, convert(loaded(self.interpreted), device.dtype)


class Comparison:
    """The results of one execution. Each is compared as soon as the interpreter has computed it, and then freed."""

    def __init__(self, execution: Execution, strict: bool) -> None:
        """With `strict`, rounding may grow only as far as other runs of the graph show.

        That is for an executable which is known to be another graph's, and for results that nothing else checks.
        """
        self.execution, self.strict = execution, strict
        self.device: dict[int, Source] = {}
        """What the device gave, by step, for the results that were compared."""
        self.doubtful: list[int] = []
        self.unequal: Result | None = None
        """If `strict`, the earliest that is off by more than its last bits."""
        self.nans: list[int] = []
        self.lost: set[Reason] = set()

    def take(self, graph: ReferenceGraph, step: int, interpreted: Source | Reason, device: Source | Reason) -> None:
        if isinstance(interpreted, Reason) or isinstance(device, Reason):
            self.lost |= {side for side in (interpreted, device) if isinstance(side, Reason)}
            return
        if step in self.device:
            return
        try:
            ours, graphs = Result(step, device, interpreted).arrays()
        except Incomparable as failure:
            return self.lost.add(failure.reason)
        if ours.shape != graphs.shape:
            return
        self.device[step] = device
        if not is_near(ours, graphs, _relative(graph.plan.narrowest[step], self.strict)):
            self.doubtful.append(step)
        if self.strict and not self.unequal and not close(ours, graphs, least_slack(epsilon_of(ours))):
            self.unequal = Result(step, ours, graphs)
        if has_nan(ours):
            self.nans.append(step)


class Verdict(NamedTuple):
    wrong: Result | None = None
    """The earliest result that nothing explains."""
    tipped: bool = False
    """Some results differ, but a comparison that rounding has flipped would explain that."""
    unjudged: Mapping[int, Reason] = {}
    """The results that may or may not be right."""
    unusual: Result | None = None
    """If none is wrong, the earliest that is unusual."""


def judge_results(
    graph: ReferenceGraph,
    device: Mapping[int, Source],
    doubtful: Iterable[int],
    strict: bool = False,
    listeners: Sequence[Listener] = (),
    tips_far: bool = False,
    single_calls: bool = False,
) -> Verdict:
    """Judge the steps `doubtful`, each computed from the inputs and from the `device`'s values of the other steps.

    A tipped comparison excuses only a small part of a result, or with `tips_far` any part. With `single_calls`, the
    device's value of each operand is known. A result is then wrong if it is unusual beside every way of rounding.
    """
    open_results = graph.open_results(device)
    unjudged = {step: open_results.get(step, _NOT_RERUN) for step in doubtful}
    epsilons = graph.rounding.narrowest(stop=device)
    results: dict[int, Result] = {}
    disputes: dict[int, Dispute] = {}
    unusual: dict[int, Result] = {}

    def begin(step: int, value: Array) -> None:
        del unjudged[step]
        ours, graphs = Result(step, device[step], value).arrays()
        if not is_near(ours, graphs, relative := _relative(epsilons[step], strict)):
            results[step], disputes[step] = Result(step, device[step], graph.plan.store.hold(graphs)), Dispute(relative)
            if epsilons[step] > SINGLE and epsilon_of(ours):
                unusual[step] = results[step]

    def drop_if_usual(step: int, other: Array) -> None:
        if not is_unusually_far(*unusual[step].arrays(), other, slack(epsilons[step])):
            del unusual[step]

    def allow(how: _Allowance, variant: Variant, step: int, other: Array) -> None:
        if variant.precision == "float64" and step in unusual:
            drop_if_usual(step, other)
        ours, graphs = results[step].arrays()
        how(disputes[step], ours, graphs, other if epsilon_of(ours) else convert(other, ours.dtype), variant.margin)
        if disputes[step].is_settled:
            del results[step], disputes[step]

    def rerun(variants: Iterable[Variant], how: _Allowance, steps: set[int]) -> None:
        for variant in variants:
            if wanted := steps & results.keys():
                graph.run(wanted, device, partial(allow, how, variant), variant, listeners)

    graph.run(unjudged.keys() - open_results.keys(), device, begin, listeners=listeners)
    variants = partial(graph.rounding.variants, graph.program.device.product_epsilon > 0)
    rerun(variants(), Dispute.allow_rounding, set(results))
    tippable = (step for step in results if step in graph.rounding.tipped)
    small = {step for step in tippable if tips_far or disputes[step].is_small(*results[step].arrays())}
    rerun(graph.rounding.tippings(), Dispute.allow_tipping, small)
    is_tipped = not small <= results.keys()
    if results:
        return Verdict(results[min(results)], is_tipped, unjudged)
    for variant in variants() if single_calls else graph.rounding.narrow_sums():
        if unusual:
            graph.run(set(unusual), device, drop_if_usual, variant, listeners)
    earliest = unusual[min(unusual)] if unusual else None
    return Verdict(earliest, is_tipped, unjudged) if single_calls else Verdict(None, is_tipped, unjudged, earliest)


def agree(actual: Array, expected: Array) -> bool:
    """Whether two values are the same but for the rounding of one call."""
    alike = actual.shape == expected.shape and actual.dtype == expected.dtype
    return alike and close(actual, expected, 2 * least_slack(epsilon_of(expected)))


def _relative(epsilon: float, strict: bool) -> float:
    return slack(epsilon) if strict else drift(epsilon)
