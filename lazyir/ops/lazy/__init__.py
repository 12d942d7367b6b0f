"""The node kinds of torch-xla's lazy IR, by family."""
