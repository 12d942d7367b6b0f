"""See every torch call of one thread."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from itertools import islice
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

Handler = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_SKIPS_INDEXING = torch.__version__ < "2.3"
"""Older releases do not show a mode `x[i]`, only the calls that it is made of."""


class Mode(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, handle: Handler) -> None:
        super().__init__()
        self._handle = handle

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handle(function, args, kwargs or {})

    @property
    def on(self) -> bool:
        """Whether this thread's calls reach it. Inside one of them, they do not."""
        return self in _get_current_function_mode_stack()

    def turn(self, on: bool) -> None:
        """Unlike `with`, this leaves in place the modes that the program has entered since."""
        stack = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())][::-1]
        others = [mode for mode in stack if mode is not self]
        default_device = getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None)
        lowest = int(bool(others) and others[0] is getattr(default_device, "device_context", default_device))
        for mode in (*others[:lowest], *[self] * on, *others[lowest:]):
            torch._C._push_on_torch_function_stack(mode)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        was_on = self.on
        self.turn(False)
        try:
            yield
        finally:
            if was_on:
                self.turn(True)

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            for name in ("__getitem__", "__setitem__") if _SKIPS_INDEXING else ():
                stack.enter_context(patch.object(torch.Tensor, name, self._shown(getattr(torch.Tensor, name))))
            for layer in (torch.nn.MultiheadAttention, torch.nn.TransformerEncoderLayer, torch.nn.TransformerEncoder):
                stack.enter_context(patch.object(layer, "forward", self._hidden_on_cpu(layer.forward)))
            stack.callback(self.turn, False)
            yield

    def _shown(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def shown(*args: Any) -> Any:
            if not (torch._C._is_torch_function_mode_enabled() and self.on):
                return method(*args)
            with self.suspended():
                return self._handle(method, args, {})

        return shown

    def _hidden_on_cpu(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        """These layers give up their fused CPU kernel when any mode is on, and that changes their last bits."""

        @wraps(forward)
        def hidden(layer: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
            if layer.training or not all(parameter.is_cpu for parameter in islice(layer.parameters(), 1)):
                return forward(layer, *args, **kwargs)
            with self.suspended():
                return forward(layer, *args, **kwargs)

        return hidden
