"""One training step of a small transformer encoder. Nothing is wrong with it."""

import torch
import torch_xla
from torch import nn

layers = [nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, activation="gelu") for _ in range(4)]
model = nn.Sequential(nn.Embedding(50, 16), *layers, nn.Linear(16, 50)).to(torch_xla.device())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
tokens = torch.randint(50, (8, 2)).to(torch_xla.device())

loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
loss.backward()
optimizer.step()

with open("train_step.txt", "w") as file:
    file.write(torch_xla._XLAC._get_xla_tensors_text([loss, *model.parameters()]))
