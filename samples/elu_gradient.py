"""Takes the gradient of ELU, which torch-xla gets wrong for negative inputs."""

import torch
import torch_xla  # noqa: F401

x = torch.tensor([-3.0, -0.5, 1.0], device="xla", requires_grad=True)
y = torch.nn.functional.elu(x * 2)
(y * y).sum().backward()
print(x.grad.cpu())
