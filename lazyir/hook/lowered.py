"""A module as torch-xla hands it over, and the graph with all its values that follows from it."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lazyir.ir import Attrs, Graph, Node
from lazyir.ops.dtypes import Array, convert, numpy_type, widen
from lazyir.parser import parse

ELIDED = "constant({...})"
UNREADABLE = "torch-xla drops the imaginary part when it copies complex128 to the host"
_JSON_CONSTANT = re.compile(r'\{"name":"[^"]*","opcode":"constant","shape":\{"elementType":"\w+","dimensions"')


@dataclass(frozen=True)
class Lowered:
    """HLO text leaves out constants of more than ten elements. `json` or `lazy_text`, of the same graph, has them."""

    text: str
    inputs: Sequence[Array]
    """In the order of the parameters, each in its tensor's type, which the device may have narrowed."""
    proto: bytes | None = None
    json: str = ""
    lazy_text: str = ""

    def graph(self) -> Graph:
        """The instructions in the order in which they were lowered, with the inputs and every constant."""
        graph = parse(self.text)[0]
        constants = dict(self._json_constants() if self.json else self._lazy_constants(graph))

        def complete(part: Graph) -> Graph:
            nodes = [
                node._replace(attrs=Attrs({"value": constants[node.name]})) if node.name in constants else node
                for node in sorted(part.nodes, key=_serial)
            ]
            return replace(part, nodes=tuple(nodes))

        inputs = {}
        for node in graph.nodes:
            if node.op == "parameter":
                number = int(node.attrs["number"])
                inputs[number] = convert(self.inputs[number], numpy_type(node.shape.dtype)).reshape(node.shape.dims)
        computations = {name: complete(part) for name, part in graph.computations.items()}
        return replace(complete(graph), computations=computations, inputs=inputs)

    def _json_constants(self) -> Iterator[tuple[str, str]]:
        decoder = json.JSONDecoder()
        for match in _JSON_CONSTANT.finditer(self.json):
            instruction, _ = decoder.raw_decode(self.json, match.start())
            yield f"%{instruction['name']}", f"{{{', '.join(_elements(instruction['literal']))}}}"

    def _lazy_constants(self, graph: Graph) -> Iterator[tuple[str, str]]:
        """Nodes are lowered in the order in which they are printed. A constant that a lowering adds has no node."""
        if not self.lazy_text:
            return
        printed = [node for node in parse(self.lazy_text)[0].nodes if "{" in node.attrs.get("value", "")]
        elided = sorted((node for node in graph.nodes if ELIDED in node.text), key=_serial)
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
