"""The log of a watched program: its torch calls, and the values that they saw. Nothing here is particular to XLA."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import torch

from lazyir.hook.functions import Function
from lazyir.hook.sites import Site
from lazyir.ir import Source
from lazyir.ops.dtypes import Array


class Pin:
    """What a device tensor held at one moment: values that were read, or a node of the pending graph."""

    __slots__ = ("dtype", "handle", "key", "lost", "pending", "shape", "step", "strides", "value")

    def __init__(self, tensor: torch.Tensor | None = None) -> None:
        self.shape: tuple[int, ...] = () if tensor is None else tuple(map(int, tensor.shape))
        self.strides: tuple[int, ...] = () if tensor is None else tensor.stride()
        self.dtype: torch.dtype = None if tensor is None else tensor.dtype
        self.handle: torch.Tensor | None = None
        """Keeps the node alive. It must be dropped before the next sync, which would compute it as a result."""
        self.key: Hashable = None
        """Equal for two handles of one node, where the device can tell."""
        self.pending = False
        """The node computes something, rather than standing for data on the device."""
        self.step = -1
        """The node's place in the graph of all pins, while that graph is being interpreted."""
        self.value: Array | None = None
        self.lost = ""
        """Why there is no value."""


class Runs(NamedTuple):
    """How many graphs a device has executed."""

    cached: int
    compiled: int


class Device(Protocol):
    """What recording needs from the device under test."""

    type: str

    def pin(self, tensor: torch.Tensor, previous: Pin | None = None) -> Pin:
        """What `tensor` holds now, found without changing what the program runs; `previous` if that still holds."""

    def is_pending(self, tensor: torch.Tensor) -> bool:
        """Whether the value of `tensor` has yet to be computed."""

    def seed(self) -> Hashable:
        """Changes with each random draw."""

    def runs(self) -> Runs: ...

    def autocasts(self) -> bool: ...

    def scope(self, name: str) -> AbstractContextManager[None]:
        """Marks the nodes that are traced inside."""

    def fallbacks(self) -> list[str]:
        """The ops that ran on the CPU, for lack of a device kernel, since this was last called."""


class Trace(Protocol):
    """What comparing needs from the graph behind the pins."""

    segment: int
    """Tells this graph from earlier ones."""

    def epsilon(self, *spans: range) -> float:
        """The spacing of the narrowest float type that these steps use."""

    def precisely(self, pins: Sequence[Pin], spans: Sequence[range], known: Iterable[Pin]) -> list[Array] | None:
        """`pins` from `known`, with the steps of `spans` in double precision; None if that cannot be had."""

    def drifts(self, pins: Iterable[Pin]) -> bool:
        """Whether the device may round differently on the way to these values."""


class Slot:
    """One tensor of the program. It outlives the tensor for as long as a logged call names it."""

    __slots__ = (
        *("__weakref__", "derived", "family", "guessed", "holds", "number", "origin"),
        *("pin", "reference", "split", "stretch", "twin", "wrong"),
    )

    def __init__(self, reference: Callable[[], torch.Tensor | None]) -> None:
        self.reference = reference
        self.stretch = self.number = -1
        self.pin: Pin | None = None
        self.forget()

    def forget(self) -> None:
        """Calls went by that the twin did not repeat."""
        self.family: Family | None = None
        self.origin: Origin | None = None
        self.derived = False
        """A logged call made the tensor, so its twin must come from that call to be a faithful one."""
        self.twin: torch.Tensor | None = None
        """The CPU tensor with the strides and the aliases that eager PyTorch would give."""
        self.guessed = False
        """The twin's strides and storage are not known to be eager's."""
        self.holds: Array | None = None
        """The array that was last copied into the twin."""
        self.wrong: Divergence | None = None
        self.split: Site | None = None
        """The call that gave this tensor memory of its own in eager but not on the device, or the other way round."""

    def tensor(self) -> torch.Tensor | None:
        tensor = self.reference()
        if tensor is not None:
            tensor._fix_weakref()  # Only C++ may own it, as is usual for a gradient.
        return tensor


class Family:
    """Tensors that may share memory, on the device or in eager PyTorch."""

    def __init__(self) -> None:
        self.members: weakref.WeakKeyDictionary[Slot, None] = weakref.WeakKeyDictionary()
        self.faithful = True
        """The twins share memory exactly as eager's tensors would."""
        self.blamed = False
        """One of them has a finding, from which later wrong writes to any of them follow."""
        self.edited = 0
        """When one of them was last written through `.data`, which autograd does not notice."""

    @staticmethod
    def join(first: Slot, second: Slot) -> None:
        small, large = sorted((Family._of(first), Family._of(second)), key=lambda family: len(family.members))
        if small is not large:
            large.faithful &= small.faithful
            large.blamed |= small.blamed
            large.edited = max(large.edited, small.edited)
            for member in small.members:
                member.family, large.members[member] = large, None

    @staticmethod
    def _of(slot: Slot) -> Family:
        if slot.family is None:
            slot.family = Family()
            slot.family.members[slot] = None
        return slot.family


@dataclass(eq=False)
class Call:
    """One outermost torch call that involved the device."""

    function: Callable[..., Any]
    about: Function
    site: Site
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    """Positional and named, with a `Slot` for each device tensor and a copy of each CPU tensor."""
    operands: Sequence[Slot]
    written: Sequence[Slot] = ()
    """The operands that the function is meant to change."""
    results: Sequence[Slot] = ()
    before: dict[Slot, Pin] = field(default_factory=dict)
    """The operands, and the other live members of the families of `written`."""
    after: dict[Slot, Pin] = field(default_factory=dict)
    """The results, and whatever of `before` may have changed."""
    crowded: bool = False
    """Those families have more members than `before` has room for."""
    answers: dict[tuple[Slot, str], object] = field(default_factory=dict)
    """What the device has told the program about layouts since the last call, by tensor and method."""
    host: Pin | None = None
    """The form of the CPU tensor that it wrote device values to."""
    default_dtype: torch.dtype = None
    autocast: bool = False
    random: bool = False
    executed: bool = False
    """It made the device run a graph, so its results come from the device's values and not from the pins."""
    direct: bool = False
    """Its pins hold the device's own values, with no graph between."""
    raised: str = ""
    derivative: Derivative | None = None
    bases: dict[Slot, Slot] = field(default_factory=dict)
    """The base of each written view that has a gradient. Autograd records such a write as one to the base."""
    draws: Sequence[Pin] = ()
    """The device's random draws, in order."""
    span: range = range(0)
    """The steps that the call added to the graph of all pins."""
    segment: int = -1
    """Which such graph that is."""

    def pins(self) -> Iterator[Pin]:
        yield from self.before.values()
        yield from self.after.values()

    @property
    def outputs(self) -> list[Slot]:
        return list(dict.fromkeys([*self.results, *self.written]))

    def place(self, result: Slot) -> Origin:
        return Origin(self.function, self.site, self.arguments, self.operands, self.results.index(result))


class Origin(NamedTuple):
    """The call that made a tensor a possible alias of its operands, without the values."""

    function: Callable[..., Any]
    site: Site
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    operands: Sequence[Slot]
    result: int


class Divergence(NamedTuple):
    """A write left another tensor with other values than eager gives it. That matters once the tensor is read."""

    write: Call
    pin: Pin
    expected: Array


class Forward(NamedTuple):
    """A call that agreed with eager, with all that it takes to differentiate it."""

    call: Call
    windows: dict[Slot, tuple[tuple[int, ...], tuple[int, ...], int]]
    """For each of `call.bases`, its sizes, strides and offset within the contiguous base."""
    time: int
    """On the clock of `Family.edited`."""
    pure: bool
    """It changed no operand on either side, so repeating it needs no copies."""
    drifts: bool
    """The device may have rounded its operands otherwise."""


@dataclass(eq=False)
class Derivative:
    """What is kept of a call until its backward pass."""

    site: Site
    forward: Forward | None = None
    doubt: str = "its forward call was not compared"
    """Why `forward` is absent."""
    tangled: bool = False
    """Gradients also reach its nodes from inside, so that a difference from eager proves nothing."""
    passes: int = 0
    """Backward passes that are logged but not yet compared."""
    latest: Callable[[], Gradients | None] = lambda: None

    def begin(self) -> Gradients:
        gradients = Gradients(self)
        self.latest = weakref.ref(gradients)
        self.passes += 1
        return gradients


@dataclass(eq=False)
class Gradients:
    """One backward pass through one call."""

    derivative: Derivative
    incoming: dict[int, Pin] = field(default_factory=dict)
    """By position in the call's `outputs`."""
    outgoing: list[tuple[int, Pin]] = field(default_factory=list)
    """With the position of the operand. Those of one operand add up."""
    nodes: set[int] = field(default_factory=set)
    doubt: str = ""
    executed: bool = False
    """As for a call."""
    span: range = range(0)

    def pins(self) -> Iterator[Pin]:
        yield from self.incoming.values()
        yield from (pin for _, pin in self.outgoing)


@dataclass(eq=False)
class Execution:
    """One graph that the device ran."""

    site: Site
    frames: tuple[Source, ...]
    step: int
    roots: list[Pin]
    """The results that Python can reach."""
    returned: list[Array | None] = field(default_factory=list)
    """What the device gave for each root, if that was seen."""
    compiled: bool = False
    ends_step: bool = False
    chain: int = 0
    """What identifies the calls that led to it."""
