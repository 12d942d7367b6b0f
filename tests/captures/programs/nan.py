"""Takes the logarithm of a negative number."""

import torch
import torch_xla  # noqa: F401

x = torch.tensor([3.0, 1.0, 4.0]).to("xla")
logarithms = (x - 2).log()
print((logarithms * x).sum().cpu())
