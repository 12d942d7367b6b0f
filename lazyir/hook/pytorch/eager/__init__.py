"""Repeat the recorded calls in eager PyTorch on the CPU, and compare."""
