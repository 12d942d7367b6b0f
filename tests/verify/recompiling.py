"""Programs that recompile, and some that do not.

A script, because torch-xla reads its variables only once. It leaves the save file of each program beside the one that
XLA_SAVE_TENSORS_FILE names. A comment `# culprit` marks the line that a finding must name.
"""

import gc
import os
from pathlib import Path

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


@program
def two_outputs_of_one_node():
    values, places = data(5, 3).max(1)
    values.cpu()
    places.cpu()


@program
def training_and_evaluation():
    model = nn.Sequential(nn.Linear(6, 5), nn.Dropout(0.2), nn.Linear(5, 3)).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.7)
    for _ in range(2):
        model.train()
        for _ in range(3):
            optimizer.zero_grad()
            model(data(4, 6)).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            xm.mark_step()
        model.eval()
        with torch.no_grad():
            for _ in range(2):
                scores = model(data(8, 6)).softmax(1)
                xm.mark_step()
        scores.cpu()


@program
def loss_read_before_the_sync():
    model = nn.Linear(6, 3).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(6):
        optimizer.zero_grad()
        loss = model(data(4, 6)).square().mean()
        loss.backward()
        optimizer.step()
        if step % 2:
            loss.item()
        xm.mark_step()


@program
def varying_length():
    layer = nn.TransformerEncoderLayer(4, 2, 8, 0.0).to(DEVICE)
    for length in (3, 5, 3, 6):
        layer(data(length, 2, 4)).sum().item()


@program
def growing_cache():
    keys = data(1, 4)
    for _ in range(4):
        keys = torch.cat([keys, data(1, 4).tanh()])  # culprit
        xm.mark_step()


@program
def sliding_window():
    series = data(12, 2)
    for start in range(0, 12, 3):
        window = series[start : start + 3]  # culprit
        window.exp().sum().item()


@program
def changing_range():
    x = data(4)
    for start in (2, 5, 7):
        positions = torch.arange(start, start + 4, device=DEVICE)  # culprit
        (x * positions).cpu()


@program
def changing_type():
    for dtype in (torch.float32, torch.float32, torch.bfloat16):
        data(3).to(dtype).cpu()
        torch.ones(3, dtype=dtype).to(DEVICE).exp().cpu()


@program
def changing_loop_count():
    x = data(3, 3)
    for count in (2, 3, 5, 4):
        y = x
        for _ in range(count):
            y = (y @ x).tanh()  # culprit
        xm.mark_step()


@program
def alternating_branch():
    x = data(3)
    for step in range(6):
        y = x.sin() if step % 2 else x.cos()  # culprit
        xm.mark_step()
    y.cpu()


@program
def selected_by_a_mask():
    x = data(6)
    for count in (2, 3, 4):
        chosen = x[(torch.arange(6) < count).to(DEVICE)]
        chosen.exp().sum().item()


@program
def recurrence_without_sync():
    state, weights = data(2, 2), data(2, 2)
    for _ in range(4):
        state = (state @ weights + data(2, 2)).tanh()  # culprit
        state.sum().item()


if __name__ == "__main__":
    saved = Path(os.environ["XLA_SAVE_TENSORS_FILE"] + ".0")
    for run in PROGRAMS:
        run()
        gc.collect()
        saved.rename(saved.with_name(run.__name__))
