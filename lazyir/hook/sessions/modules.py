"""Follow what happens to parameters outside any torch call."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import torch

from lazyir.hook.patches import replaced

Place = tuple[torch.nn.Module, str]
Tied = Callable[[Sequence[torch.Tensor]], None]
Replaced = Callable[[Sequence[tuple[torch.Tensor, Place]]], None]


@contextmanager
def following_modules(moved: Replaced, untied: Tied, swapping: Callable[[torch.Tensor], None]) -> Iterator[None]:
    """Report the parameters that `Module.to` replaces or makes several of, and each tensor about to be swapped."""
    apply, thread = torch.nn.Module._apply, threading.local()

    @wraps(apply)
    def _apply(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        depth = getattr(thread, "depth", 0)
        held = {} if depth else _places(module)
        thread.depth = depth + 1
        try:
            result = apply(module, *args, **kwargs)
        finally:
            thread.depth = depth
        if gone := [
            (old, (owner, name)) for old, [(owner, name), *_] in held.items() if owner._parameters[name] is not old
        ]:
            moved(gone)
        for places in held.values():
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


def _places(module: torch.nn.Module) -> dict[torch.Tensor, list[Place]]:
    """Where each parameter is held."""
    places: dict[torch.Tensor, list[Place]] = {}
    for owner in module.modules():
        for name, parameter in owner._parameters.items():
            if parameter is not None:
                places.setdefault(parameter, []).append((owner, name))
    return places
