"""Looks up a row that the table lacks."""

import torch
import torch_xla  # noqa: F401

table = torch.arange(6.0).view(3, 2).to("xla")
print(torch.nn.functional.embedding(torch.tensor([0, 5]).to("xla"), table).cpu())
