"""Run seeded programs of views, resizes and writes in eager PyTorch and on torch-xla, and print a JSON line for each.

A script, because torch-xla reads XLA_DISABLE_FUNCTIONALIZATION only once: `python view_programs.py FIRST COUNT`.
"""

import json
import math
import random
import sys

import torch
import torch_xla
import torch_xla.core.xla_model as xm


def statement(rng, tensors):
    """One more line for the program whose tensors so far are `tensors`."""
    name = rng.choice(list(tensors))
    x, new = tensors[name], f"t{len(tensors)}"
    dim = rng.randrange(x.dim())
    start = rng.randrange(x.shape[dim])
    resized = [max(1, size + rng.randint(-1, 2)) for size in x.shape]
    views = [
        f"{new} = {name}.narrow({dim}, {start}, {rng.randint(1, x.shape[dim] - start)})",
        f"{new} = {name}.transpose(0, {dim})",
        f"{new} = {name}.view(-1)",
        f"{new} = t0.as_strided((2, 2), {rng.choice([(2, 1), (1, 2), (3, 1), (1, 4)])}, {rng.randint(0, 2)})",
        f"{name}.resize_({resized})",
        f"{name}.resize_({resized}).copy_(data({resized}))",
    ]
    writes = [
        f"{name}.copy_(data({list(x.shape)}))",
        f"{name}.fill_({rng.random() + 2:.3f})",
        f"{name}.add_(data({list(x.shape)}))",
        f"{name}.neg_()",
        f"{name}[index({rng.randrange(x.shape[0])})] = {rng.random() + 4:.3f}",
    ]
    return rng.choice(views + writes)


def execute(lines, device):
    generator = torch.Generator().manual_seed(0)
    scope = {
        "data": lambda sizes: (1 + torch.rand(sizes, generator=generator)).to(device),
        "index": lambda i: torch.tensor([i]).to(device),
    }
    exec("\n".join(lines), scope)
    return {name: x for name, x in scope.items() if isinstance(x, torch.Tensor)}


def trial(seed):
    rng = random.Random(seed)
    lines = [f"t0 = data({[rng.randint(3, 5) for _ in range(rng.randint(1, 3))]})"]
    for _ in range(rng.randint(2, 5)):
        lines.append(statement(rng, execute(lines, "cpu")))
    eager = execute(lines, "cpu")
    name = rng.choice(list(eager))
    result = execute(lines, xm.xla_device())[name]
    text = torch_xla._XLAC._get_xla_tensors_text([result])
    values, expected = result.cpu().flatten().tolist(), eager[name].flatten().tolist()
    agrees = len(values) == len(expected) and all(map(lambda a, b: math.isclose(a, b, abs_tol=1e-5), values, expected))
    return {"program": [*lines, name], "text": text, "agrees": agrees}


if __name__ == "__main__":
    torch.use_deterministic_algorithms(True)  # `resize_` then fills new memory with NaN, which equals nothing.
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        try:
            print(json.dumps(trial(seed)), flush=True)
        except RuntimeError:
            continue  # One side refuses the program.
