from lazyir.ops.dtypes import is_float
from lazyir.ops.program import Program, Step
from lazyir.verify.examples import graph
from lazyir.verify.lowering import Verdict, Wrong, lowering
from lazyir.verify.operands import readers


def _extreme(program: Program, step: Step) -> Verdict:
    x = step.resolved.inputs[0]
    if not is_float(x.dtype) or x.size == step.node.shape.size:
        return None
    op = step.resolved.name.removeprefix("aten::")
    faults = ["can skip a NaN that eager would pick"] * (op.startswith("arg") or program.device.drops_nan)
    faults += ["gives a finite limit if all values are infinite"] * (not op.startswith("arg"))
    return Wrong(f"{op} {', and '.join(faults)}", "differs only for such values")


def _running_maximum(program: Program, step: Step) -> Verdict:
    if step.node.root is None and not readers(program, step, 1):
        return None
    return Wrong(
        "among equal values, cummax gives the first index, where eager gives the last", "differs only for ties"
    )


def _logit(_: Program, __: Step) -> Verdict:
    return Wrong("logit gives NaN outside [0, 1] even with `eps`, where eager clamps", "differs only for such values")


def _bags(_: Program, __: Step) -> Verdict:
    message = "with mode='max', which is not printed, embedding_bag gives 0 where all rows of a bag are negative"
    return Wrong(message, "right for the other modes", workaround="use F.embedding(indices, weight).amax(dim)")


def _upsampling(_: Program, step: Step) -> Verdict:
    sizes = zip(step.resolved.inputs[0].dims[2:], step.node.shape.dims[2:], strict=False)
    if all(not old or new % old == 0 for old, new in sizes):
        return None
    message = "upsampling receives only the output size, so it samples elsewhere than eager does for a scale_factor"
    return Wrong(message, "right if `size` was given", workaround="pass size=, or recompute_scale_factor=True")


def _average(program: Program, step: Step) -> Verdict:
    attrs = step.node.attrs
    padded = any(step.resolved.attrs.get("padding", ())) and attrs.get("count_include_pad") == "0"
    if not padded or program.graph.era != "2.2+":
        return None
    message = "with a divisor_override, which is not printed, average pooling is wrong in windows that cross the edge"
    return Wrong(message, "right without one", workaround="pool without divisor_override and rescale the result")


def _power(_: Program, step: Step) -> Verdict:
    base, exponent = step.resolved.inputs
    if (
        (base.dtype, base.rank, step.node.shape.dtype) != ("f64", 0, "f64")
        or exponent.dtype == "f64"
        or not exponent.rank
    ):
        return None
    message = "a scalar base makes this power float64, as in ldexp, where eager keeps the exponent's type"
    return Wrong(message, "wider than in eager", workaround="convert the result with .to(dtype)")


def _example(dtype: str) -> str:
    return graph(
        f"%0 = {dtype}[3]{{0}} xla::device_data(), xla_shape={dtype}[3]{{0}}, device=CPU:0",
        "%1 = s64[] aten::argmax(%0), xla_shape=s64[], dim=0, keepdim=0",
    )


RULE = lowering(
    "value-dependent-lowering",
    "note",
    """An op agrees with eager except for unusual values, or for settings that no dump prints.

    `argmax`, `argmin`, `amax` and `amin` can skip NaN; `cummax` breaks ties the other way; `logit` does not clamp;
    upsampling ignores a fractional `scale_factor`; average pooling mishandles `divisor_override` at the edges; `ldexp`
    widens to float64; `embedding_bag` with `mode="max"` starts from 0. Most programs that use these ops are right, so a
    dump gives only a note.
    """,
    tests={
        **dict.fromkeys(("aten::argmax", "aten::argmin", "aten::amax", "aten::amin"), _extreme),
        "aten::cummax": _running_maximum,
        "aten::logit": _logit,
        "aten::embedding_bag": _bags,
        **dict.fromkeys(("aten::upsample_nearest2d", "aten::upsample_bilinear2d"), _upsampling),
        **dict.fromkeys(("aten::avg_pool2d", "aten::avg_pool3d"), _average),
        "aten::pow": _power,
    },
    effect="values",
    workaround="run the program under `lazyir watch`, which compares the actual values with eager",
    bad=_example("f32"),
    good=_example("s64"),
)
