from lazyir.verify.rule import rule

RULE = rule(
    "miscompiled",
    "error",
    """
    The device's result is not what its graph says.

    Eager PyTorch and the interpreted graph agree, and a fresh compilation of the graph does not. `lazyir watch` finds
    the call by compiling the graph once more with every call's result as an output, after the program or in a child
    process. The usual causes are algebraic rewrites that ignore NaN or overflow, and denormal numbers that are flushed
    to zero.
    """,
)
