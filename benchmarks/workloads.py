"""Training steps as plain functions of tensors, so that eager PyTorch, XLA and lazyir all get the same work."""

from itertools import pairwise

import torch
import torch.nn.functional as F


def _weights(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) / torch.Size(shape[1:]).numel() ** 0.5 for shape in shapes]


def _sgd_step(loss, weights):
    gradients = torch.autograd.grad(loss, weights)
    return [loss.detach(), *(w.detach() - 0.01 * gradient for w, gradient in zip(weights, gradients, strict=True))]


def llama(width, tokens, layers, vocabulary=1024):
    """A Llama: RMS norm, rotary causal attention with 8 heads, SwiGLU. Returns the step and its arguments."""
    length, heads = min(tokens, 128), 8
    batch, head = tokens // length, width // heads
    block = [(width,), *[(width, width)] * 4, (width,), (3 * width, width), (3 * width, width), (width, 3 * width)]
    ids = torch.randint(vocabulary, (batch, length), generator=torch.Generator().manual_seed(0))
    angles = torch.outer(torch.arange(length), 1e-4 ** (torch.arange(head) % (head // 2) / (head // 2)))
    mask = torch.full((length, length), -torch.inf).triu(1)

    def norm(x, scale):
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * scale

    def step(ids, cos, sin, mask, *weights):
        embedding, output, *rest = weights = [w.detach().requires_grad_() for w in weights]
        x = F.embedding(ids, embedding)
        for layer in range(layers):
            scale1, wq, wk, wv, wo, scale2, gate, up, down = rest[len(block) * layer : len(block) * (layer + 1)]
            h = norm(x, scale1)
            q, k, v = (F.linear(h, w).view(batch, length, heads, head).transpose(1, 2) for w in (wq, wk, wv))
            q, k = (t * cos + torch.cat([-t[..., head // 2 :], t[..., : head // 2]], -1) * sin for t in (q, k))
            attention = (q @ k.transpose(2, 3) / head**0.5 + mask).softmax(-1)
            x = x + F.linear((attention @ v).transpose(1, 2).reshape(batch, length, width), wo)
            h = norm(x, scale2)
            x = x + F.linear(F.silu(F.linear(h, gate)) * F.linear(h, up), down)
        return _sgd_step(F.cross_entropy(F.linear(x, output).view(-1, vocabulary), ids.view(-1)), weights)

    weights = _weights((vocabulary, width), (vocabulary, width), *block * layers)
    return step, [ids, angles.cos(), angles.sin(), mask, *weights]


def resnet(width, batch, side):
    """Four stages that double the channels up to `width`: convolution, batch norm, ReLU, a residual, max pooling."""
    channels = [3, width // 8, width // 4, width // 2, width]
    shapes = [
        shape
        for narrow, wide in pairwise(channels)
        for shape in ((wide, narrow, 3, 3), (wide,), (wide,), (wide, wide, 3, 3), (wide,), (wide,))
    ]

    def unit(x, kernel, scale, shift):
        return F.relu(F.batch_norm(F.conv2d(x, kernel, padding=1), None, None, scale, shift, training=True))

    def step(x, labels, *weights):
        head, *rest = weights = [w.detach().requires_grad_() for w in weights]
        for stage in range(0, len(rest), 6):
            x = unit(x, *rest[stage : stage + 3])
            x = F.max_pool2d(x + unit(x, *rest[stage + 3 : stage + 6]), 2)
        return _sgd_step(F.cross_entropy(F.linear(x.mean((2, 3)), head), labels), weights)

    images = torch.randn(batch, 3, side, side, generator=torch.Generator().manual_seed(1))
    return step, [images, torch.arange(batch) % 10, *_weights((10, width), *shapes)]
