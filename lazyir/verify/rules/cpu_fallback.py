from lazyir.verify.rule import rule

RULE = rule(
    "cpu-fallback",
    "note",
    """
    An op has no kernel on the device, so it ran on the CPU.

    Its operands are computed and copied to the host, and its result is copied back. The values are right, but the step
    is cut into several graphs and waits for each. `details` has `op`.
    """,
)
