"""Seeded chains of data-movement nodes, as lines for `tests.graphs.lazy`."""

import math

from lazyir.ops.strides import Strided
from tests.graphs import data


def shape(dims, dtype="s64"):
    return f"{dtype}[{','.join(map(str, dims))}]"


def listed(numbers):
    return f"({', '.join(map(str, numbers))})"


def regrouped(rng, size):
    """Random sizes whose product is `size`."""
    dims = []
    for _ in range(rng.randint(0, 3)):
        dims.append(rng.choice([n for n in range(1, max(size, 1) + 1) if size % n == 0]))
        size //= dims[-1]
    return rng.sample([*dims, size], len(dims) + 1)


class Chain:
    """Each new node uses the one before it. Any other operand is a new input."""

    def __init__(self, rng):
        self.rng, self.lines, self.inputs = rng, [], {}
        self.dims = [rng.randint(1, 7) for _ in range(rng.randint(1, 4))]
        self.last = self.input(self.dims)

    def input(self, dims):
        self.inputs[len(self.lines)] = tuple(dims)
        self.lines.append(data(shape(dims)))
        return f"%{len(self.lines) - 1}"

    def add(self, dims, op, operands, attrs):
        self.lines.append(f"{shape(dims)} {op}({', '.join(operands)}), {attrs}")
        self.last, self.dims = f"%{len(self.lines) - 1}", list(dims)

    def extend(self):
        moves = [self.view, self.view, self.resize, self.permute, self.permute, self.flip, self.select, self.box]
        moves += [self.strided, self.diagonal] + [self.expand, self.join, self.repeat] * (math.prod(self.dims) < 300)
        self.rng.choice(moves)()

    def view(self):
        dims = regrouped(self.rng, math.prod(self.dims))
        self.add(dims, "aten::view", [self.last], f"output_size={listed(dims)}")

    def resize(self):
        dims = regrouped(self.rng, max(1, math.prod(self.dims) + self.rng.randint(-9, 9)))
        self.add(dims, "aten::resize", [self.last], f"size={listed(dims)}")

    def permute(self):
        order = self.rng.sample(range(len(self.dims)), len(self.dims))
        self.add([self.dims[dim] for dim in order], "aten::permute", [self.last], f"dims={listed(order)}")

    def flip(self):
        self.add(self.dims, "aten::flip", [self.last], f"dims=({self.rng.randrange(len(self.dims))})")

    def expand(self):
        dims = [2] + [3 if size == 1 else size for size in self.dims]
        self.add(dims, "aten::expand", [self.last], f"size={listed(dims)}")

    def repeat(self):
        repeats = [self.rng.randint(1, 2) for _ in range(len(self.dims) + 1)]
        dims = [count * size for count, size in zip(repeats, [1, *self.dims], strict=True)]
        self.add(dims, "aten::repeat", [self.last], f"repeats={listed(repeats)}")

    def join(self):
        dim, dims = self.rng.randrange(len(self.dims)), list(self.dims)
        operands = self.rng.sample([self.last, self.last, self.input(dims)], 2)
        op = self.rng.choice(["aten::cat", "aten::stack"])
        dims[dim : dim + 1] = [2 * dims[dim]] if op == "aten::cat" else [2, dims[dim]]
        self.add(dims, op, operands, f"dim={dim}")

    def select(self):
        dim, step = self.rng.randrange(len(self.dims)), self.rng.randint(1, 3)
        start = self.rng.randrange((self.dims[dim] + 1) // 2)
        end = self.rng.randint(self.dims[dim] // 2 + 1, self.dims[dim])
        part = Strided.dense(self.dims).slice(dim, start, end, step).sizes
        attrs = f"dim={dim}, start={start}, end={end}, stride={step}"
        self.window(part, ("xla::select", attrs), ("xla::unselect", attrs))

    def box(self):
        part = [self.rng.randint((size + 1) // 2, size) for size in self.dims]
        corner = f"base_indices={listed(self.rng.randint(0, a - b) for a, b in zip(self.dims, part, strict=True))}"
        self.window(part, ("xla::generic_slice", f"{corner}, sizes={listed(part)}"), ("xla::update_slice", corner))

    def strided(self):
        size = math.prod(self.dims)
        part = regrouped(self.rng, self.rng.randint((size + 1) // 2, size))
        strides = listed(self.rng.randint(0, 9) for _ in part)
        attrs = f"stride={strides}, storage_offset={self.rng.randint(0, size - math.prod(part))}"
        write = ("xla::as_strided_view_update", f"size={listed(self.dims)}, {attrs}")
        self.window(part, ("aten::as_strided", f"size={listed(part)}, {attrs}"), write)

    def diagonal(self):
        if len(self.dims) > 1:
            dim1, dim2 = sorted(self.rng.sample(range(len(self.dims)), 2), reverse=True)
            offset = self.rng.randint(1 - self.dims[dim1], self.dims[dim2] - 1)
            part = Strided.dense(self.dims).diagonal(offset, dim1, dim2).sizes
            attrs = f"offset={offset}, dim1={dim1}, dim2={dim2}"
            self.window(part, ("aten::diagonal", attrs), ("xla::diagonal_view_update", attrs))

    def window(self, part, read, write):
        """Overwrite the window, or read it and perhaps write it into another tensor."""
        whole, choice = self.dims, self.rng.randrange(3)
        if choice == 0:
            self.add(whole, write[0], [self.last, self.input(part)], write[1])
            return
        self.add(part, read[0], [self.last], read[1])
        if choice == 1:
            self.add(whole, write[0], [self.input(whole), self.last], write[1])
