"""Follow what happens to parameters outside any torch call."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import torch

from lazyir.hook.patches import replaced

Tied = Callable[[Sequence[torch.Tensor]], None]


@contextmanager
def following_modules(untied: Tied, swapping: Callable[[torch.Tensor], None]) -> Iterator[None]:
    """Report each shared parameter that `Module.to` makes several of, and each tensor that is about to be swapped."""
    apply, thread = torch.nn.Module._apply, threading.local()

    @wraps(apply)
    def _apply(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        depth = getattr(thread, "depth", 0)
        shared = [] if depth else _shared(module)
        thread.depth = depth + 1
        try:
            result = apply(module, *args, **kwargs)
        finally:
            thread.depth = depth
        for places in shared:
            parameters = {id(p): p for p in (owner._parameters[name] for owner, name in places)}
            if len(parameters) > 1:
                untied(list(parameters.values()))
        return result

    with ExitStack() as stack:
        stack.enter_context(replaced(torch.nn.Module, "_apply", _apply))
        if swap := getattr(torch.utils, "swap_tensors", None):

            @wraps(swap)
            def swap_tensors(t1: torch.Tensor, t2: torch.Tensor) -> None:  # It refuses weakly referenced tensors.
                swapping(t1)
                swapping(t2)
                swap(t1, t2)

            stack.enter_context(replaced(torch.utils, "swap_tensors", swap_tensors))
        yield


def _shared(module: torch.nn.Module) -> list[list[tuple[torch.nn.Module, str]]]:
    """For each parameter that several modules hold, where they hold it."""
    places: dict[int, list[tuple[torch.nn.Module, str]]] = {}
    for owner in module.modules():
        for name, parameter in owner._parameters.items():
            if parameter is not None:
                places.setdefault(id(parameter), []).append((owner, name))
    return [group for group in places.values() if len(group) > 1]
