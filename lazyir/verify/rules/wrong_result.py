from lazyir.verify.rule import rule

RULE = rule(
    "wrong-result",
    "error",
    """
    A torch call gives another result on the device than in eager PyTorch.

    `lazyir watch` repeats each call on the CPU, with the operands that the device had, and compares values, shapes and
    types with the interpreted graph. The graph itself is wrong, so the stage is `trace`: no compiler flag will help.
    Rounding is ruled out by computing both sides again in float64. A tensor whose values are right, and whose `.shape`
    was merely left behind by an in-place call, gets a note.

    `details` has `call`, `aspect` and, for values, `count`, `index`, `actual` and `expected`.
    """,
)
