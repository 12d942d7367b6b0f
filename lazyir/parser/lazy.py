"""Read the node lines of lazy IR text."""

import re
from collections.abc import Iterable
from functools import lru_cache

from lazyir.errors import InputError
from lazyir.ir import Attrs, Era, Graph, Node, Source
from lazyir.parser.shapes import read_shape

_NODE = re.compile(r"(%\d+) = (.+?) (\w+::\w+)\(([%\d., ]*)\)(.*?)(?:, ROOT=(\d+))?")
_TAG = re.compile(r", (\w+)(=|: )")
_LOCATION = re.compile(r"(.*?)@(.*):(\d+)")


def read_lazy(lines: Iterable[tuple[int, str]]) -> Graph:
    """The graph whose node lines are `lines`, each with its line number."""
    nodes = []
    for number, text in lines:
        match = _NODE.fullmatch(text)
        if not match:
            raise InputError(f"line {number}: not a node line: {text}")
        name, shape, op, operands, tags, root = match.groups()
        attrs, scope, source = _read_tags(tags)
        arguments = tuple(operands.split(", ")) if operands else ()
        position = None if root is None else int(root)
        nodes.append(Node(name, op, read_shape(shape), arguments, attrs, position, scope, source, number, text))
    return Graph(tuple(nodes), era=_era(nodes))


@lru_cache(maxsize=1 << 14)
def _read_tags(text: str) -> tuple[Attrs, str, Source | None]:
    _, *parts = _TAG.split(text)
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    tags = {name: value for name, sign, value in triples if sign == "="}
    scope = tags.pop("scope", "")
    location = _LOCATION.fullmatch(tags.pop("location", ""))
    attrs = _shared(tuple((name, value) for name, value in tags.items() if name not in ("xla_shape", "num_outputs")))
    return attrs, scope, Source(location[2], int(location[3]), location[1]) if location else None


_shared = lru_cache(maxsize=1 << 14)(Attrs)


def _era(nodes: list[Node]) -> Era | None:
    leaf = next((node for node in nodes if node.op in ("xla::device_data", "prim::Constant")), None)
    if leaf is None:
        return None
    if "xla_shape=" not in leaf.text:
        return "1.x"
    return "2.0-2.1" if leaf.attrs and "dynamic_dims: " not in leaf.text else "2.2+"
