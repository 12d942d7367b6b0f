"""Follow what happens to parameters outside any torch call."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any
from weakref import ref

import torch

from lazyir.hook.patches import replaced

Place = tuple[torch.nn.Module, str]
Tied = Callable[[Mapping[str, torch.Tensor]], None]
Replaced = Callable[[Sequence[tuple[torch.Tensor, Place]]], None]


@contextmanager
def following_modules(moved: Replaced, untied: Tied, swapping: Callable[[torch.Tensor], None]) -> Iterator[None]:
    """Report the parameters that `Module.to` replaces or makes several of, and each tensor about to be swapped."""
    apply, thread = torch.nn.Module._apply, threading.local()

    @wraps(apply)
    def _apply(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        depth = getattr(thread, "depth", 0)
        held = [] if depth else _places(module)
        thread.depth = depth + 1
        try:
            result = apply(module, *args, **kwargs)
        finally:
            thread.depth = depth
        gone = []
        for earlier, places in held:
            parameters = {path: owner._parameters[name] for path, (owner, name) in places.items()}
            first = next(iter(places))
            if (old := earlier()) is not None and old is not parameters[first]:
                gone.append((old, places[first]))
            if len(set(map(id, parameters.values()))) > 1:
                untied(parameters)
        if gone:
            moved(gone)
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


def _places(module: torch.nn.Module) -> list[tuple[Callable[[], Any], dict[str, Place]]]:
    """Each parameter, with where it is held by each of its names. It may be freed as soon as it is moved."""
    places: dict[torch.Tensor, dict[str, Place]] = {}
    for path, owner in module.named_modules():
        for name, parameter in owner._parameters.items():
            if parameter is not None:
                places.setdefault(parameter, {})[f"{path}.{name}".lstrip(".")] = owner, name
    return [(ref(parameter), where) for parameter, where in places.items()]
