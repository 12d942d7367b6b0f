"""Run eager PyTorch, and refuse what it leaves undefined: a device that answers otherwise there has no fault."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lazyir.hook.pytorch.functions import leaves

_SHIFT = re.compile(r"(left_|right_|_[lr]|_i[lr])shift")
_FACTORISATION = re.compile(r"linalg_(?!vector_norm|cross)|cholesky|solve|lu_|geqrf|ormqr")
_NEEDS_FULL_RANK = re.compile(r"linalg_(slogdet|inv_ex|solve_ex)")


class Undefined(Exception):
    """PyTorch promises no particular result for this call."""


class OnlyDefined(TorchDispatchMode):  # type: ignore[misc]
    """Raises `Undefined` in place of such a call."""

    def __init__(self) -> None:
        super().__init__()
        self.kernels: set[str] = set()
        """Those that were run, each with the type of its first operand."""

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, operands = kwargs or {}, tensors_in((args, kwargs))
        if why := _why_undefined(kernel, args, kwargs, operands):
            raise Undefined(why)
        self.kernels.add(" ".join([str(kernel), *(str(x.dtype) for x in operands[:1])]))
        state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in kernel.tags else None
        result = kernel(*args, **kwargs)
        if state is not None and not torch.equal(state, torch.get_rng_state()):
            raise Undefined("each device draws its own random numbers")
        return result


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def _why_undefined(kernel: Any, args: Any, kwargs: Mapping[str, Any], operands: Sequence[torch.Tensor]) -> str | None:
    name, arguments = kernel.overloadpacket.__name__, kernel._schema.arguments
    given = dict(zip((argument.name for argument in arguments), args, strict=False)) | dict(kwargs)
    written = tensors_in([given.get(x.name) for x in arguments if x.alias_info and x.alias_info.is_write])
    dtype = args[0].dtype if name == "copy_" else given.get("dtype")
    sources = operands[1:] if name == "copy_" else () if name.startswith("new_") or "_like" in name else operands
    if isinstance(dtype, torch.dtype) and not all(_fits(x, dtype) for x in sources):
        return "a float is cast to an integer type that cannot hold it"
    if _SHIFT.search(name) and not _is_shift(args[1], args[0]):
        return "a shift is negative, or as wide as its type"
    if _FACTORISATION.search(name) and not all(x.isfinite().all() for x in operands):
        return "a matrix to factorise is not finite"
    if _NEEDS_FULL_RANK.search(name) and _is_singular(operands[0]):
        return "rounding decides the result for a singular matrix"
    if torch.Tag.inplace_view not in kernel.tags and any(_overlaps(x, operands) for x in written):
        return "the tensor that is written overlaps itself or an operand"
    return None


def _fits(tensor: torch.Tensor, dtype: torch.dtype) -> bool:
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        return True
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return True
    values, limits = tensor.real.double(), torch.iinfo(dtype)
    return bool(((values > limits.min - 1.0) & (values < limits.max + 1.0)).all())


def _is_singular(matrices: torch.Tensor) -> bool:
    return bool((torch.linalg.matrix_rank(matrices.detach()) < matrices.shape[-1]).any())


def _is_shift(amount: Any, shifted: Any) -> bool:
    amounts, bits = torch.as_tensor(amount), 8 * torch.as_tensor(shifted).element_size()
    return bool(((amounts >= 0) & (amounts < bits)).all())


def _overlaps(written: torch.Tensor, operands: Sequence[torch.Tensor]) -> bool:
    own, storage = _addresses(written), written.untyped_storage().data_ptr()
    others = [x for x in operands if x is not written and x.untyped_storage().data_ptr() == storage]
    return len(set(own)) < len(own) or any(set(own) & set(_addresses(x)) for x in others)


def _addresses(tensor: torch.Tensor) -> list[int]:
    """The place of each element in the storage."""
    places = torch.arange(tensor.untyped_storage().nbytes() // tensor.element_size())
    return list(places.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).flatten().tolist())
