"""The public functions. They join the stages."""

from collections.abc import Iterable, Sequence

import numpy as np

from lazyir.findings import Report
from lazyir.interp.binding import Inputs, bind, root_refs
from lazyir.interp.evaluate import evaluate, evaluate_replicas
from lazyir.interp.kernels import Precision
from lazyir.interp.values import leaves
from lazyir.ir import Graph
from lazyir.ops.dtypes import Array
from lazyir.ops.program import Value
from lazyir.ops.resolve import Supplied, resolve
from lazyir.parser import load, parse
from lazyir.verify.check import check as _check

__all__ = ["check", "load", "parse", "run"]


def run(
    graph: Graph,
    inputs: Inputs | Sequence[Inputs] | None = None,
    outputs: Sequence[str] | None = None,
    *,
    attributes: Supplied | None = None,
    guess: bool = False,
    precision: Precision = "device",
) -> list[Array] | list[list[Array]]:
    """Run `graph` in NumPy."""
    program = resolve(graph, attributes)
    wanted = root_refs(program) if outputs is None else [program.find(name) for name in outputs]
    if isinstance(inputs, Sequence):
        each = [bind(program, replica, precision) for replica in inputs]
        return [_flat(r) for r in evaluate_replicas(program, each, wanted, precision=precision, guess=guess)]
    return _flat(evaluate(program, bind(program, inputs or {}, precision), wanted, precision=precision, guess=guess))


def _flat(values: Iterable[Value]) -> list[Array]:
    return [np.array(x) for x in leaves(*values)]


def check(graphs: Graph | Iterable[Graph]) -> Report:
    """Apply every rule."""
    return _check([graphs] if isinstance(graphs, Graph) else graphs)
