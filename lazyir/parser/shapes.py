"""Read the text of a shape."""

import re
from functools import lru_cache

from lazyir.ir import Shape

_ARRAY = re.compile(r"(\w+)\[((?:(?:<=)?\d+(?:,\s*(?:<=)?\d+)*)?)\](?:\{([\d, ]*)(?::([^{}]*))?\})?")
_TOKEN = re.compile(rf"[\s,]*(?:/\*.*?\*/\s*)?(?:(?P<array>{_ARRAY.pattern})|(?P<bracket>[()]))")

_TORCH_NAMES = {"f32": "Float", "f64": "Double", "s64": "Long"}


@lru_cache(maxsize=1 << 14)
def read_shape(text: str) -> Shape:
    """The shape that `text` spells. Equal texts give one object. Raises ValueError."""
    open_tuples: list[list[Shape]] = [[]]
    position = 0
    while token := _TOKEN.match(text, position):
        position = token.end()
        if token["array"]:
            open_tuples[-1].append(_array(*token.group(2, 3, 4, 5)))
        elif token["bracket"] == "(":
            open_tuples.append([])
        elif len(open_tuples) > 1:
            elements = open_tuples.pop()
            open_tuples[-1].append(Shape.tuple_of(elements))
        else:
            raise ValueError(f"{text!r} is not a shape")
    if position < len(text) or len(open_tuples) > 1 or len(open_tuples[0]) != 1:
        raise ValueError(f"{text!r} is not a shape")
    return open_tuples[0][0]


def _array(dtype: str, sizes: str, layout: str | None, tiling: str | None) -> Shape:
    dims = [size.strip() for size in sizes.split(",")] if sizes else []
    return Shape(
        dtype,
        tuple(int(size.removeprefix("<=")) for size in dims),
        None if layout is None else tuple(map(int, layout.replace(",", " ").split())),
        tuple(axis for axis, size in enumerate(dims) if size.startswith("<=")),
        tiling=tiling or "",
    )


def torch_shape(shape: Shape) -> str:
    """`shape` as `torch._lazy` prints it."""
    arrays = shape.elements if shape.is_tuple else (shape,)
    return f"[{', '.join(a._replace(dtype=_TORCH_NAMES.get(a.dtype, a.dtype)).brief() for a in arrays)}]"
