"""Two settings of one op have one hash. Its largest element is one for which the setting does not matter."""

import torch
import torch_xla  # noqa: F401

x = torch.tensor([-2.0, -0.5, 9.0]).to("xla")
print(torch.nn.functional.celu(x, 0.5).cpu())
print(torch.nn.functional.celu(x, 3.0).cpu())
