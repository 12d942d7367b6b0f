"""Two wirings have one hash. The second comes late, in a step whose first calls are no longer recorded."""

import torch
import torch_xla.core.xla_model as xm

first, second = torch.tensor([4.0, 6.0]).to("xla"), torch.tensor([1.0, 2.0]).to("xla")
ballast = torch.rand(1 << 22).to("xla")
for step in range(6):
    total = first + second
    product = (first if step < 5 else second) * total
    result = (ballast * 2).sum() * 0 + product.all() * product.sum()
    del total, product
    xm.mark_step()
print(result.cpu())
