from lazyir.verify.rule import rule

RULE = rule(
    "lost-precision",
    "warning",
    """
    A call is right in float64, and far less accurate in its own type than eager PyTorch's.

    The lowering evaluates the right formula in a way that overflows or cancels for these operands, where eager's kernel
    does not. Ordinary rounding is never reported, nor is an error that is small beside the operands. Rescale the
    operands, or compute the call in a wider type.

    With the stage `compiler`, it is a batch, layer, group or instance norm. XLA computes their variance as
    `mean(x * x) - mean(x) ** 2`, which cancels when the mean is large beside the spread.
    """,
)
