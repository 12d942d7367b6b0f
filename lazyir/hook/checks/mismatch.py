"""A disagreement as it was found, before it is put into words, and the evidence that goes with a finding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from lazyir.findings import Finding
from lazyir.hook.calls import Call, Gradients, Origin, Pin, Slot
from lazyir.hook.sites import Site
from lazyir.ir import Graph
from lazyir.ops.dtypes import Array


@dataclass(frozen=True)
class Mismatch:
    """The traced graph and eager PyTorch disagree on one call."""

    aspect: Literal["values", "precision", "kink", "variance", "shape", "sizes", "type", "alias", "raises", "answers"]
    """`kink`: another subgradient. `variance`: a running variance is the biased one. `sizes`: a write left `.shape`
    behind, though the values have the right one. `alias`: the call is a write, and `slot` is another tensor. `raises`
    and `answers`: only eager does so."""
    call: Call
    slot: Slot | None = None
    """The tensor that differs; for a gradient, the operand whose gradient does."""
    pin: Pin | None = None
    actual: Array | None = None
    expected: Array | None = None
    error: str = ""
    gradients: Gradients | None = None
    reader: Call | None = None
    """The call that made a wrong alias matter."""

    @property
    def site(self) -> Site:
        return self.gradients.derivative.site if self.gradients else self.call.site

    def views(self) -> list[tuple[Slot, Origin]]:
        """The calls that made the views among the tensors involved, in an order in which they can be repeated."""
        ordered: dict[Slot, Origin] = {}
        for slot in self.call.before:
            chain = []
            while slot.origin and slot not in ordered:
                chain.append((slot, slot.origin))
                slot = slot.origin.operands[0]
            ordered.update(reversed(chain))
        return list(ordered.items())


@dataclass(frozen=True)
class Evidence:
    """What shows a finding. It holds a whole step's inputs, so take what is needed and let it go."""

    finding: Finding
    graph: Graph | None
    """The HLO of every recorded value of the step, with its inputs and constants; None if it was an earlier step."""
    node: str | None = None
    """The instruction whose value is in dispute, if that value was computed in `graph`."""
    actual: Array | None = None
    """The graph's value for a `trace` finding, and the device's for any other."""
    expected: Array | None = None
    """Eager's value for a `trace` finding, and the graph's for any other."""
    known: Mapping[str, Array] = field(default_factory=dict)
    """The values of the instructions that the guilty call starts from."""
    mismatch: Mismatch | None = None
    """For a `trace` finding: the call with its operands' values in `before`, and its `views()`."""
    confused: tuple[Graph, Graph] | None = None
    """For a `cache` finding: the HLO that was compiled, and the HLO that ran its executable."""
    roots: Sequence[int] = ()
    """For a `cache` finding: the step in `graph` of each result of the `confused` graphs."""
