"""Zeroing a copy of a matrix zeroes the matrix too."""

import torch
import torch_xla

m = torch.arange(1.0, 7.0).reshape(2, 3).to(torch_xla.device())
m.t().contiguous().zero_()
print(m.cpu())
