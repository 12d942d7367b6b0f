"""Two different products have one hash, so the second prints the value of the first."""

import torch
import torch_xla

device = torch_xla.device()
price = torch.tensor([4.0, 6.0]).to(device)
tax = torch.tensor([1.0, 2.0]).to(device)

print((price * (price + tax)).cpu())  # [20, 48]
print((tax * (price + tax)).cpu())  # Should be [5, 16].
