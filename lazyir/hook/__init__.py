"""Watch a live program. The only package that imports torch or torch_xla."""
