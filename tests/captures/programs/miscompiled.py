"""The compiler drops an overflow."""

import torch
import torch_xla  # noqa: F401

x = torch.tensor([100.0, 1.0]).to("xla")
print(x.exp().log().cpu())
