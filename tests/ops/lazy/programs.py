"""One small program for each elementwise, data movement and indexing node, by name: (function, arguments, options)."""

import functools
import math
import operator

from tests.ops.lazy.harness import VERSION, F, randint, randn, torch, with_gradients

X, Y, CUBE = randn(3, 4), randn(3, 4, seed=1), randn(2, 3, 4, seed=2)
IMAGE = randn(1, 4, 3, 3)
INTS, COUNTS = randn(3, 4, dtype=torch.int64), randint(6, 3, 4) + 1
COMPLEX = randn(3, 4, dtype=torch.complex64)
EDGES = torch.tensor([0.0, -0.0, 0.5, -0.5, 1, -1, 2.5, 3, -3, 6, 20, -20, math.inf, -math.inf, math.nan])
ROWS, PLACES = torch.tensor([2, 0]), randint(3, 2, 4)

PROGRAMS = {}


def program(name, function, *arguments, **options):
    PROGRAMS[name] = function, arguments, options


for name in (
    *("neg", "abs", "sign", "sgn", "ceil", "floor", "round", "trunc", "frac", "reciprocal", "sqrt", "rsqrt", "exp"),
    *("expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "erfc", "erfinv", "logit", "isnan", "isneginf", "logical_not", "nan_to_num"),
):
    program(name, getattr(torch, name), EDGES)
for name in (
    *("add", "sub", "rsub", "mul", "div", "fmod", "remainder", "pow", "atan2", "xlogy", "maximum", "minimum", "eq"),
    *("ne", "lt", "le", "gt", "ge", "logical_and", "logical_or", "logical_xor"),
):
    program(name, getattr(torch, name), EDGES[:, None], EDGES[None, ::3])
for name in ("and", "or", "xor", "left_shift", "right_shift"):
    program(f"bitwise_{name}", getattr(torch, f"bitwise_{name}"), INTS, COUNTS)
for name in (
    *("relu", "relu6", "silu", "gelu", "elu", "celu", "softplus", "hardsigmoid", "hardswish", "hardshrink"),
    *("softshrink", "leaky_relu", "logsigmoid", "hardtanh", "glu"),
):
    program(name, with_gradients(getattr(F, name)), X)
for mode in ("constant", "reflect", "replicate"):
    program(f"pad_{mode}", with_gradients(functools.partial(F.pad, pad=(1, 2, 0, 1), mode=mode)), IMAGE)
for reduction in ("sum", "prod", "amin", "amax"):
    program(f"scatter_{reduction}", lambda x, i, y, how=reduction: x.scatter_reduce(0, i, y, how), X, PLACES, Y)

# The CPU compiler of 2.1 clamps NaN to the lower bound, and erf is lowered through a clamp. No dump shows that.
program("erf", torch.erf, EDGES if VERSION >= (2, 2) else EDGES[:-1])
program("selu", F.selu, X)
program("sigmoid", with_gradients(torch.sigmoid), X)
program("gelu_tanh", with_gradients(lambda x: F.gelu(x, approximate="tanh")), X)
program("threshold", with_gradients(lambda x: F.threshold(x, 0.5, -2.0)), X)
program("prelu", with_gradients(F.prelu), X, randn(4))
program("celu_alpha", lambda x: F.celu(x, 2.0), CUBE, unprinted={"aten::celu": {"alpha": "2"}})
program("dropout_backward", lambda x, m: torch.ops.aten.native_dropout_backward(x, m, 2.0), X, Y > 0)
program("add_alpha", lambda x, y: torch.add(x, y, alpha=2.5), X, Y[0])
program("addcmul", lambda x, y: (torch.addcmul(x, y, x, value=0.5), torch.addcdiv(x, x, y, value=-2)), X, Y)
program("lerp", lambda x, y: torch.lerp(x, y, 0.25), X, Y)
program("clamp", lambda x, y: (x.clamp(-1, 2), x.clamp(y, y + 1), x.clamp_min(y), x.clamp_max(y)), X, Y)
program("clamp_of_nan", lambda x: x.clamp(-0.5, 0.5), EDGES)
program("clamp_one_side", lambda x, y: x.clamp(max=y), X, Y, unprinted={"aten::clamp": {"bound": "max"}})
program("where", lambda x, y: (torch.where(x > y, x, y), x.masked_fill(y[0] > 0, -math.inf)), X, Y)
program("nan_times_false", lambda x, m: (x * m, x * m.float()), EDGES, EDGES < 1)
program("bitwise_not", lambda i: (~i, ~(i > 0)), INTS)
program("integer_division", lambda a, b: (torch.div(a, b, rounding_mode="trunc"), a.fmod(b)), INTS, COUNTS - 3)
program("integer_power", operator.pow, INTS, COUNTS * 13 - 15)
program("booleans", lambda a, b: (a + b, a * b), X > 0, Y > 0)
program("mixed_types", lambda x, i: (x * i, x > i, i + 0.5), X.bfloat16(), INTS)
program("mixed_signs", operator.add, torch.tensor([200, 3], dtype=torch.uint8), torch.tensor([-3, -9]).char())
program("casts", lambda x: [x.to(t) for t in (torch.int8, torch.uint8, torch.int64, torch.bool, torch.half)], EDGES)
program("complex", lambda z: (z.abs(), z.sgn(), z * z.exp(), z / z.flip(0), z.acosh(), z != z.sqrt()), COMPLEX)
program("complex_parts", lambda z, x: (torch.view_as_real(z), torch.view_as_complex(x)), COMPLEX, randn(3, 2))
program("linspace", lambda x: x + torch.linspace(-2, 5, 4, device=x.device), X)
program("eye", lambda x: x + torch.eye(3, 4, device=x.device), X)
program("arange", lambda x: x + torch.arange(4, device=x.device), X)
program("permute", lambda x: x.permute(2, 0, 1).transpose(0, 1), randn(3, 3, 3))
program("reshape", lambda x: x.reshape(4, 1, -1).expand(4, 2, 6).squeeze().unsqueeze(1), CUBE)
program("slices", with_gradients(lambda x: (x[:, 1::2], x[1])), CUBE)
program("diagonal", with_gradients(lambda x: x.diagonal(1, 1, 2)), CUBE)
program("cat", lambda x, y: (torch.cat([x, y[:1]]), torch.stack([x, y], 1)), X, Y)
program("split", lambda x: x.split([1, 3], 1), X)
program("broadcast_tensors", torch.broadcast_tensors, X[:, :1], Y[0])
program("repeat", lambda x: x.repeat(2, 1, 2), X)
program("flip", lambda x: (x.flip(0, 2), x.roll((1, -5), (0, 2)), x.roll(5)), CUBE)
program("triangles", lambda x: (x.tril(-1), x.triu(1)), CUBE)
program("crop", lambda x: F.pad(x, (-1, 2, 1, -2), value=1.5), X)
program("index", with_gradients(lambda x, i: x[:, i, i]), CUBE, ROWS)
program("index_put", lambda x, i, y: x.index_put((i,), y), X, ROWS, Y[0])
program("index_select", lambda x, i: x.index_select(1, i), CUBE, ROWS)
program("gather", with_gradients(lambda x, i: x.gather(0, i)), X, PLACES)
program("take", lambda x, i: (x.take(i), x.put(i, x[:2], accumulate=True)), X, PLACES - 2)
program("scatter", lambda x, i, y: x.scatter(1, i, y), X, torch.tensor([[3, 0], [1, 2]]), Y)
program("index_add", lambda x, i, y: (x.index_add(0, i, y), x.index_copy(0, i, y)), X, ROWS, Y[:2])
program("index_fill", lambda x, i: x.index_fill(1, i, 7), X, ROWS, unprinted={"aten::index_fill": {"dim": "1"}})
program("masked_scatter", lambda x, y: x.masked_scatter(x > 0, y), X, Y)
program("reads_out_of_range", lambda x, i: (x[i], x.index_select(0, i), x.take(i * 3)), X, torch.tensor([-1, -9, 7]))
program("writes_out_of_range", lambda x, i, y: x.index_put((i,), y), X, torch.tensor([-1, -9, 7]), Y)
if VERSION >= (2, 9):
    program("pixel_shuffle", lambda x: F.pixel_shuffle(x, 2), IMAGE)
    program("float8", lambda x: x.to(torch.float8_e4m3fn) * x.to(torch.float8_e4m3fn), X)
    program("conjugate", lambda z: z.conj().resolve_conj() * z, COMPLEX)
