"""Zeroes a copy, which on the device is the original."""

import torch
import torch_xla  # noqa: F401

matrix = torch.arange(1.0, 7.0).view(2, 3).to("xla")
matrix.t().contiguous().zero_()
print(matrix.cpu())
