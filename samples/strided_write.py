"""Negates a 2 by 2 block through `as_strided`. The device negates four neighbouring elements instead."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm

grid = torch.arange(1.0, 13.0).view(3, 4).to(xm.xla_device())
block = grid.as_strided((2, 2), (4, 1), 1)
block.neg_()
print(torch_xla._XLAC._get_xla_tensors_text([grid]))
print(grid.cpu().tolist())
