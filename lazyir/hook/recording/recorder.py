"""Turn the program's torch calls into the log."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from lazyir.hook.calls import Call, Device, Family, Gradients, Pin, Slot
from lazyir.hook.functions import Function, describe, leaves, map_leaves
from lazyir.hook.recording.registry import Registry
from lazyir.hook.recording.schedule import Numbers, Schedule
from lazyir.hook.sites import Site

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_SETTINGS = (bool, torch.dtype, torch.memory_format, torch.layout)
_BUILT_IN = (0, 1, -1)
"""Scalars that torch-xla builds into the graph."""
_TAKES_DATA = ("tensor", "as_tensor", "asarray", "new_tensor", "new", "__getitem__", "__setitem__")
"""These make a tensor of a list, so its elements are data and not settings."""
_FLAGGED = ("xla", "cuda", "mps", "meta")
_MOST_RELATIVES = 32


class Survey:
    """The device tensors among a call's arguments, and a summary of the rest. It is made for every call, so is lean."""

    __slots__ = ("data", "foreign", "holds", "kind", "numbers", "on_device", "structure", "tensors")

    def __init__(self, kind: str, args: Sequence[Any], kwargs: dict[str, Any], name: str = "") -> None:
        self.kind, self.holds, self.data = kind, lives_on(kind), name in _TAKES_DATA
        self.tensors: list[torch.Tensor] = []
        self.structure: list[object] = [*kwargs]
        self.numbers: list[complex] = []
        self.on_device = False
        self.foreign = False
        """A tensor subclass takes part, and may mean anything by the call."""
        self._add(args)
        if kwargs:
            self._add(kwargs.values())

    def _add(self, values: Iterable[Any]) -> None:
        for value in values:
            kind = type(value)
            if kind in _PLAIN:
                if self.holds(value):
                    self.tensors.append(value)
                    self.on_device = True
                elif not value.is_nested:
                    self.structure.append((value.shape, value.dtype))
                    if value.is_cpu and not value.dim() and not torch._C._functorch.is_functorch_wrapped_tensor(value):
                        self._add([value.item()])
            elif kind is int or kind is float or kind is complex:
                self.numbers.append(value)
                self.structure.append((kind, value) if value in _BUILT_IN else kind)
            elif isinstance(value, torch.Tensor):
                self.foreign = True
            elif isinstance(value, (tuple, list)):
                self.structure.append(len(value))
                if self.data and kind is list and len(value) > 1 and type(value[0]) in (int, float, bool):
                    self.structure.append(type(value[0]))
                    value = [item for item in value if isinstance(item, torch.Tensor)]
                self._add(value)
            elif kind is slice:
                self._add((value.start, value.stop, value.step))
            elif kind is str or kind is torch.device:
                self.on_device |= names_device(value, self.kind)
                self.structure.append(value)
            elif isinstance(value, np.generic):
                self._add([value.item()])
            elif kind is np.ndarray:
                self.structure.append((value.shape, value.dtype))
            else:
                self.structure.append(value if kind in _SETTINGS else kind)


@cache
def lives_on(kind: str) -> Callable[[torch.Tensor], bool]:
    """A flag such as `is_xla` is several times quicker than `device.type`."""
    return attrgetter(f"is_{kind}") if kind in _FLAGGED else lambda tensor: bool(tensor.device.type == kind)


def names_device(value: Any, kind: str) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == kind


class Recorder:
    """Holds the log, and the pins that are in it."""

    def __init__(self, device: Device, schedule: Schedule) -> None:
        self.device, self.schedule, self._holds = device, schedule, lives_on(device.type)
        self.budget = math.inf
        """Once it has read so many bytes, it reads no more."""
        self.on_trial: list[Pin] = []
        """The results of the calls whose numbers the schedule is trying."""
        self.registry = Registry()
        self.log: list[Call | Gradients] = []
        self.pins: list[Pin] = []
        """Those that hold a node, in the order in which they were made."""
        self.bytes_read = 0
        self.from_start = True
        """No call has gone unrecorded since the log was last taken."""
        self._numbered = 0
        self._answers: dict[tuple[Slot, str], object] = {}

    def asked(self, name: str, tensor: torch.Tensor) -> None:
        """The program asks for the layout of `tensor`. The device's answer goes with the next call."""
        self._answers[self.registry.slot(tensor), name] = getattr(tensor, name)()

    def admit(self, about: Function, survey: Survey) -> bool:
        """Show the call to the schedule, with which earlier result each operand is, and say whether to record it."""
        schedule, structure = self.schedule, [about.name, *survey.structure]
        slots = []
        for tensor in survey.tensors:
            slots.append(slot := self.registry.slot(tensor))
            if slot.stretch != schedule.stretch:
                if slot.made and slot.stretch >= schedule.first_stretch and self.device.is_pending(tensor):
                    schedule.inherit(slot.made)
                else:
                    slot.made = 0
                self._number(slot)
                structure.append((tensor.shape, tensor.dtype, tensor.requires_grad))
            structure.append(slot.number)
        numbers: Numbers = tuple(survey.numbers)
        recorded = schedule.admit((torch.is_grad_enabled(), self.device.autocasts(), *structure), numbers)
        for slot in slots if about.writes else ():
            slot.made = schedule.place
        if not recorded and self._answers:
            self._answers = {}
        if not recorded and self.from_start:
            self.forget()
            self.from_start = False
        return recorded

    def register(self, result: Any) -> list[torch.Tensor]:
        """The device tensors in `result`, which are from now on known to be live."""
        tensors = []
        for tensor in (result,) if type(result) in _PLAIN else leaves(result):
            if type(tensor) in _PLAIN and self._holds(tensor):
                tensors.append(tensor)
                slot = self.registry.slot(tensor)
                slot.made = self.schedule.place
                self._number(slot)
        return tensors

    def cut(self) -> int:
        self._numbered = 0
        return self.schedule.cut()

    def _number(self, slot: Slot) -> None:
        slot.stretch, slot.number = self.schedule.stretch, self._numbered
        self._numbered += 1

    def pin(self, tensor: torch.Tensor, slot: Slot | None = None) -> Pin:
        previous = slot.pin if slot else None
        if self.bytes_read > self.budget and not self.device.is_pending(tensor):
            pin = Pin(tensor)
            pin.lost = "it would exceed the budget; raise --memory"
            self.bytes_read += tensor.numel() * tensor.element_size() * (previous is None)
        else:
            pin = self.device.pin(tensor, previous)
        if pin is not previous:
            if pin.handle is not None:
                self.pins.append(pin)
            elif pin.value is not None:
                self.bytes_read += pin.value.nbytes
            if slot:
                slot.pin = pin
        return pin

    def begin(self, function: Callable[..., Any], about: Function, site: Site, arguments: Any, survey: Survey) -> Call:
        """Everything about a call that must be known before it is made."""
        tensors: dict[Slot, torch.Tensor] = {self.registry.slot(tensor): tensor for tensor in survey.tensors}
        call = Call(function, about, site, map_leaves(arguments, self._stand_in), list(tensors))
        call.written = [self.registry.slot(x) for x in _written(about, *arguments) if self._holds(x)]
        call.default_dtype, call.autocast = torch.get_default_dtype(), self.device.autocasts()
        call.answers, self._answers = self._answers, {}
        for slot, tensor in tensors.items():
            slot.guessed |= not slot.derived and tensor._base is not None
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in survey.tensors):
            views = [slot for slot in call.written if tensors[slot]._base is not None]
            call.bases = {slot: self.registry.slot(tensors[slot]._base) for slot in views}
            tensors |= {base: tensors[view]._base for view, base in call.bases.items()}
        for slot, tensor in (*tensors.items(), *self._relatives(call)):
            call.before[slot] = self.pin(tensor, slot)
        return call

    def finish(self, call: Call, results: Sequence[torch.Tensor]) -> None:
        call.results = [self.registry.slot(tensor) for tensor in results]
        for slot, earlier in call.before.items():
            tensor = slot.tensor()
            if tensor is None:
                continue
            expected = slot in call.written or slot in call.results or slot not in call.operands
            if expected or earlier.value is None or self.device.is_pending(tensor):
                pin = self.pin(tensor, slot)
                if expected or pin is not earlier:
                    call.after[slot] = pin
        for slot, tensor in zip(call.results, results, strict=True):
            if slot not in call.before:
                call.after[slot], slot.derived = self.pin(tensor, slot), True
                if call.operands and (call.about.aliases or _is_view(tensor, call.operands[0].tensor())):
                    slot.origin = call.place(slot)
                    Family.join(call.operands[0], slot)
        if call.about.aliases and call.written:
            for operand in call.operands:
                Family.join(call.written[0], operand)
        if self.schedule.varies:
            self.on_trial += call.after.values()
        self.log.append(call)

    def tie(self, parameters: Sequence[torch.Tensor], site: Site) -> None:
        """Log that in eager PyTorch the first of `parameters` would be all of them."""
        first, *others = slots = [self.registry.slot(parameter) for parameter in parameters]
        call = Call(_tied, describe(_tied), site, ((first, len(others)), {}), [first], results=others)
        call.default_dtype = torch.get_default_dtype()
        for slot, parameter in zip(slots, parameters, strict=True):
            (call.before if slot is first else call.after)[slot] = self.pin(parameter, slot)
            Family.join(first, slot)
        call.about = call.about._replace(repeatable=True)
        self.log.append(call)

    def take(self) -> tuple[list[Call | Gradients], list[Pin]]:
        """Hand over the log and its pins, and start anew."""
        taken = self.log, self.pins
        self.log, self.pins, self.bytes_read, self.from_start, self.on_trial = [], [], 0, True, []
        for slot in self.registry.slots():
            slot.pin = None
        return taken

    def forget(self) -> None:
        """The twins miss some calls, so they start afresh."""
        for slot in self.registry.slots():
            slot.forget()

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if self._holds(value):
                return self.registry.slot(value)
            self.bytes_read += value.numel() * value.element_size()
            return value.detach().clone()
        return value.copy() if isinstance(value, np.ndarray) else value

    def _relatives(self, call: Call) -> Iterable[tuple[Slot, torch.Tensor]]:
        """The live tensors that a write may also change: the oldest, which is usually the base, and the newest."""
        for family in {slot.family: None for slot in call.written if slot.family}:
            members = [*islice(family.members, 1), *list(family.members)[:0:-1][:_MOST_RELATIVES]]
            call.crowded |= len(members) < len(family.members)
            for member in members:
                if member not in call.operands and (tensor := member.tensor()) is not None:
                    yield member, tensor


def _tied(parameter: torch.Tensor, count: int) -> list[torch.Tensor]:
    return [parameter.detach() for _ in range(count)]


def _written(about: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    targets = leaves(kwargs.get("out"))
    if about.writes or kwargs.get("inplace"):
        targets += leaves(next(iter([*args, *(x for x in kwargs.values() if isinstance(x, torch.Tensor))]), None))
    return [target for target in targets if isinstance(target, torch.Tensor)]


def _is_view(result: torch.Tensor, operand: torch.Tensor | None) -> bool:
    if result.is_inference():  # Autograd does not track these.
        return operand is not None and bool(torch._C._is_alias_of(result, operand))
    return (
        result._base is not None and operand is not None and (result._base is operand or result._base is operand._base)
    )
