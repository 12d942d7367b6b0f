"""Takes the infinity norm of a tensor of a type that NumPy lacks, with too many elements for a literal."""

import torch
import torch_xla  # noqa: F401

x = torch.linspace(-3, 5, 320).view(4, 80).bfloat16().to("xla")
print(torch.norm(x * 2, float("inf"), dim=1).cpu())
