"""Share an analysis between the rules that need it."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from lazyir.ops.program import Program

T = TypeVar("T")


def once_per_program(analyse: Callable[[Program], T]) -> Callable[[Program], T]:
    """Keep the result for as long as its program lives. It must not refer to the program."""
    results: WeakKeyDictionary[Program, T] = WeakKeyDictionary()

    @wraps(analyse)
    def remembered(program: Program) -> T:
        if program not in results:
            results[program] = analyse(program)
        return results[program]

    return remembered
