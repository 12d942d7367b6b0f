from lazyir.verify.rule import rule

RULE = rule(
    "other-subgradient",
    "warning",
    """
    At a corner of a function, the device picks another slope than eager PyTorch.

    The gradient of `relu6` at exactly 0 or 6 is 0 in eager and 1 on the device. Both are valid, since the function has
    no derivative there. Training differs from eager only if operands often lie exactly on the corner, as the zeros of a
    mask and bfloat16 values can.

    `details` is as for `wrong-result`.
    """,
)
