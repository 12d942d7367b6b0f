"""Recognise the two known ways in which a norm's variance on XLA differs from eager's. Each is only a warning."""

import numpy as np

from lazyir.hook.calls import Call, Slot
from lazyir.hook.checks.eager import value_of
from lazyir.hook.checks.side import SideGraph
from lazyir.hook.checks.tolerance import close, epsilon_of, slack
from lazyir.ops.dtypes import Array, widen

_CANCELS = 100
"""From this ratio of the squared mean to the variance on, the error exceeds what counts as rounding."""


def is_biased_variance(call: Call, slot: Slot, actual: Array, expected: Array) -> bool:
    """Whether a norm's running statistic is exactly what the biased estimate of the variance would make it."""
    if not call.about.name.endswith(("batch_norm", "instance_norm")) or slot in call.results:
        return False
    args, kwargs = call.arguments
    momentum = kwargs.get("momentum", next((arg for arg in args if isinstance(arg, float)), 0.1))
    shape = call.before[call.operands[0]].shape
    count = np.prod(shape[2:]) * (1 if "instance" in call.about.name else shape[0])
    kept = widen(value_of(call.before[slot])) * (1 - momentum)
    return close(actual, kept + (widen(expected) - kept) * (count - 1) / count, 4 * slack(epsilon_of(actual)))


def variance_cancels(side: SideGraph, step: int, values: dict[int, Array]) -> bool:
    """Whether the call that ends at `step` normalises an operand whose variance is lost in its squared mean."""
    known = {number: value for number, value in values.items() if number < step}
    inside, _ = side.reach([step], lambda number: number not in known)
    for norm in (part for part in inside if part.reading.name == "batch-norm-training"):
        if computed := side.compute([norm.number], known, "float64"):
            _, mean, variance = computed[0]
            if np.any(mean**2 > _CANCELS * (variance + float(norm.node.attrs["epsilon"]))):
                return True
    return False
