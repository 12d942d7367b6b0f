from lazyir.verify.rule import rule

RULE = rule(
    "untied-weights",
    "warning",
    """
    Moving a module to the device turned a shared parameter into several.

    On the CPU and on CUDA, `Module.to` keeps tied weights tied. On XLA each holder gets a parameter of its own, so an
    embedding and an output layer that start equal drift apart from the first update. Tie them again after the move,
    with `model.tie_weights()` or `b.weight = a.weight`, before making the optimizer. It is reported once a run, at the
    first write whose effect is then read.
    """,
)
