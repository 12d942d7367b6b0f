"""Follow what happens to parameters outside any torch call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any
from unittest.mock import patch

import torch

Tied = Callable[[Sequence[torch.Tensor]], None]


@contextmanager
def following_modules(untied: Tied, swapping: Callable[[torch.Tensor], None]) -> Iterator[None]:
    """Report each shared parameter that `Module.to` makes several of, and each tensor that is about to be swapped."""
    apply, depth = torch.nn.Module._apply, 0

    @wraps(apply)
    def _apply(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        shared = [] if depth else _shared(module)
        depth += 1
        try:
            result = apply(module, *args, **kwargs)
        finally:
            depth -= 1
        for places in shared:
            parameters = {id(p): p for p in (owner._parameters[name] for owner, name in places)}
            if len(parameters) > 1:
                untied(list(parameters.values()))
        return result

    with ExitStack() as stack:
        stack.enter_context(patch.object(torch.nn.Module, "_apply", _apply))
        if swap := getattr(torch.utils, "swap_tensors", None):

            @wraps(swap)
            def swap_tensors(t1: torch.Tensor, t2: torch.Tensor) -> None:  # It refuses weakly referenced tensors.
                swapping(t1)
                swapping(t2)
                swap(t1, t2)

            stack.enter_context(patch.object(torch.utils, "swap_tensors", swap_tensors))
        yield


def _shared(module: torch.nn.Module) -> list[list[tuple[torch.nn.Module, str]]]:
    """For each parameter that several modules hold, where they hold it."""
    places: dict[int, list[tuple[torch.nn.Module, str]]] = {}
    for owner in module.modules():
        for name, parameter in owner._parameters.items():
            if parameter is not None:
                places.setdefault(id(parameter), []).append((owner, name))
    return [group for group in places.values() if len(group) > 1]
