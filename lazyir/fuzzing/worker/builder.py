"""Build a program statement by statement, running each in eager PyTorch as it is added."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from lazyir.fuzzing.programs import Role, Statement, Values
from lazyir.fuzzing.worker.samples import DTYPES, MOST_ELEMENTS, values_of
from lazyir.fuzzing.worker.undefined import OnlyDefined

_VARIABLE = re.compile(r"\bx\d+\b")
_RESULT_DTYPES = (*DTYPES, "int8", "int16", "complex128")


class Builder:
    """Its methods raise for a statement that is not valid. `attempt` then takes back what was added."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.variables: dict[str, torch.Tensor] = {}
        self.kernels: dict[str, set[str]] = {}
        """What each op has run."""

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Keep the statements of the block only if all of them are valid."""
        count = len(self.statements)
        try:
            yield
            self._run_all()  # PyTorch skips some of its checks under a dispatch mode.
        except Exception:
            del self.statements[count:]
            self._run_all()  # A call may have written before it raised.

    def _run_all(self) -> None:
        self.variables = {}
        for statement in self.statements:
            self._run(statement.text if statement.role != "sync" else "")

    def input(self, values: Values) -> str:
        statement = Statement.input(name := self.next_name(), values)
        self._run(statement.text)
        _checked_values(self.variables[name])
        self.statements.append(statement)
        return name

    def assign(self, role: Role, op: str, expression: str) -> list[str]:
        """Give a variable to each tensor that `expression` returns."""
        with OnlyDefined():
            result = self.value_of(expression)
        if isinstance(result, bool | int | float | complex):
            return self.add("read", op, f"{self.next_name()} = torch.tensor({expression})")
        if isinstance(result, torch.Tensor):
            return self.add(role, op, f"{self.next_name()} = {expression}")
        names = [self.next_name(n) if isinstance(x, torch.Tensor) else "_" for n, x in enumerate(result)]
        return self.add(role, op, f"[{', '.join(names)}] = {expression}")

    def add(self, role: Role, op: str, text: str) -> list[str]:
        """Returns the variables that `text` makes."""
        mentioned = list(dict.fromkeys(_VARIABLE.findall(text)))
        reads = {name: values_of(self.variables[name]) for name in mentioned if name in self.variables}
        with OnlyDefined() as mode:
            self._run(text)
        makes = {name: _checked_values(self.variables[name]) for name in mentioned if name not in reads}
        self.kernels.setdefault(op, set()).update(mode.kernels)
        self.statements.append(Statement(role, text, op, reads, makes))
        return list(makes)

    def next_name(self, skipped: int = 0) -> str:
        last = max((int(name[1:]) for name in self.variables), default=-1)
        return f"x{last + 1 + skipped}"

    def value_of(self, expression: str) -> Any:
        return eval(expression, _globals(), self.variables)

    def _run(self, text: str) -> None:
        exec(text, _globals(), self.variables)
        self.variables.pop("_", None)


def _globals() -> dict[str, Any]:
    return {"torch": torch, "device": torch.device("cpu")}


def _checked_values(tensor: torch.Tensor) -> Values:
    if tensor.numel() > MOST_ELEMENTS or str(tensor.dtype).removeprefix("torch.") not in _RESULT_DTYPES:
        raise ValueError("the tensor is too large, or has a type that few devices have")
    return values_of(tensor)
