"""A small strided backend under the name `lazy`, whose tensors are backed by CPU memory. `FAULTS` turns on its bugs.

It registers kernels for good, so it needs a process of its own.
"""

import torch
from torch.utils._pytree import tree_map

DEVICE = torch.device("lazy", 0)
FAULTS = set()
aten = torch.ops.aten

_memory = {}
"""By the device's storage: that storage, kept so that its address is not used again, and the CPU's."""


class _Shell(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    __torch_dispatch__ = None


def _from_cpu(x):
    with torch._C._DisableTorchDispatch():
        layout = {"strides": x.stride(), "storage_offset": x.storage_offset(), "dtype": x.dtype, "device": DEVICE}
        tensor = torch.Tensor._make_subclass(
            torch.Tensor, torch.Tensor._make_wrapper_subclass(_Shell, x.shape, **layout)
        )
    _memory[tensor.untyped_storage()._cdata] = tensor.untyped_storage(), x.untyped_storage()
    return tensor


def _to_cpu(x):
    if isinstance(x, torch.device):
        return torch.device("cpu")
    if not (isinstance(x, torch.Tensor) and x.device == DEVICE):
        return x
    storage = _memory[x.untyped_storage()._cdata][1]
    return torch.empty(0, dtype=x.dtype).set_(storage, x.storage_offset(), x.shape, x.stride())


def _kernel(op):
    def run(*args, **kwargs):
        if op.is_view:
            return op._op_dk(torch._C.DispatchKey.CPU, *args, **kwargs)
        result = op(*tree_map(_to_cpu, args), **tree_map(_to_cpu, kwargs))
        if op is aten.avg_pool2d.default and "channels-last" in FAULTS:
            result = result.contiguous().as_strided(result.shape, result.stride())
        if op.__name__.partition(".")[0].endswith("_"):
            return args[0]
        return tree_map(lambda x: _from_cpu(x) if isinstance(x, torch.Tensor) else x, result)

    return run


def _unsqueeze(x, dim):
    dim, sizes, strides = dim % (x.dim() + 1), list(x.shape), list(x.stride())
    strides.insert(dim, 1 if dim == x.dim() or "strides" in FAULTS else sizes[dim] * strides[dim])
    sizes.insert(dim, 1)
    return x.as_strided(sizes, strides)


def _copy(source, target, non_blocking=False):
    _to_cpu(target).copy_(_to_cpu(source))
    return target


_library = torch.library.Library("aten", "IMPL", "Lazy")
_library.impl("unsqueeze", _unsqueeze)
_library.impl("_copy_from", _copy)
_KEYS = ("CPU", "CompositeExplicitAutogradNonFunctional")
_names = {name for key in _KEYS for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)}
for _name in (*_names, "aten::convolution", "aten::convolution_backward"):
    _space, _, _name = _name.partition("::")
    _packet, _, _overload = _name.partition(".")
    if _space == "aten" and _packet != "copy_":
        _library.impl(_name, _kernel(getattr(getattr(aten, _packet), _overload or "default")))
