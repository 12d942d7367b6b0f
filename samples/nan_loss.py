"""A hand-written cross entropy that turns NaN once the model is sure of itself."""

import torch
import torch_xla

device = torch_xla.device()
logits = torch.tensor([[2.0, 1.0], [200.0, 0.0]]).to(device)
targets = torch.tensor([[0.0, 1.0], [1.0, 0.0]]).to(device)

probabilities = logits.softmax(dim=1)
surprise = -probabilities.log()
loss = (targets * surprise).sum()

with open("nan_loss.hlo", "w") as file:
    file.write(torch_xla._XLAC._get_xla_tensors_hlo([loss]))
print(loss.item())
