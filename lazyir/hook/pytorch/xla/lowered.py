"""A module as torch-xla hands it over, and the graph that follows from it."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lazyir.ir import Attrs, Graph, Node
from lazyir.ops.dtypes import numpy_type, widen
from lazyir.parser import parse

_ELIDED = "constant({...})"
_JSON_CONSTANT = re.compile(r'\{"name":"[^"]*","opcode":"constant","shape":\{"elementType":"\w+","dimensions"')


@dataclass(frozen=True)
class XlaModule:
    """HLO text leaves out constants of more than ten elements. JSON has them, and in older releases lazy IR does."""

    proto: bytes
    text: Callable[[], str]
    json: Callable[[], str] | None
    lazy_text: Callable[[], str]

    @cached_property
    def key(self) -> bytes:
        return hashlib.sha1(self.proto, usedforsecurity=False).digest()

    def graph(self) -> Graph:
        """The instructions in the order in which they were lowered, with every constant."""
        text = self.text()
        graph, constants = parse(text)[0], {}
        if _ELIDED in text:
            constants = dict(_json_constants(self.json()) if self.json else _lazy_constants(self.lazy_text(), graph))

        def complete(part: Graph) -> Graph:
            nodes = [
                node._replace(attrs=Attrs({"value": constants[node.name]})) if node.name in constants else node
                for node in sorted(part.nodes, key=_serial)
            ]
            return replace(part, nodes=tuple(nodes))

        return replace(
            complete(graph), computations={name: complete(part) for name, part in graph.computations.items()}
        )


def _json_constants(text: str) -> Iterator[tuple[str, str]]:
    decoder = json.JSONDecoder()
    for match in _JSON_CONSTANT.finditer(text):
        instruction, _ = decoder.raw_decode(text, match.start())
        yield f"%{instruction['name']}", f"{{{', '.join(_elements(instruction['literal']))}}}"


def _lazy_constants(text: str, graph: Graph) -> Iterator[tuple[str, str]]:
    """Nodes are lowered in the order in which they are printed. A constant that a lowering adds has no node."""
    printed = [node for node in parse(text)[0].nodes if "{" in node.attrs.get("value", "")]
    elided = sorted((node for node in graph.nodes if _ELIDED in node.text), key=_serial)
    for shape in {node.shape.brief() for node in elided}:
        nodes, values = ([node for node in side if node.shape.brief() == shape] for side in (elided, printed))
        if len(nodes) == len(values):
            yield from ((node.name, value.attrs["value"]) for node, value in zip(nodes, values, strict=True))


def _serial(node: Node) -> int:
    return int(node.name.rpartition(".")[2])


def _elements(literal: dict[str, Any]) -> list[str]:
    """The elements of a `LiteralProto`, in row-major order."""
    shape = literal["shape"]
    dtype = shape["elementType"].lower()
    stored = literal.get(f"{dtype}s", [])
    if isinstance(stored, str):
        stored = widen(np.frombuffer(base64.b64decode(stored), numpy_type(dtype))).tolist()
    texts = [str(element).lower().replace("infinity", "inf") for element in stored]
    if dtype.startswith("c"):
        texts = [f"({real}, {imaginary})" for real, imaginary in zip(texts[::2], texts[1::2], strict=True)]
    major_first = [int(dim) for dim in reversed(shape["layout"]["minorToMajor"])]
    physical = np.array(texts, object).reshape([int(shape["dimensions"][dim]) for dim in major_first])
    return list(physical.transpose(np.argsort(major_first)).flat)
