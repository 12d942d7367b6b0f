"""Two graphs have one hash, and differ only in which input is the divisor."""

import torch
import torch_xla  # noqa: F401

a, b = torch.tensor([4.0, 6.0]).to("xla"), torch.tensor([1.0, 2.0]).to("xla")
print(((a - b) / a).cpu())
print(((a - b) / b).cpu())
