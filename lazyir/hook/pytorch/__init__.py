"""Follow a PyTorch program: record its calls, repeat them in eager PyTorch, and drive the oracle."""
