from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import is_sound


def _filled(program: Program, step: Step) -> bool:
    return is_sound(step, "aten::expand") and program.steps[step.args[0].step].resolved.name == "prim::Constant"


def _from_meta_kernel(program: Program, step: Step) -> Verdict:
    source = step.node.source
    if source is None or source.file != "_meta_registrations.py" or not _filled(program, step):
        return None
    message = f"the result of {source.function.removeprefix('meta_')} is a constant that does not depend on its input"
    return Wrong(message, "the empty tensor of a kernel that computes only shapes")


def _inverse_info(program: Program, step: Step) -> Verdict:
    position = step.node.root
    info = next((root for root in program.roots if position is not None and root.node.root == position + 1), None)
    if info is None or not _filled(program, info) or not info.node.shape.matches(step.node.shape.typed("s32")):
        return None
    message = "the `info` of linalg.inv_ex is a constant in the shape of the matrix, so it reports no singular one"
    also = ((info, "always 0"),)
    return Wrong(message, "inverted here", also, "note", "test the inverse with torch.isfinite")


def _example(location: str) -> str:
    return graph(
        f"%0 = f32[] prim::Constant(), location={location}, xla_shape=f32[], value=0",
        f"%1 = f32[1,1,2,2] aten::expand(%0), location={location}, xla_shape=f32[1,1,2,2], size=(1, 1, 2, 2)",
    )


RULE = lowering(
    "placeholder-result",
    "warning",
    """An op returned a placeholder of zeros instead of computing its result.

    Up to 2.3, `pixel_shuffle` runs PyTorch's shape-only kernel on the device tensor and returns its empty result. Only
    the node's location shows this, so record the dump with `XLA_IR_DEBUG=1`. The `info` of `linalg.inv_ex` is a
    placeholder too, which is a note.
    """,
    tests={"aten::expand": _from_meta_kernel, "aten::inverse": _inverse_info},
    effect="shape",
    workaround="write the op with view and permute, or upgrade torch-xla",
    bad=_example("meta_pixel_shuffle@_meta_registrations.py:5421"),
    good=_example("<module>@train.py:3"),
)
