"""A matrix that has a view is grown and filled. Without functionalization, its new elements stay 0."""

import torch
import torch_xla

device = torch_xla.device()
buffer = torch.zeros(2, 3).to(device)
row = buffer[0]
buffer.resize_(3, 4)
buffer.copy_(torch.arange(1.0, 13.0).view(3, 4).to(device))
result = buffer * 2
print(torch_xla._XLAC._get_xla_tensors_text([result]))
print(result.cpu().tolist())
