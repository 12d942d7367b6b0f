"""A reshape that stands where a permute between channels first and channels last was needed."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from lazyir.ops.program import Program, ResolvedOp, Step
from lazyir.ops.strides import Strided
from lazyir.verify.grouping import by_line, likewise
from lazyir.verify.provenance.windows import READ, WRITE
from lazyir.verify.provenance.wiring import ELEMENTWISE, RESHAPES, strided_window, view_of
from lazyir.verify.rule import Results, rule

Dims = tuple[int, ...]

_RESHAPES = (*RESHAPES, "aten::resize", "reshape")
_SPACE = {3: "HW", 4: "HW", 5: "DHW"}
_IMAGE_OPS = ("convolution", "pool", "upsample", "reduce-window")
_HLO_LAYERS = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "clamp", "tanh", "logistic", "convert")
_KEEP_ORDER = {*ELEMENTWISE, "aten::native_batch_norm", *_HLO_LAYERS}
"""What usually stands between a convolution and the next reshape."""
_LONGEST_CHAIN = 8


class Mixup(NamedTuple):
    source: Step
    message: str
    remedy: str


def _check(program: Program) -> Results:
    alike: dict[tuple[str, str], list[Step]] = {}
    sources: dict[int, Step] = {}
    for step in (step for resolved in _suspects(program) for step in program.by_resolved_op[resolved]):
        if mixup := _by_strides(program, step) or _by_sizes(program, step):
            sources[step.number] = mixup.source
            alike.setdefault((mixup.message, mixup.remedy), []).append(step)
    for (message, remedy), steps in alike.items():
        for group in by_line(steps):
            labels = (group[0], "no element moves here"), (sources[group[0].number], "the data is laid out here")
            yield RULE.finding(program, message, *labels, evidence=likewise(group), remedy=remedy)


def _suspects(program: Program) -> Iterator[ResolvedOp]:
    """The resolved ops whose sizes allow a mixup, so that the nodes of all others need no look."""
    reshapes = [resolved for resolved in program.by_resolved_op if _is_reshape(resolved)]
    before = {resolved.inputs[resolved.name == WRITE].dims for resolved in reshapes}
    after = {form for dims in before for form in _channels_last_forms(dims, certainly_image=True)}
    for resolved in reshapes:
        new = resolved.outputs[0].dims
        if new in after or not before.isdisjoint(_channels_last_forms(new, certainly_image=True)):
            yield resolved
    for resolved in program.by_resolved_op:
        window = strided_window(resolved)
        if window and window.rank in (4, 5) and not window.is_contiguous:
            yield resolved


def _by_strides(program: Program, step: Step) -> Mixup | None:
    """Channels-last strides on data whose dimensions are not channels last, and the reverse."""
    window, whole = strided_window(step.resolved), step.resolved.inputs[0]
    if not window or window.sizes != whole.dims or whole.rank not in (4, 5) or window.is_contiguous:
        return None
    first, last = _names(whole.rank)
    to_last, to_first = _orders(whole.rank)
    for order, held, taken in ((to_last, first, last), (to_first, last, first)):
        is_permute = tuple(whole.dims[dim] for dim in order) == whole.dims
        if window.addresses_like(Strided.dense(whole.dims, order)) and not is_permute:
            verb = "written" if step.resolved.name == WRITE else "read"
            message = f"{whole.brief()} is stored as {held}, but {verb} with the strides of {taken}"
            remedy = "drop the strides: an XLA tensor is row-major, whatever `memory_format` was asked for"
            return Mixup(program.steps[step.args[0].step], message, remedy)
    return None


def _by_sizes(program: Program, step: Step) -> Mixup | None:
    if not _is_reshape(step.resolved):
        return None
    new, users = step.node.shape.dims, [program.steps[number] for number in program.users[step.number]]
    if users and step.node.root is None and all(_is_reshape(user.resolved) for user in users):
        return None  # Only the end of a chain of reshapes has any effect.
    earlier = list(_reshaped(program, step))
    if any(_squeezed(dims) == _squeezed(new) for _, dims in earlier):
        return None
    for source, old in earlier:
        directions = (old, new, True, _makes_image(program, source)), (new, old, False, any(map(_is_image_op, users)))
        for image, other, forward, certainly_image in directions:
            if other in _channels_last_forms(image, certainly_image):
                names, order = _names(len(image)), _orders(len(image))[not forward]
                held, taken = names if forward else names[::-1]
                message = f"a reshape from {list(old)} to {list(new)} reads {held} data as {taken}"
                return Mixup(source, message, f"if the dimensions are meant to change places, use `permute{order}`")
    return None


def _squeezed(dims: Dims) -> Dims:
    return tuple(size for size in dims if size != 1)


def _is_image_op(step: Step) -> bool:
    return any(word in step.resolved.name for word in _IMAGE_OPS)


def _makes_image(program: Program, step: Step) -> bool:
    """Whether `step` is a convolution or pool, or a norm or an activation after one."""
    for _ in range(_LONGEST_CHAIN):
        if step.resolved.name not in _KEEP_ORDER or step.resolved.problem:
            break
        dims = step.resolved.outputs[0].dims
        whole = [ref for ref in step.args if program.shape_of(ref).dims == dims]
        step = program.steps[whole[0].step] if whole else step
    return _is_image_op(step)


def _is_reshape(resolved: ResolvedOp) -> bool:
    if resolved.problem or resolved.name not in (*_RESHAPES, READ, WRITE) or resolved.op is None:
        return False
    if resolved.name in _RESHAPES:
        return resolved.inputs[0].size == resolved.outputs[0].size
    window = strided_window(resolved)
    return window is not None and window.is_contiguous and view_of(resolved).size == resolved.inputs[0].size


def _reshaped(program: Program, step: Step) -> Iterator[tuple[Step, Dims]]:
    """The values of which `step` is a reshape, nearest first."""
    for _ in range(_LONGEST_CHAIN):
        ref = step.args[step.resolved.name == WRITE]
        step = program.steps[ref.step]
        yield step, program.shape_of(ref).dims
        if not _is_reshape(step.resolved):
            return


def _channels_last_forms(image: Dims, certainly_image: bool) -> list[Dims]:
    """The sizes that a channels-first tensor has after the permute, unless that moves nothing.

    Those with merged dimensions, or without a batch, are too common to suspect unless a convolution or pool is next.
    """
    if len(image) not in _SPACE or (len(image) == 3 and not certainly_image):
        return []
    batch, (channels, *space) = image[: len(image) > 3], image[len(image) > 3 :]
    pixels = math.prod(space)
    if channels < 2 or pixels < 2 or 0 in batch:
        return []
    merged = [(*batch, pixels, channels), (math.prod(batch) * pixels, channels)]
    return [(*batch, *space, channels), *(merged if certainly_image and batch and pixels != channels else [])]


def _names(rank: int) -> tuple[str, str]:
    batch = "N" * (rank > 3)
    return f"{batch}C{_SPACE[rank]}", f"{batch}{_SPACE[rank]}C"


def _orders(rank: int) -> tuple[Dims, Dims]:
    """The permutations to channels last and to channels first."""
    batch, channel = (0,) * (rank > 3), int(rank > 3)
    return (*batch, *range(channel + 1, rank), channel), (*batch, rank - 1, *range(channel, rank - 1))


RULE = rule(
    "reinterpreted-layout",
    "warning",
    """
    A reshape reads channels-first data as channels-last, or the reverse, where a permute was needed.

    `x.view(N, H, W, C)` on an NCHW tensor has the right shape but scrambles channels with pixels. So does `as_strided`
    with channels-last strides, since an XLA tensor is row-major whatever its memory format. The rule follows chains of
    reshapes, in lazy IR and HLO. If a convolution or pool makes or reads the image, it also knows `[N, H*W, C]`,
    `[N*H*W, C]` and images without a batch. The reshape can be deliberate, so this is a warning. If C, H and W are
    equal, it leaves no trace.

    Use `permute(0, 2, 3, 1)` to reach NHWC and `permute(0, 3, 1, 2)` to return.
    """,
    bad="""
    IR {
      %0 = f32[2,3,8,8]{3,2,1,0} xla::device_data()
      %1 = f32[2,8,8,3]{3,2,1,0} aten::view(%0), output_size=(2, 8, 8, 3), ROOT=0
    }
    """,
    good="""
    IR {
      %0 = f32[2,3,8,8]{3,2,1,0} xla::device_data()
      %1 = f32[2,8,8,3]{2,1,3,0} aten::permute(%0), dims=(0, 2, 3, 1), ROOT=0
    }
    """,
    each_graph=_check,
)
