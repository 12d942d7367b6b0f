from lazyir.verify.rule import rule

RULE = rule(
    "device-raises",
    "note",
    """
    A call raises on the device, and works in eager PyTorch.

    The program is valid PyTorch, and torch-xla does not support this use. The note gives the operands, for a bug report
    or for finding another way to write the call.

    If the call is traced and its node cannot be lowered, the error comes only at a later sync and names no line.
    That is a warning, at the line of the call.
    """,
)
