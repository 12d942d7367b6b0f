"""Moves a module with shared weights, and writes to them."""

import torch
import torch_xla  # noqa: F401

model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
model[1].weight = model[0].weight
model.to("xla")
with torch.no_grad():
    model[0].weight.add_(1)
print(model[1].weight.cpu())
