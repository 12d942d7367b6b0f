"""Find the nodes whose printed element type may not be that of their tensor."""

from lazyir.ops.dtypes import is_float
from lazyir.ops.program import Program, Reading

_NORMS = ("aten::native_batch_norm", "aten::native_batch_norm_backward")


def doubtful_types(program: Program) -> set[int]:
    """The steps that torch-xla widened where PyTorch does not, and all that follow from them before a cast."""
    doubtful = {step.number for reading, steps in program.by_reading.items() if _widens(reading) for step in steps}
    for step in program.steps[min(doubtful, default=len(program.steps)) :]:
        if step.reading.name != "xla::cast" and any(ref.step in doubtful for ref in step.args):
            doubtful.add(step.number)
    return doubtful


def _widens(reading: Reading) -> bool:
    """In PyTorch neither a scalar nor the parameters of a norm widen a tensor of floats."""
    if reading.name == "xla::cast" or not reading.outputs or not is_float(result := reading.outputs[0].dtype):
        return False
    deciding = reading.inputs[:1] if reading.name in _NORMS else reading.inputs
    types = {shape.dtype for shape in deciding if shape.rank and is_float(shape.dtype)}
    return bool(types) and result not in types
