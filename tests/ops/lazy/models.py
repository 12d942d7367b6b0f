"""Training steps of tiny networks, and writes through views, by name: (function, arguments, options)."""

from tests.ops.lazy.harness import F, randint, randn, torch


def _training_step(loss_of, data, shapes):
    """One step of SGD. The roots are the loss and the new parameters."""

    def step(*arguments):
        parameters = [x.requires_grad_() for x in arguments[len(data) :]]
        loss = loss_of(*arguments)
        gradients = torch.autograd.grad(loss, parameters)
        return [loss.detach(), *[x.detach() - 0.1 * g for x, g in zip(parameters, gradients, strict=True)]]

    return step, (*data, *[randn(*shape, seed=seed) / 8 for seed, shape in enumerate(shapes, 1)]), {}


def _mlp(x, labels, w1, b1, w2, b2):
    return F.cross_entropy(F.linear(F.relu(F.linear(x, w1, b1)), w2, b2), labels)


def _transformer(tokens, labels, embedding, gain, bias, qkv, up, down):
    x = F.embedding(tokens, embedding)
    q, k, v = (part.view(2, 5, 2, 4).transpose(1, 2) for part in F.linear(x, qkv).split(8, -1))
    future = torch.ones(5, 5, dtype=torch.bool, device=x.device).triu(1)
    attention = (q @ k.transpose(2, 3) / 2).masked_fill(future, -torch.inf).softmax(-1)
    x = x + (attention @ v).transpose(1, 2).reshape(2, 5, 8)
    x = x + F.linear(F.gelu(F.linear(F.layer_norm(x, (8,), gain, bias), up)), down)
    return F.cross_entropy(F.linear(x, embedding).view(10, 11), labels)


def _convnet(x, labels, w1, gain, bias, w2, b2, head):
    x = F.batch_norm(F.conv2d(x, w1, padding=1), None, None, gain, bias, training=True)
    x = F.silu(F.conv2d(F.max_pool2d(F.relu(x), 2), w2, b2, stride=2, padding=1, groups=2))
    return F.cross_entropy(F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), head), labels)


def _nested_slices(x, y):
    x = x.clone()
    x[1:, ::2][0].add_(y[:2])
    x.t()[3].mul_(2.5)
    return x


def _diagonal_write(x, y):
    x = x.clone()
    x.diagonal(1).copy_(y[1:])
    return x, x.view(-1)[1::5]


def _strided_write(x, y):
    x = x.clone()
    x.as_strided((2, 2), (1, 2), 3).sub_(y.view(2, 2))
    return x


def _resized(x, y):
    return x.clone().resize_(2, 2) * y.view(2, 2)


MODELS = {
    "mlp_step": _training_step(_mlp, (randn(4, 6), randint(3, 4)), [(5, 6), (5,), (3, 5), (3,)]),
    "transformer_step": _training_step(
        _transformer, (randint(11, 2, 5), randint(11, 10, seed=1)), [(11, 8), (8,), (8,), (24, 8), (12, 8), (8, 12)]
    ),
    "convnet_step": _training_step(
        _convnet, (randn(2, 2, 6, 6), randint(3, 2)), [(4, 2, 3, 3), (4,), (4,), (4, 2, 3, 3), (4,), (3, 4)]
    ),
    **{
        view.__name__.strip("_"): (view, (randn(3, 4), randn(4, seed=1)), {})
        for view in (_nested_slices, _diagonal_write, _strided_write, _resized)
    },
}
