"""Hold the logged calls against eager PyTorch, the interpreter and the device, and word what differs."""
