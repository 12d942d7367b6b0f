from lazyir.verify.rule import rule

RULE = rule(
    "wrong-gradient",
    "error",
    """
    The backward pass of a torch call differs from eager PyTorch's.

    `lazyir watch` compares the gradients that leave each call with eager's vector-Jacobian product of that call alone,
    from the same operands and the same incoming gradients. The finding names the line of the forward call. Training
    goes on without an error, and converges slowly or not at all.

    `details` is as for `wrong-result`.
    """,
)
