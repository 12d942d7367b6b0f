"""Make a logged call again, on the CPU."""

import re
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lazyir.hook.arrays import borrowed, numpy_dtype, tensor_of
from lazyir.hook.calls import Call, Pin, Slot
from lazyir.hook.functions import leaves, map_leaves
from lazyir.hook.recording.recorder import names_device
from lazyir.ops.dtypes import Array, convert

Widening = Mapping[torch.dtype, torch.dtype]
DOUBLE: Widening = {
    **dict.fromkeys((torch.bfloat16, torch.float16, torch.float32), torch.float64),
    torch.complex64: torch.complex128,
}
SINGLE: Widening = dict.fromkeys((torch.bfloat16, torch.float16), torch.float32)

_NO_KERNEL = re.compile(r"not implemented for|not supported on CPU|Could not run|requires compiling|Half on CPU")
_MOST_VALIDATED = 1 << 14
_FILLS = {"bernoulli_", "uniform_", "normal_"}
_MAKES = {"bernoulli", "normal", "rand", "randn", "rand_like", "randn_like"}


class Incomparable(Exception):
    """Eager PyTorch has no answer to compare with. The message says why."""


def run(call: Call, tensors: Mapping[Slot, torch.Tensor], device: str, widening: Widening | None = None) -> list[Any]:
    """The tensors that `call` returns for `tensors`. With `widening`, CPU operands and types are widened to match."""
    wider = widening or {}

    def on_cpu(value: Any) -> Any:
        if isinstance(value, Slot):
            return tensors[value]
        if isinstance(value, torch.Tensor):
            return value.to(wider.get(value.dtype, value.dtype), copy=value.dim() > 0)
        if isinstance(value, torch.dtype):
            return wider.get(value, value)
        return torch.device("cpu") if names_device(value, device) else value

    args, kwargs = map_leaves(call.arguments, on_cpu)
    try:
        with _default_dtype(call.default_dtype), _DeviceDraws(call) if call.random else nullcontext():
            result = call.function(*args, **kwargs)
    except (NotImplementedError, RuntimeError) as error:
        if isinstance(error, NotImplementedError) or _NO_KERNEL.search(str(error)):
            raise Incomparable(f"eager PyTorch has no CPU kernel for it: {first_line(error)}") from None
        raise
    results = [leaf for leaf in leaves(result) if isinstance(leaf, torch.Tensor)]
    if not all(tensor.is_cpu for tensor in results):
        raise Incomparable("it moves a tensor to another device")
    return results


def copies(call: Call, widening: Widening, read_only: Container[Slot] = ()) -> dict[Slot, torch.Tensor]:
    """Fresh, contiguous tensors with the values that `call` was given. Those `read_only` may share a pin's memory."""
    return {
        slot: (borrowed if slot in read_only else tensor_of)(value_of(pin), widening.get(pin.dtype, pin.dtype))
        for slot, pin in call.before.items()
    }


def require_as_declared(pins: Iterable[Pin]) -> None:
    """A faulty call can leave a tensor whose node has another shape, or more in it than the tensor's type can hold."""
    for pin in pins:
        value = value_of(pin)
        inexact = pin.dtype.is_floating_point or pin.dtype.is_complex
        if value.shape != pin.shape or not (inexact or np.array_equal(convert(value, numpy_dtype(pin.dtype)), value)):
            raise Incomparable("an earlier fault left an operand with a wrong shape or type")


def value_of(pin: Pin) -> Array:
    if pin.value is None:
        raise Incomparable(pin.lost or "its value was not captured")
    return pin.value


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    current = torch.get_default_dtype()
    if dtype != current:
        torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        if dtype != current:
            torch.set_default_dtype(current)


def _validate(op: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """Let eager reject a random op's arguments, by running it on small copies with a generator of its own."""
    small = all(x.numel() <= _MOST_VALIDATED for x in leaves(args) if isinstance(x, torch.Tensor))
    if small and any(part.name == "generator" and part.kwarg_only for part in op._schema.arguments):
        args, kwargs = map_leaves((args, kwargs), lambda x: x.clone() if isinstance(x, torch.Tensor) else x)
        op(*args, **kwargs | {"generator": torch.Generator()})


class _DeviceDraws(TorchDispatchMode):  # type: ignore[misc]
    """Answers each random op with what the device drew, so the CPU's generator is never touched.

    Only the draw is replaced. What a call then does with it, such as dropout's scaling, is still eager's own.
    """

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._call, self._draws = call, deque(call.draws)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch wraps the handler in a guard, and imports the whole compiler to do so.

    def __torch_dispatch__(self, op: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = op.overloadpacket.__name__  # type: ignore[attr-defined]
        if torch.Tag.nondeterministic_seeded not in op.tags:  # type: ignore[attr-defined]
            return op(*args, **kwargs)
        _validate(op, args, kwargs)
        if name in _FILLS:
            return args[0].copy_(self._next(args[0]))
        if name in _MAKES:
            on_meta = map_leaves(args, lambda x: x.to("meta") if isinstance(x, torch.Tensor) else x)
            options = {key: value for key, value in kwargs.items() if key != "generator"}
            if "out" not in options:
                made = op(*on_meta, **options | ({"device": "meta"} if "device" in options else {}))
                return self._next(made)
        if name == "native_dropout" and len(self._call.results) == 2:
            tensor, rate, train = args
            mask = tensor_of(value_of(self._call.after[self._call.results[1]]), torch.bool)
            return (tensor * mask * (1 / (1 - rate) if rate < 1 else 0), mask) if train is not False else op(*args)
        raise Incomparable(f"the device's draws for `{name}` cannot be handed to eager PyTorch")

    def _next(self, like: torch.Tensor) -> torch.Tensor:
        if not self._draws or value_of(self._draws[0]).size != like.numel():
            raise Incomparable("the device's random draws do not line up with eager's")
        return tensor_of(value_of(self._draws.popleft()).reshape(tuple(like.shape)), like.dtype)
