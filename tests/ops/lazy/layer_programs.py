"""One small program for each common reduction, product, layer and random node, for the recorded set."""

from tests.ops.lazy.harness import F, randint, randn, torch, with_gradients

X, Y, CUBE, IMAGE = randn(3, 4), randn(3, 4, seed=1), randn(2, 3, 4, seed=2), randn(1, 2, 4, 4)
VOLUME, SQUARE = randn(1, 1, 2, 4, 4), X @ X.t() + torch.eye(3)

_FORWARD = {
    "sums": (lambda x: (x.sum(1), x.mean((0, 2), True), x.prod(0), x.logsumexp(2)), CUBE),
    "extremes": (lambda x: (x.max(), x.min(1), x.amax(0), x.amin(2), x.argmax(1), x.argmin(0)), CUBE),
    "all_any": (lambda m: (m.all(), m.any(1)), X > 0),
    "moments": (lambda x: (x.std(1), x.var(0), torch.std_mean(x, 1), torch.var_mean(x, 0)), X),
    "scans": (lambda x: (x.cumsum(1), x.cumprod(0)), X),
    "sorting": (lambda x: (x.topk(2), x.sort(0), x.kthvalue(2)), X),
    "products": (lambda x, y: (x @ y.t(), torch.baddbmm(x[:, :3], y[None], x.t()[None], alpha=2)), X, Y),
    "linalg": (lambda a: (a.inverse(), a.slogdet(), a.logdet(), torch.linalg.svdvals(a)), SQUARE),
    "distances": (torch.cdist, X, Y),
    "unpool": (lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2), IMAGE),
    "dropout": (lambda x: F.dropout(x, 0.25), X),
    "random": (lambda x: (torch.rand_like(x), torch.randn_like(x)), X),
}
_WITH_GRADIENTS = {
    "softmax": (lambda x: (x.softmax(0), x.log_softmax(1)), X),
    "einsum": (lambda x, y: torch.einsum("ij,kj->ik", x, y), X, Y),
    "transposed_convolution": (lambda x, w: F.conv_transpose2d(x, w, stride=2), IMAGE, randn(2, 1, 2, 2)),
    "pools": (lambda x: (F.avg_pool2d(x, 2), F.adaptive_max_pool2d(x, 2)), IMAGE),
    "pools_3d": (lambda x: (F.avg_pool3d(x, 2), F.max_pool3d(x, 2)), VOLUME),
    "upsampling": (lambda x: [F.interpolate(x, (8, 8), mode=mode) for mode in ("nearest", "bilinear")], IMAGE),
    "losses": (lambda x, y: (F.mse_loss(x, y), F.binary_cross_entropy(x.sigmoid(), y.detach().sigmoid())), X, Y),
    "nll_loss_2d": (F.nll_loss, IMAGE, randint(2, 1, 4, 4)),
}

LAYER_PROGRAMS = {
    **{name: (function, arguments, {}) for name, (function, *arguments) in _FORWARD.items()},
    **{name: (with_gradients(function), arguments, {}) for name, (function, *arguments) in _WITH_GRADIENTS.items()},
}
