from lazyir.verify.rule import rule

RULE = rule(
    "wrong-alias",
    "error",
    """
    A write reaches other tensors on the device than in eager PyTorch.

    A lazy tensor has no memory and no real strides, so torch-xla imitates views, and not always faithfully:
    `m.t().contiguous().zero_()` wipes `m`. `lazyir watch` keeps a CPU twin of each tensor, with eager's strides and
    shared memory, and compares every possible alias after each write. The finding names the write, the call that made
    the alias and the first call that reads the wrong values. A wrong tensor that nothing reads is not reported.
    """,
)
