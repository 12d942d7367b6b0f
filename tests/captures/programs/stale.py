"""Two settings of one op have one hash."""

import torch
import torch_xla  # noqa: F401

x = torch.tensor([-2.0, -0.5, 1.0]).to("xla")
print(torch.nn.functional.celu(x, 0.5).cpu())
print(torch.nn.functional.celu(x, 3.0).cpu())
