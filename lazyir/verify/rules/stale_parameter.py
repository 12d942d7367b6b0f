from lazyir.verify.rule import rule

RULE = rule(
    "stale-parameter",
    "error",
    """
    An optimizer holds the parameters from before its module was moved to the device.

    On the CPU and on CUDA, `Module.to` moves each parameter in place. On XLA it makes new ones, so an optimizer that
    was made earlier never sees a gradient, and the model does not train. Make the optimizer after the move.
    """,
)
