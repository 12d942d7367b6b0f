"""Write lines of the transcript down as the statements of a replay."""

from collections.abc import Callable, Hashable, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch

from lazyir.captures.capture import Replay, Statement, Tensor
from lazyir.captures.functions import GRAD, TIE
from lazyir.hook.pytorch.arrays import array_of
from lazyir.hook.pytorch.functions import is_pointwise
from lazyir.hook.pytorch.saving.spelling import Unrepeatable, encoded, function_name
from lazyir.hook.pytorch.saving.transcript import Line, State, Variable

Supply = Callable[[Variable | None, State], Tensor]
"""Gives the tensor for an operand that no chosen call makes."""


class Writer:
    """Collects statements. `key` says which operands are one tensor."""

    def __init__(self, supply: Supply, key: Callable[[Variable | None, State], Hashable], first: int = 0) -> None:
        self._supply, self._key, self._fresh = supply, key, count(first)
        self.numbers: dict[Hashable, int] = {}
        self.tensors: dict[int, Tensor] = {}
        self.calls: list[Statement] = []
        self.lines: list[Line] = []

    def add(self, line: Line) -> list[int]:
        """Write `line`, and return the numbers of what it made."""
        self.lines.append(line)
        numbers = {variable: self.operand(variable, state) for variable, state in line.reads.items()}
        made = self._backward(line, numbers) if line.forward else self._forward(line, numbers)
        variables: Sequence[Variable | None] = [None] * len(made) if line.forward else line.outputs
        for variable, step, number in zip(variables, line.made, made, strict=True):
            self.numbers[self._key(variable, State((), None, step))] = number
        return made

    def operand(self, variable: Variable | None, state: State) -> int:
        key = self._key(variable, state)
        if key not in self.numbers:
            self.numbers[key] = self._tensor(self._supply(variable, state))
        return self.numbers[key]

    def call(self, function: str, *args: Any, results: int = 1, **kwargs: Any) -> list[int]:
        self.calls.append(Statement(function, args, kwargs, [next(self._fresh) for _ in range(results)]))
        return list(self.calls[-1].results)

    def replay(self, observed: Sequence[int]) -> Replay:
        last = self.lines[-1]
        pointwise = bool(self.tensors) and all(map(_is_pointwise, self.lines))
        dtype = str(last.default_dtype).removeprefix("torch.")
        autocast = any(line.autocast for line in self.lines)
        return Replay(self.tensors, self.calls, observed, pointwise, autocast, dtype, last.device)

    def _tensor(self, tensor: Tensor) -> int:
        self.tensors[number := next(self._fresh)] = tensor
        return number

    def _forward(self, line: Line, numbers: dict[Variable, int]) -> list[int]:
        def tensor(value: Any) -> int | None:
            if isinstance(value, torch.Tensor | np.ndarray):
                return self._tensor(Tensor(value if isinstance(value, np.ndarray) else array_of(value), False))
            return numbers[value] if isinstance(value, Variable) else None

        name = function_name(line.function)
        args = [encoded(value, tensor, line.device) for value in line.arguments[0]]
        kwargs = {key: encoded(value, tensor, line.device) for key, value in line.arguments[1].items()}
        if name == TIE:
            made = self.call(TIE, args[0], results=len(line.results) + 1)
            self.numbers[self._key(line.operands[0], line.reads[line.operands[0]])] = made[0]
            return made[1:]
        kept = all(variable in line.written for variable in line.results)
        results = [] if kept else [next(self._fresh) for _ in line.results]
        self.calls.append(Statement(name, args, kwargs, results))
        numbers |= zip(line.results, results, strict=False)
        return [numbers[variable] for variable in line.outputs]

    def _backward(self, line: Line, numbers: dict[Variable, int]) -> list[int]:
        if line.bases:
            raise Unrepeatable("it is the gradient of a write to a view")
        positions = list(dict.fromkeys(line.outgoing))
        leaves = [{"tensor": numbers[line.operands[position]]} for position in positions]
        for leaf in leaves:
            self.call("torch.Tensor.requires_grad_", leaf, results=0)
        for variable in line.written:
            (numbers[variable],) = self.call("torch.Tensor.clone", {"tensor": numbers[variable]})
        made = self._forward(line, numbers)
        outputs = [{"tensor": made[position]} for position in line.incoming]
        seeds = [{"tensor": self.operand(None, state)} for state in line.incoming.values()]
        found = self.call(GRAD, outputs, leaves, seeds, results=len(leaves))
        return [found[positions.index(position)] for position in line.outgoing]


def _is_pointwise(line: Line) -> bool:
    """The gradient of an operand that was broadcast is a sum, and `where` of one operand gives indices."""
    shapes = {line.reads[line.operands[position]].shape for position in line.outgoing}
    summed = any({state.shape} != shapes for state in line.incoming.values())
    finds = line.site.name == "where" and len(line.arguments[0]) + len(line.arguments[1]) == 1
    return is_pointwise(line.function) and len(line.outputs) == 1 and not (line.bases or summed or finds)
