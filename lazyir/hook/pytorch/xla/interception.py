"""Route whatever makes torch-xla compile or run a graph to the watch of the calling thread."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any, Protocol

import torch
import torch_xla

from lazyir.hook.patches import replaced
from lazyir.hook.pytorch.attempt import Attempt

_C = torch_xla._XLAC


class CompiledRun:
    """One run of a graph of `torch.compile`, as the frame of torch-xla's bridge knows it."""

    def __init__(self, key: bytes, bridge: FrameType) -> None:
        self.key, self._bridge = key, bridge.f_locals

    @property
    def module(self) -> torch.fx.GraphModule:
        return self._bridge["xla_model"]

    @property
    def arguments(self) -> Sequence[Any]:
        return tuple(self._bridge["args"])

    def outputs(self, results: Sequence[torch.Tensor]) -> list[Any]:
        """What `module` returns, but for each None. The executable leaves out repeats, and adds updated arguments."""
        handler = self._bridge.get("special_return_handler") or self._bridge["dumb_return_handler"]
        tensors = [argument for argument in self.arguments if isinstance(argument, torch.Tensor)]
        return list(handler.addDumbReturn(tensors, list(results)))[len(self._bridge["xla_args_need_update"]) :]


class Interceptor(Protocol):
    """`run` makes the program's call. If a method leaves that out, it is made afterwards."""

    def failed(self, error: Exception) -> None:
        """One of the other methods raised, and `run` did not."""

    def step(self, run: Callable[[], None]) -> None:
        """All live tensors are computed."""

    def sync(self, run: Callable[[], None], tensors: Sequence[torch.Tensor]) -> None: ...

    def prepare(self, run: Callable[[], None], module: torch.fx.GraphModule | None) -> None:
        """The executable for a graph of `torch.compile` is compiled, or found in the cache."""

    def placeholder(self, run: Callable[[], Any]) -> None:
        """A tensor without values is made."""

    def execute(self, run: Callable[[], Any], compiled: CompiledRun) -> None: ...


@contextmanager
def intercepting(interceptor: Callable[[], Interceptor | None]) -> Iterator[None]:
    """Route whatever compiles or runs a graph to the calling thread's `interceptor()`."""

    def routed(name: str, route: Callable[[Interceptor, Callable[[], Any], Any, FrameType], None]) -> Any:
        if not (original := getattr(_C, name, None)):  # An older release.
            return nullcontext()

        def call(*args: Any, **kwargs: Any) -> Any:
            if not (target := interceptor()):
                return original(*args, **kwargs)
            first, caller = args[0] if args else next(iter(kwargs.values()), None), sys._getframe(1)
            return Attempt(original, args, kwargs).through(lambda run: route(target, run, first, caller), target.failed)

        return replaced(_C, name, call)

    with (
        routed("_xla_step_marker", lambda to, run, *_: to.step(run)),
        routed("_xla_sync_multi", lambda to, run, tensors, _: to.sync(run, tensors)),
        routed("_xla_warm_up_cache", lambda to, run, _, caller: to.prepare(run, caller.f_locals.get("xla_model"))),
        routed("_run_cached_graph", lambda to, run, key, caller: to.execute(run, CompiledRun(key, caller))),
        routed("_xla_create_placeholder_tensor", lambda to, run, *_: to.placeholder(run)),
    ):
        yield
