"""Where one element came from, as a formula over the inputs."""

from collections.abc import Callable

from lazyir.ir import Shape
from lazyir.ops.program import Program, Ref, ResolvedOp
from lazyir.ops.strides import Strided
from lazyir.verify.provenance.blocks import Intricate, indices_of
from lazyir.verify.provenance.wiring import Wiring, wiring

_DEEPEST = 4
_LONGEST_WALK = 500

Meaning = Callable[[ResolvedOp], Wiring]


def origin(program: Program, ref: Ref, position: int, meaning: Meaning = wiring, depth: int = _DEEPEST) -> str:
    """Element `position` of `ref`, such as `%0[1,2]`, `neg(%0[1])` or, for padding, `0`.

    It is written in terms of an earlier node where the way back is unknown, long or deeply nested.
    """
    for _ in range(_LONGEST_WALK):
        step = program.steps[ref.step]
        resolved, wired = step.resolved, meaning(step.resolved)
        if resolved.name == "prim::Constant" and resolved.certain and "{" not in resolved.attrs["value"]:
            return str(resolved.attrs["value"])
        if wired.links is None or (wired.kind == "elementwise" and not depth):
            break
        try:
            indices = [(link, index_in(link.target, position)) for link in wired.links if link.output == ref.output]
        except Intricate:
            break
        sources = [(step.args[link.operand], link.source.position(i)) for link, i in indices if i is not None]
        if wired.kind == "elementwise":
            return _formula(resolved.name, [origin(program, *source, meaning, depth - 1) for source in sources])
        if not sources and wired.kind == "move":
            return "0"
        ref, position = sources[0] if sources else (step.args[0], position)
    return program.name_of(ref) + subscript(program.shape_of(ref), position)


def subscript(shape: Shape, position: int) -> str:
    """`[1,2]`; nothing for a scalar."""
    dense = Strided.dense(shape.dims)
    index = [str(position // stride % max(size, 1)) for size, stride in zip(dense.sizes, dense.strides, strict=True)]
    return f"[{','.join(index)}]" if index else ""


def index_in(window: Strided, position: int) -> list[int] | None:
    """The index of an element of `window` that lies at `position`."""
    sizes, strides = window.sizes, window.strides
    dims = sorted((d for d in range(window.rank) if sizes[d] > 1 and strides[d]), key=lambda d: -abs(strides[d]))
    lowest = window.offset + sum(min(0, (sizes[d] - 1) * strides[d]) for d in dims)
    found = indices_of(position - lowest, tuple((sizes[d], abs(strides[d])) for d in dims))
    if found is None:
        return None
    index = [0] * window.rank
    for dim, i in zip(dims, found, strict=True):
        index[dim] = i if strides[dim] > 0 else sizes[dim] - 1 - i
    return index


def _formula(name: str, operands: list[str]) -> str:
    """Without the steps that change nothing, so that equal values tend to read the same."""
    name = name.partition("::")[2]
    if name in ("add", "sub") and "0" in operands[1:]:
        return operands[0]
    if name in ("add", "sub") and operands[2:] == ["1"]:
        operands = operands[:2]
    if name in ("mul", "div") and operands[1] == "1":
        return operands[0]
    if name == "neg" and operands[0].startswith("neg("):
        return operands[0].removeprefix("neg(").removesuffix(")")
    if name == "mul" and "0" in operands:
        return "0"
    return f"{name}({', '.join(operands)})"
