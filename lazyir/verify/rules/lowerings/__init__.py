"""Calls that torch-xla is known to lower to something other than what PyTorch means. One to a file."""
