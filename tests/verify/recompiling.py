"""Programs that recompile, and some that do not. Run as a script, with XLA_SAVE_TENSORS_FILE set.

A comment `# culprit` marks the line that a finding must name.
"""

import torch
import torch.nn.functional as F
import torch_xla.core.xla_model as xm
from torch import nn

DEVICE = xm.xla_device()
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def data(*sizes):
    return torch.rand(sizes).to(DEVICE)


def train(make_optimizer, batches, sync=xm.mark_step):
    model = nn.Sequential(nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 3)).to(DEVICE)
    optimizer = make_optimizer(model.parameters())
    for rows in batches:
        optimizer.zero_grad()
        loss = F.mse_loss(model(data(rows, 6)), data(rows, 3))
        loss.backward()
        optimizer.step()
        sync() if sync else loss.item()


@program
def short_last_batch():
    train(lambda parameters: torch.optim.SGD(parameters, 0.1), [4, 4, 4, 2])


@program
def adam():
    train(torch.optim.Adam, [4] * 5)


@program
def momentum():
    train(lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9), [4] * 4)


@program
def training_without_sync():
    train(lambda parameters: torch.optim.SGD(parameters, 0.1), [4] * 4, sync=None)


@program
def running_total():
    total, step = data(2), data(2)
    for _ in range(3):
        total += step  # culprit
        (total * 3).cpu()


@program
def python_index():
    cache, row = data(5, 2), data(2)
    for position in range(4):
        value = row.tanh() * 2
        cache[position] = value  # culprit
        xm.mark_step()


@program
def tensor_index():
    cache, row = data(5, 2), data(1, 2)
    for position in range(4):
        cache.index_copy_(0, torch.tensor([position]).to(DEVICE), row)
        xm.mark_step()


@program
def growing_slice():
    tokens = data(8, 2)
    for length in (2, 3, 4):
        prefix = tokens[:length]  # culprit
        prefix.exp().sum().item()


@program
def special_scalar():
    x = data(3)
    for factor in (3.0, 2.0, 1.0, 0.0):
        y = x * factor  # culprit
        y.cpu()


@program
def tensor_scalar():
    x = data(3)
    for factor in (3.0, 2.0, 1.0, 0.0):
        (x * torch.tensor([factor]).to(DEVICE)).cpu()


@program
def scalar_moved_to_the_device():
    x = data(3)
    for factor in (3.0, 2.0, 1.0, 0.0):
        (x * torch.tensor(factor).to(DEVICE)).cpu()


@program
def equal_scalars():
    x = data(3)
    for factor in (3.0, 4.0, 6.0, 7.0, 5.0):
        (x * 5.0 * factor).cpu()


@program
def branch():
    x = data(3, 3)
    for step in range(6):
        y = (x @ x).relu()
        if step % 3 == 2:
            y = y.sin()  # culprit
        (y @ x).cpu()


@program
def changing_dimension():
    x = data(3, 3)
    for dim in (0, 0, 1):
        y = x.softmax(dim)  # culprit
        y.cpu()


@program
def unrelated_reads():
    for x in (data(2).exp(), data(3, 3).t() @ data(3, 2), data(4).sum().neg().abs()):
        x.cpu()
    data(5).exp().cpu()


@program
def hash_collision():
    a, b = data(7), data(7)
    (a * (a + b)).cpu()
    (b * (a + b)).cpu()  # culprit


@program
def collision_avoided():
    a, b = data(9), data(9)
    (a * (a + b)).cpu()
    second = (b * (a + b) * 1).cpu()
    third = (b * (b + a)).cpu()
    assert torch.allclose(second, third)
    assert torch.allclose(second, b.cpu() * (a.cpu() + b.cpu()))


@program
def shared_or_repeated():
    x = data(6)
    y = x.exp()
    (y * y).cpu()
    (x.exp() * x.exp()).cpu()


@program
def unhashed_alpha():
    x = data(3) - 1
    F.celu(x, 0.5).cpu()
    F.celu(x, 3.0).cpu()  # culprit


if __name__ == "__main__":
    for run in PROGRAMS:
        run()
