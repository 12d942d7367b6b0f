"""Never syncs, so each graph redoes the earlier steps."""

import torch
import torch_xla  # noqa: F401

total, delta = torch.ones(2).to("xla"), torch.rand(2).to("xla")
for _ in range(4):
    total = total + delta
    print((total * 3).cpu())
