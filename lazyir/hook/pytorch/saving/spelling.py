"""Torch functions and their arguments, as a capture writes them."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch

from lazyir.captures.functions import NAMESPACES, TIE, is_allowed
from lazyir.hook.pytorch.functions import describe


class Unrepeatable(Exception):
    """A script cannot make this call. The message says why."""


def function_name(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "")
    if name == "_tied":
        return TIE
    if name in ("__get__", "__set__"):
        spellings = [f"torch.Tensor{describe(function).name.removesuffix(' =')}.{name}"]
    elif isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        spellings = [f"torch.ops.{function}"]
    else:
        spaces = {space: reduce(getattr, space.split(".")[1:], torch) for space in NAMESPACES}
        names = dict.fromkeys((name.partition("_")[2], name))  # `torch.linalg.norm` calls itself `linalg_norm`.
        spellings = [f"{space}.{n}" for space, holder in spaces.items() for n in names if _has(holder, n, function)]
        spellings += [f"torch.Tensor.{n}" for n, method in vars(torch.Tensor).items() if method is function]
    for spelling in filter(is_allowed, spellings):
        return spelling
    raise Unrepeatable(f"`{name}` is not one of torch's own computing functions")


def _has(holder: Any, name: str, function: Callable[..., Any]) -> bool:
    """Some functions are public only through a wrapper of the same name."""
    found = getattr(holder, name, None)
    inner = getattr(found, "__closure__", None) or ()
    methods = (getattr(torch._C._TensorBase, name, None),) if holder is torch.Tensor else ()
    return any(x is function for x in (found, *methods, *(cell.cell_contents for cell in inner)))


def encoded(value: Any, tensor: Callable[[Any], int | None], device: str) -> Any:
    """`value` as JSON. `tensor` numbers what stands for a tensor, and gives None for anything else."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | torch.device) and str(value).partition(":")[0] == device:
        return {"device": True}
    if isinstance(value, torch.device):
        return value.type
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        items = [encoded(item, tensor, device) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, slice):
        return {"slice": [encoded(item, tensor, device) for item in (value.start, value.stop, value.step)]}
    if isinstance(value, float):
        return {"float": str(value)}
    if isinstance(value, complex):
        return {"complex": [encoded(part, tensor, device) for part in (value.real, value.imag)]}
    if value is Ellipsis:
        return {"ellipsis": True}
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        return {"torch": str(value).removeprefix("torch.")}
    if (number := tensor(value)) is None:
        kind = "large CPU tensor" if value is NotImplemented else type(value).__name__
        raise Unrepeatable(f"one of the calls takes a {kind}, which a capture does not hold")
    return {"tensor": number}
