"""A decoding loop that recompiles: it writes at a Python position, and ends with a shorter batch."""

import torch
import torch_xla

device = torch_xla.device()
weight = torch.ones(4, 4).to(device)
cache = torch.zeros(8, 4).to(device)

for position in range(3):
    token = torch.rand(4).to(device)
    cache[position] = torch.tanh(weight @ token)
    torch_xla.sync()

for batch in torch.rand(10, 4).split(4):
    scores = batch.to(device) @ weight
    print(scores.sum().item())
