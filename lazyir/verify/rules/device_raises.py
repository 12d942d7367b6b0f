from lazyir.verify.rule import rule

RULE = rule(
    "device-raises",
    "note",
    """
    A call raises on the device, and works in eager PyTorch.

    The program is valid PyTorch, and torch-xla does not support this use. The note gives the operands, for a bug report
    or for finding another way to write the call.
    """,
)
