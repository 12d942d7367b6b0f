"""Views a tensor that is not contiguous."""

import torch
import torch_xla  # noqa: F401

print(torch.arange(6.0).view(2, 3).to("xla").t().view(6).cpu())
