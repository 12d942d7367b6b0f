"""Keep the nodes that share a cause in one finding, and its wording short."""

from collections.abc import Iterable, Sequence

from lazyir.ir import Source
from lazyir.ops.program import Step

_MOST_LISTED = 5


def by_line(steps: Iterable[Step]) -> list[list[Step]]:
    """The steps that each line of the traced program made. One line has one fault, however often it runs."""
    groups: dict[Source | None, list[Step]] = {}
    for step in steps:
        groups.setdefault(step.node.source, []).append(step)
    return list(groups.values())


def likewise(steps: Sequence[Step]) -> list[str]:
    """Evidence that names all of `steps` but the first."""
    return [f"likewise at {listed([step.node.name for step in steps[1:]])}"] if len(steps) > 1 else []


def listed(names: Iterable[str]) -> str:
    """The first few distinct names, and how many are left."""
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _MOST_LISTED
    return ", ".join(distinct[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
