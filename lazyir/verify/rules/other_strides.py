from lazyir.verify.rule import rule

RULE = rule(
    "other-strides",
    "note",
    """
    A result has other strides, or another memory format, than in eager PyTorch.

    torch-xla reports every tensor as contiguous. That is harmless until a call depends on it, as `contiguous`,
    `reshape`, `view` and `as_strided` can; then the wrong value gets a finding of its own. Only the first such result
    of a run is noted, and the first channels-last one.
    """,
)
