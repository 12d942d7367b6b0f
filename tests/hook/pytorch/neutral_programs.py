"""Programs that must run alike, watched or not: `python -m tests.hook.pytorch.neutral_programs [watched]`."""

import contextlib
import sys

import torch_xla.debug.metrics as metrics

import lazyir
from tests.hook.pytorch.harness import XLA, F, nn, ramp, randn, sync, torch, xm


def training():
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.ReLU(inplace=True), nn.Linear(8, 2)).to(XLA)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(randn(3, 4)).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        sync()
        print(loss.item())


def stale_views():
    base = ramp(3, 4)
    row, column = base[1], base[:, 2]
    row.mul_(2)
    sync()
    base.data.add_(1)
    sync()
    column.neg_()
    print(row.tolist(), base.tolist())


def reads_in_a_step():
    x = randn(5) * 3
    print(x.sum().item(), bool(x.max() > 0), x.median().item(), x[x > 0].tolist())
    x += 1
    sync()


def faults():
    x = ramp(2, 3).requires_grad_()
    F.elu(x - 3).sum().backward()
    x.grad.t().contiguous().mul_(2)
    print(x.grad.tolist(), F.celu(x - 3, 2.0).tolist(), F.celu(x - 3, 3.0).tolist())


def random_streams():
    print(torch.rand(2, device=XLA).tolist(), F.dropout(ramp(6)).tolist(), torch.rand(2).tolist(), xm.get_rng_state())


if __name__ == "__main__":
    torch.manual_seed(0)
    xm.set_rng_state(0)
    for program in (training, stale_views, reads_in_a_step, faults, random_streams):
        with lazyir.watch() if sys.argv[1:] else contextlib.nullcontext() as watcher:
            program()
        assert not watcher or watcher.report.coverage.compared
        print(program.__name__, [metrics.counter_value(name) for name in ("UncachedCompile", "CachedCompile")])
