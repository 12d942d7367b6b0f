"""Indexes with a Python number that changes."""

import torch
import torch_xla  # noqa: F401

table = torch.arange(12.0).view(4, 3).to("xla")
for row in range(4):
    print((table[row] * 2).cpu())
