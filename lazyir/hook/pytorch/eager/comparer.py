"""Compare each entry of the log with eager PyTorch, in order, and pass the outcome to the reporter."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import torch

from lazyir.hook.pytorch.arrays import array_of, fill, numpy_dtype
from lazyir.hook.pytorch.eager import run as eager
from lazyir.hook.pytorch.eager.calls import CallCheck
from lazyir.hook.pytorch.eager.gradients import GradientCheck
from lazyir.hook.pytorch.eager.shadow import Shadows, abandon
from lazyir.hook.pytorch.records import Divergence, Slot, TorchCall, TorchGradients
from lazyir.numerics.elements import close
from lazyir.ops.dtypes import convert
from lazyir.oracle.plan import no_room, over_budget
from lazyir.oracle.records import Incomparable, Logged, Mismatch, Reason, Sharing, Snapshot
from lazyir.oracle.reference import ReferenceGraph
from lazyir.oracle.reporter import Reporter
from lazyir.oracle.rules.calls import CHECKPOINT_REDRAWS, reshaped_host
from lazyir.oracle.rules.memory import other_strides
from lazyir.oracle.rules.wording import first_line

COPIES = 8
"""Comparing a call holds about this many times its largest tensor: both sides, and their operands and gradients."""
_TANGLED = Reason("not-followed", "gradients enter the middle of this call by a path that lazyir cannot follow")
_OTHER_LAYOUT = Reason(
    "unknown-layout",
    "its arguments may come from a `stride()` or `storage_offset()` unlike eager's; compare with a run on the CPU",
)


class EagerComparer:
    """The oracle's `Comparer`. Without a graph, it compares a device whose values were read as they were made."""

    def __init__(self, setting: Callable[[], eager.Setting], reporter: Reporter, budget: int) -> None:
        self._setting, self._reporter, self._budget = setting, reporter, budget
        self.observers: list[Callable[[Logged, ReferenceGraph | None], None]] = []
        """Each is shown every entry once it has been compared."""
        self._time = 0
        self._saw_other_layout = False
        """The program has asked for a stride or an offset, and the device's answer was not eager's."""
        self._strides_noted: set[bool] = set()

    def compare(self, entry: Logged, graph: ReferenceGraph | None) -> None:
        with torch.no_grad():
            if isinstance(entry, TorchGradients):
                self._compare_gradients(entry, graph)
            elif isinstance(entry, TorchCall):
                self._follow(entry)
                self._compare_call(entry, graph) if entry.outputs or entry.raised else self._read(entry, graph)
        for observer in self.observers:
            with self._reporter.guard("saving the evidence"):
                observer(entry, graph)

    def abandon(self, entry: Logged) -> None:
        if isinstance(entry, TorchCall):
            abandon(entry)

    def _follow(self, call: TorchCall) -> None:
        """Note what `call` tells about layouts, before it changes any."""
        self._time += 1
        for (slot, method), answer in call.answers.items():
            if slot.layout:
                self._saw_other_layout |= answer != (slot.layout.strides if method == "stride" else slot.layout.offset)
        for slot in call.written:
            if slot.family and (call.about.name == ".data =" or _is_data(slot)):
                slot.family.edited = self._time
        if call.has_more_aliases and call.written:
            reason = "the tensor has many live views, and only the oldest and the newest are compared"
            self._reporter.leave(f"what {call.site} at {call.site.source} does to other views", "limit-reached", reason)

    def _read(self, call: TorchCall, graph: ReferenceGraph | None) -> None:
        if call.host and call.about.repeatable:
            self._compare_host(call, call.host, graph)
        for slot in call.operands:
            if slot.wrong and call.about.name != "backward":
                self._report_divergence(slot, call, graph)

    def _compare_host(self, call: TorchCall, host: Snapshot, graph: ReferenceGraph | None) -> None:
        """The values are the device's own results, which are compared with the graph's."""
        try:
            values = {snapshot: snapshot.require() for snapshot in call.before.values()}
            tensors = eager.copies(call, call.operands, values, {})
            (expected,) = eager.run(replace(call, random=False), tensors, self._setting().device)
        except Incomparable:
            return
        except Exception as error:
            self._reporter.mismatch(
                Mismatch("raises", call, error=f"{type(error).__name__}: {first_line(error)}"), graph
            )
            return
        if expected.shape != host.shape:
            self._reporter.add(reshaped_host(call.site, host.shape, tuple(expected.shape)))

    def _compare_call(self, call: TorchCall, graph: ReferenceGraph | None) -> None:
        with Shadows(call) as shadows:
            check = CallCheck(call, shadows, graph, self._setting())
            try:
                if not call.about.repeatable:
                    raise Incomparable(*eager.NOT_PLAIN)
                self.require_room(call.snapshots())
                if mismatch := check.compare():
                    self._doubt(mismatch, call, graph)
            except (Incomparable, MemoryError) as failure:
                reason = failure.reason if isinstance(failure, Incomparable) else no_room(failure)
                self._reporter.skip(call.site, reason, call.size)
                return self._give_up(call, reason)
            self._reporter.count(call.site, call.size, agreed=not mismatch)
            for remark in check.remarks:
                self._reporter.mismatch(remark, graph)
            if mismatch:
                return self._report(mismatch, call, graph)
            if call.raised:
                return abandon(call)
            if call.derivative:
                call.derivative.forward = check.forward(self._time)
            if self._saw_other_layout and call.about.takes_layout:
                self._reporter.leave(f"what {call.site} at {call.site.source} would be given in eager", *_OTHER_LAYOUT)
            self._note_strides(call, shadows)
            return _compare_relatives(call, shadows)

    def require_room(self, snapshots: Iterable[Snapshot]) -> None:
        needed = COPIES * max((torch.Size(x.shape).numel() * x.dtype.itemsize for x in snapshots), default=0)
        if needed > self._budget:
            raise Incomparable(*over_budget(needed))

    def _doubt(self, mismatch: Mismatch, call: TorchCall, graph: ReferenceGraph | None) -> None:
        """Raise `Incomparable` if something other than `call` may have caused the difference."""
        if call.executed and graph and (choice := graph.open_choice(call.before.values())):
            raise Incomparable(*choice)
        if mismatch.aspect not in ("answers", "shape", "type"):
            if graph and (choice := graph.open_within(call.span)):
                raise Incomparable(*choice)
            if call.overlaps_unseen or (call.about.sees_storage and any(slot.guessed for slot in call.operands)):
                reason = "it addresses the storage of a view whose base lazyir has not followed"
                raise Incomparable("unknown-layout", reason)
            if self._saw_other_layout and call.about.takes_layout and any(map(_lies_otherwise, call.before.items())):
                raise Incomparable(*_OTHER_LAYOUT)
        self._require_as_declared(call.before.values())

    def _require_as_declared(self, snapshots: Iterable[Snapshot]) -> None:
        """A faulty call can leave a tensor whose node has another shape, or more in it than its type can hold."""
        for snapshot in snapshots if self._reporter.has_error() else ():
            value, dtype = snapshot.require(), snapshot.dtype
            is_rounded = dtype.is_complex or (dtype.is_floating_point and value.dtype.kind != "c")
            fits = is_rounded or np.array_equal(convert(value, numpy_dtype(dtype)), value)
            if value.shape != snapshot.shape or not fits:
                raise Incomparable("after-fault", "an earlier fault left an operand with a wrong shape or type")

    def _report(self, mismatch: Mismatch, call: TorchCall, graph: ReferenceGraph | None) -> None:
        if culprit := next((slot for slot in call.operands if slot.wrong), None):
            self._report_divergence(culprit, call, graph)
        elif not any(slot.family and slot.family.blamed for slot in call.written):
            self._reporter.mismatch(mismatch, graph)
        for slot in call.outputs:
            if slot.family and mismatch.aspect not in ("nan", "precision"):
                slot.family.blamed = True
        self._give_up(call, Reason("after-fault", "its forward call already differs"))

    def _give_up(self, call: TorchCall, reason: Reason) -> None:
        if call.derivative:
            call.derivative.forward = reason
        abandon(call)

    def _report_divergence(self, slot: Slot, reader: TorchCall, graph: ReferenceGraph | None) -> None:
        assert slot.wrong and slot.family
        write, snapshot, expected = slot.wrong
        mismatch = Mismatch("values", write, slot, snapshot, snapshot.value, expected)
        if slot not in write.outputs:
            mismatch = replace(mismatch, aspect="alias", sharing=_sharing(write, slot, reader))
        self._reporter.mismatch(mismatch, graph)
        slot.family.distrust()

    def _note_strides(self, call: TorchCall, shadows: Shadows) -> None:
        """The first result with other strides, and the first with another memory format, are worth a note."""
        for slot in call.results if not call.direct and len(self._strides_noted) < 2 else ():
            shadow, snapshot = shadows[slot], call.after[slot]
            if slot.guessed or shadow.shape != snapshot.shape or not shadow.numel():
                continue
            if any(n > 1 and a != b for n, a, b in zip(snapshot.shape, shadow.stride(), snapshot.strides, strict=True)):
                last = shadow.dim() in (4, 5) and shadow.movedim(1, -1).is_contiguous() and shadow._base is None
                if last not in self._strides_noted:
                    self._strides_noted.add(last)
                    self._reporter.add(
                        other_strides(call.site, snapshot, shadow.stride(), last, "trace"), ("strides", last)
                    )

    def _compare_gradients(self, gradients: TorchGradients, graph: ReferenceGraph | None) -> None:
        derivative = gradients.derivative
        try:
            mismatches = self._gradient_mismatches(gradients, graph) if gradients.outgoing else []
        except (Incomparable, MemoryError) as failure:
            reason = failure.reason if isinstance(failure, Incomparable) else no_room(failure)
            self._reporter.skip(gradients.site, reason, gradients.size)
        else:
            self._reporter.count(gradients.site, gradients.size, agreed=all(x.aspect == "slight" for x in mismatches))
            for mismatch in mismatches:
                self._reporter.mismatch(mismatch, graph)
        derivative.passes -= 1
        if not derivative.passes:
            derivative.forward = Reason("no-values", "an earlier step has already used up its forward values")

    def _gradient_mismatches(self, gradients: TorchGradients, graph: ReferenceGraph | None) -> list[Mismatch]:
        forward = gradients.doubt or gradients.derivative.forward
        if not gradients.incoming:
            raise Incomparable(*_TANGLED)
        if isinstance(forward, Reason):
            raise Incomparable(*forward)
        self.require_room(gradients.snapshots())
        check = GradientCheck(gradients, forward, graph, self._setting())
        mismatch = check.compare()
        if mismatch:
            self._require_as_declared([*gradients.incoming.values(), *forward.call.before.values()])
        if mismatch and forward.call.segment in self._reporter.diverged:
            raise Incomparable("after-fault", "the device's results of its forward pass already differ")
        if mismatch and self._reporter.has(CHECKPOINT_REDRAWS.name):
            raise Incomparable("after-fault", "a checkpoint has recomputed forward values with other random numbers")
        if mismatch and gradients.derivative.tangled:
            raise Incomparable(*_TANGLED)
        return [*check.remarks, mismatch] if mismatch else check.remarks


def _compare_relatives(call: TorchCall, shadows: Shadows) -> None:
    """After a write, check that each tensor which may share its memory changed as it does in eager PyTorch."""
    relatives = [slot for slot in call.after if slot not in call.outputs and slot.family and slot.family.faithful]
    written = [slot for slot in call.written if slot.family and slot.family.faithful]
    for slot in written if relatives else ():
        if (devices := call.after[slot].require()).shape == shadows[slot].shape:
            fill(shadows[slot], devices)  # So that rounding is no difference.
    for slot in relatives if written else ():
        snapshot, expected = call.after[slot], array_of(shadows[slot])
        if (value := snapshot.value) is None or slot.layout is None:
            continue
        if expected.shape == value.shape and close(convert(value, expected.dtype), expected, 0):
            slot.wrong = None
        elif not slot.wrong:
            slot.wrong, slot.layout.memory.kept = Divergence(call, snapshot, expected.copy()), True


def _sharing(write: TorchCall, slot: Slot, reader: TorchCall) -> Sharing:
    split = next((member.split for member in (*write.written, slot) if member.split), None)
    views: dict[Slot, None] = {}
    for member in write.before:
        chain = []
        while member.origin and member not in views:
            chain.append(member)
            member = member.origin.parent
        views |= dict.fromkeys(reversed(chain))
    names = sorted(member.name for member in (slot.family.members if slot.family else ()) if member.name)
    return Sharing(reader.site, split, [view.origin.site for view in views if view.origin], names)


def _is_data(slot: Slot) -> bool:
    """Whether the tensor is some `x.data`, or a view of one."""
    while slot.origin and slot.origin.site.name != ".data":
        slot = slot.origin.parent
    return slot.origin is not None


def _lies_otherwise(pair: tuple[Slot, Snapshot]) -> bool:
    layout = pair[0].layout
    return layout is not None and (layout.strides != pair[1].strides or layout.offset > 0)
