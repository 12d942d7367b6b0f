"""What the nodes that work along dimensions share: shape rules, and which dimensions the shapes leave possible."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Annotated, TypeAlias

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.dtypes import is_complex, is_float, is_integer
from lazyir.ops.shape_rules import axes, axis

TORCH_TYPES = {
    **{"Byte": "u8", "Char": "s8", "Short": "s16", "Int": "s32", "Long": "s64", "Half": "f16", "Float": "f32"},
    **{"Double": "f64", "ComplexHalf": "c64", "ComplexFloat": "c64", "ComplexDouble": "c128", "Bool": "pred"},
    **{"QInt8": "s8", "QUInt8": "u8", "QInt32": "s32", "BFloat16": "bf16"},
}
"""In the order of PyTorch's numbers."""
_BY_NUMBER = {str(number): dtype for number, dtype in enumerate(TORCH_TYPES.values())}


def read_torch_type(text: str) -> str | None:
    """A PyTorch type, by number or name, as XLA's. -1 is none, and a rarer type is left to the node's shape."""
    return None if text == "-1" else _BY_NUMBER.get(text) or TORCH_TYPES.get(text, "declared")


TorchType: TypeAlias = Annotated[str | None, read_torch_type]


def on_device(dtype: str, out: Shape) -> str:
    """The type that stands for `dtype`. A device, or a setting such as XLA_USE_BF16, may choose another width."""
    same_kind = all(kind(dtype) == kind(out.dtype) for kind in (is_float, is_integer, is_complex))
    return out.dtype if same_kind or dtype == "declared" else dtype


def index_type(out: Shape) -> str:
    """The type of a node's indices, which are its last output."""
    return on_device("s64", out.elements[-1] if out.elements else out)


def first_output(out: Shape) -> Shape:
    return out.elements[0] if out.elements else out


def reduced_axes(dims: Iterable[int], rank: int) -> tuple[int, ...]:
    """`dims` counted from the front. A scalar's dimension 0 is none."""
    found = axes(dims, rank)
    return found if rank else ()


def reduced(x: Shape, dims: Iterable[int], keep: bool) -> Shape:
    gone = reduced_axes(dims, x.rank)
    return x.sized(1 if dim in gone else size for dim, size in enumerate(x.dims) if keep or dim not in gone)


def reductions(x: Shape, out: Shape) -> Iterator[tuple[Ints, bool]]:
    """Each pair of dimensions and keep flag that gives `out` in a different way, later dimensions first."""
    sizes = first_output(out).dims
    if len(sizes) >= x.rank:
        yield tuple(dim for dim, size in enumerate(sizes) if size == 1), True
        return
    seen = set()
    for dims in combinations(reversed(range(x.rank)), x.rank - len(sizes)):
        effect = frozenset(dim for dim in dims if x.dims[dim] != 1 and x.size)
        if effect not in seen and reduced(x, dims, False).dims == sizes:
            seen.add(effect)
            yield dims[::-1], False


def single_reductions(x: Shape, out: Shape) -> Iterator[tuple[int, bool]]:
    """`reductions` for a node that takes one dimension."""
    for dims, keep in reductions(x, out):
        yield next((dim for dim in dims if x.dims[dim] != 1), dims[0] if dims else 0), keep


def distinct_dims(x: Shape) -> list[int]:
    """The dimensions along which a node that keeps its shape could give different results, the last first."""
    dims = list(reversed(range(x.rank))) or [0]
    short = [dim for dim in dims if x.size <= 1 or x.dims[dim] == 1]
    return [dim for dim in dims if dim not in short[1:]]


def along(x: Shape, dim: int) -> Shape:
    """`x`, if it has the dimension `dim`."""
    axis(dim, x.rank)
    return x
