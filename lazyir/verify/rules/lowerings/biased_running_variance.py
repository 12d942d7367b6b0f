from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import is_sound

_VARIANCE = 2
_NEGLIGIBLE_FROM = 1_000


def _test(program: Program, step: Step) -> Verdict:
    norm = program.steps[step.args[0].step]
    if not is_sound(norm, "aten::native_batch_norm") or step.args[0].output != _VARIANCE or not step.node.shape.size:
        return None
    count = norm.resolved.inputs[0].size // step.node.shape.size
    return Wrong(
        f"the running variance is updated with the biased estimate, without eager's factor {count}/{count - 1}",
        "averages the variance as it is",
        ((norm, f"divides by the {count:,} values of each channel"),),
        "note" if count >= _NEGLIGIBLE_FROM else None,
    )


def _example(output: int) -> str:
    return graph(
        "%0 = f32[2] xla::device_data(), device=CPU:0",
        "%1 = f32[4,2] xla::device_data(), device=CPU:0",
        "%2 = (f32[4,2], f32[2], f32[2], f32[2]) aten::native_batch_norm(%1, %0, %0, %0, %0), training=1, eps=1e-05",
        f"%3 = f32[2] xla::moving_average(%2.{output}, %0), alpha=0.1",
    )


RULE = lowering(
    "biased-running-variance",
    "warning",
    """Batch norm updates its running variance with the biased estimate, where eager uses the unbiased one.

    Training is unaffected, but in evaluation the variance is too small by (n - 1) / n, for n values in each channel of
    a batch. From 1,000 values on it is only a note.
    """,
    tests={"xla::moving_average": _test},
    effect="variance",
    workaround="multiply running_var by n / (n - 1) before evaluating, or use larger batches",
    bad=_example(_VARIANCE),
    good=_example(1),
)
