"""Dimensions of size 1 fit many settings. A stock dump of such a call must still raise no false alarm."""

import contextlib
import itertools

import pytest

import lazyir
from tests.ops.lazy.harness import F, randn, torch, torch_xla

pytestmark = pytest.mark.xla

SHAPES = [shape for rank in (1, 2, 3) for shape in itertools.product((1, 3), repeat=rank)]
REDUCTIONS = "sum mean prod amax amin max min argmax argmin logsumexp std var all any"
ALONG = "cumsum cumprod cummax softmax log_softmax sort argsort flip squeeze unsqueeze unbind count_nonzero"
CALLS = {
    **{
        name: lambda x, d, name=name: [getattr(x, name)(d, keepdim=k) for k in (False, True)]
        for name in REDUCTIONS.split()
    },
    **{name: lambda x, d, name=name: getattr(x, name)(d) for name in ALONG.split()},
    "norm": lambda x, d: x.norm(dim=d),
    "var_mean": lambda x, d: torch.var_mean(x, d),
    "topk": lambda x, d: x.topk(1, d),
    "kthvalue": lambda x, d: [x.kthvalue(1, d, keep) for keep in (False, True)],
    "select": lambda x, d: x.select(d, -1),
    "narrow": lambda x, d: x.narrow(d, 0, 1),
    "split": lambda x, d: x.split(1, d),
    "cat": lambda x, d: torch.cat([x, x], d),
    "stack": lambda x, d: torch.stack([x, x], d),
    "roll": lambda x, d: x.roll(1, d),
    "transpose": lambda x, d: x.transpose(d, -1),
    "repeat": lambda x, d: x.repeat(1, *[1 + (k == d) for k in range(x.ndim)]),
    "pad": lambda x, d: F.pad(x, [0, 0] * d + [1, 0]),
    "gather": lambda x, d: x.gather(d, torch.zeros_like(x).long()),
    "scatter_add": lambda x, d: x.scatter_add(d, torch.zeros_like(x).long(), x),
    "index_select": lambda x, d: x.index_select(d, torch.zeros(1).long().to(x.device)),
    "index": lambda x, d: x[(slice(None),) * d + (torch.zeros(1).long().to(x.device),)],
    "write": lambda x, d: x.clone().select(d, 0).mul_(2)._base,
    "matmul": lambda x, d: x @ x.movedim(-1, max(x.ndim - 2, 0)),
    "layer_norm": lambda x, d: F.layer_norm(x, x.shape[d:]),
    "pool": lambda x, d: [pool(x[None, None].flatten(0, -3)[None], 1) for pool in (F.avg_pool2d, F.max_pool2d)],
}


def results(call, x, dim):
    found = torch.utils._pytree.tree_flatten(call(x.requires_grad_(), dim))[0]
    with contextlib.suppress(RuntimeError):  # Not every result has a gradient.
        found += torch.autograd.grad(found[0].sum(), x)
    return found


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CALLS)
def test_no_node_is_called_invalid(name):
    device = torch_xla._XLAC._xla_get_default_device()
    for shape in SHAPES:
        for dim in range(len(shape)):
            text = torch_xla._XLAC._get_xla_tensors_text(results(CALLS[name], randn(*shape).to(device), dim))
            report = lazyir.check(lazyir.parse(text))
            assert report.ok, f"{report}\n{text}"
