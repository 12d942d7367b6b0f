"""Find the nodes whose printed element type may not be that of their tensor."""

from lazyir.ops.dtypes import is_complex, is_float, is_integer
from lazyir.ops.program import Program, Reading

_NORMS = ("aten::native_batch_norm", "aten::native_batch_norm_backward")
_CASTS = ("xla::cast", "convert")


def doubtful_types(program: Program) -> set[int]:
    """The steps to which torch-xla may give another type than PyTorch, and all that follow from them before a cast."""
    is_old = program.graph.dialect == "lazy" and program.graph.era != "2.2+"
    readings = [r for r in program.by_reading if r.name not in _CASTS and r.outputs]
    origins = [r for r in readings if _widens(r) or (is_old and _may_stand_for_floats(r))]
    doubtful = {step.number for reading in origins for step in program.by_reading[reading]}
    for step in program.steps[min(doubtful, default=len(program.steps)) :]:
        if step.reading.name not in _CASTS and any(ref.step in doubtful for ref in step.args):
            doubtful.add(step.number)
    return doubtful


def _widens(reading: Reading) -> bool:
    """In PyTorch neither a scalar nor the parameters of a norm widen a tensor of its own category."""
    result = reading.outputs[0].dtype
    category = is_float if is_float(result) else is_integer
    deciding = reading.inputs[:1] if reading.name in _NORMS else reading.inputs
    types = {shape.dtype for shape in deciding if shape.rank and category(shape.dtype)}
    is_promoted = reading.name in _NORMS or any(shape.dtype == result for shape in reading.inputs)
    return category(result) and is_promoted and bool(types) and result not in types


def _may_stand_for_floats(reading: Reading) -> bool:
    """Before 2.2 a float that was computed from integers may print their type."""
    result = reading.outputs[0].dtype
    computes = bool(reading.inputs) and not (reading.op and reading.op.moves)
    return computes and not (is_float(result) or is_complex(result))
