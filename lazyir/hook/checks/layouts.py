"""Calls that address storage directly, and when their twins cannot speak for eager PyTorch."""

from lazyir.hook.calls import Call, Pin, Slot
from lazyir.hook.checks.eager import Incomparable

MISINFORMED = (
    "its numbers may come from a `stride()` or `storage_offset()` that is not eager's; compare with a run on the CPU"
)
_SEES_STORAGE = ("as_strided", "set_", "resize")
_TAKES_LAYOUT = ("as_strided", "as_strided_", "as_strided_copy", "as_strided_scatter", "set_")


def sees_storage(call: Call) -> bool:
    return any(name in call.about.name for name in _SEES_STORAGE)


class Layouts:
    def __init__(self) -> None:
        self._misinformed = False
        """The program has asked for a layout, and was told another than eager's."""

    def follow(self, call: Call) -> None:
        """Before the twins repeat `call`."""
        for (slot, method), answer in call.answers.items():
            self._misinformed |= slot.twin is not None and getattr(slot.twin, method)() != answer

    def misled(self, call: Call) -> bool:
        """Whether in eager PyTorch the program might have given `call` other numbers."""
        return self._misinformed and call.about.name in _TAKES_LAYOUT

    def doubt(self, call: Call) -> None:
        """Raise if a difference in `call` need be no fault."""
        if sees_storage(call) and any(slot.guessed for slot in call.operands):
            raise Incomparable("it addresses the storage of a view that was made outside the checked calls")
        if self.misled(call) and any(_lies_otherwise(slot, pin) for slot, pin in call.before.items()):
            raise Incomparable(MISINFORMED)


def _lies_otherwise(slot: Slot, pin: Pin) -> bool:
    return slot.twin is not None and (slot.twin.stride() != pin.strides or slot.twin.storage_offset() > 0)
