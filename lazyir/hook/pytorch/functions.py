"""What a torch function does to its arguments, as far as its name tells."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import torch


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PASSIVE = _names("""
    size dim ndimension numel nelement element_size dim_order is_contiguous is_floating_point
    is_complex is_signed is_conj is_neg is_inference is_pinned is_shared is_same_size is_set_to has_names get_device
    data_ptr storage untyped_storage _typed_storage _is_view _is_zerotensor result_type requires_grad_ detach_
    retain_grad register_hook register_post_accumulate_grad_hook share_memory_ record_stream __len__ __hash__ __dir__
    __setstate__ device _parse_to _has_compatible_shallow_copy_type _set_grad_enabled _sync _is_functional_tensor
    _from_functional_tensor
""")
LAYOUT_QUESTIONS = _names("stride storage_offset")
"""Methods that read no values, but whose answer may differ from eager's, and which the program may act on."""
_VIEW_PROPERTIES = _names("data T mT H mH real imag")
_BACKWARD = _names("backward grad")
_MAY_SKIP_THE_COPY = _names("alias_copy detach_copy permute_copy squeeze_copy t_copy transpose_copy view_copy")
"""A device may return the operand itself, if the view changes nothing."""
_ALIASING = _names("data detach set_ unsafe_chunk unsafe_split unsafe_split_with_sizes") | _MAY_SKIP_THE_COPY
_OPAQUE = _names("__deepcopy__ __reduce_ex__ __repr__ __format__ apply_ map_ map2_")
_IN_PLACE = re.compile(r"_?[^_].*[^_]_|__(setitem|i(add|sub|mul|truediv|div|floordiv|mod|pow|and|or|xor|[lr]shift))__")
_RANDOM = re.compile(
    r"rand|normal_?$|uniform|bernoulli|nomial|poisson|cauchy|exponential|geometric|gamma$|dirichlet|rrelu|gumbel|dropout"
)
_POINTWISE = re.compile(
    r"[cs]?elu|floor_?div(ide)?|truediv|mod|(hard|soft|tanh)(shrink|sigmoid|swish|tanh|plus|sign)|leaky_relu|relu6|mish"
    r"|log_sigmoid|threshold"
)
"""The pointwise functions that torch does not tag as such."""
_TAKES_LAYOUT = _names("as_strided as_strided_ as_strided_copy as_strided_scatter set_")
_COMPUTING = re.compile(
    r"torch(\._C(\._\w+)?|\._tensor|\.functional|\.nn\.(functional|init)|\._ops\.(aten|torchvision))?|builtins"
)


class Function(NamedTuple):
    name: str
    passive: bool
    """It neither reads nor makes values."""
    writes: bool
    """It changes its first tensor argument."""
    aliases: bool
    """It can make tensors share memory without autograd calling one a view of the other."""
    backward: bool
    random: bool
    """It may draw from the CPU's generator even if the device's seed does not move."""
    repeatable: bool
    """Calling it again on CPU tensors does nothing but compute: it is no collective and no user's code."""

    @property
    def takes_layout(self) -> bool:
        """It is given strides and an offset."""
        return self.name in _TAKES_LAYOUT

    @property
    def sees_storage(self) -> bool:
        """It can reach elements of a tensor's memory that are not the tensor's own."""
        return self.takes_layout or self.name.startswith("resize")

    @property
    def handles_nan(self) -> bool:
        """Whether its purpose is to test for NaN or to replace it."""
        return "nan" in self.name or self.name in ("fmax", "fmin", "isfinite")


@lru_cache(maxsize=4096)
def describe(function: Callable[..., Any]) -> Function:
    name = getattr(function, "__name__", type(function).__name__)
    if name in ("__get__", "__set__", "__delete__"):
        descriptor = function.__self__  # type: ignore[attr-defined]
        attribute = getattr(descriptor, "fget", descriptor).__name__
        writes = name == "__set__"
        active = attribute in _VIEW_PROPERTIES
        return Function(f".{attribute}{' =' * writes}", not active, writes, attribute in _ALIASING, False, False, True)
    if isinstance(function, torch._ops.OpOverload):
        name = name.partition(".")[0]
    module = getattr(function, "__module__", None) or "builtins"
    repeatable = bool(_COMPUTING.fullmatch(module)) and name not in _OPAQUE and "c10d" not in module
    writes, random = bool(_IN_PLACE.fullmatch(name)), bool(_RANDOM.search(name))
    return Function(name, name in _PASSIVE, writes, name in _ALIASING, name in _BACKWARD, random, repeatable)


@lru_cache(maxsize=4096)
def is_pointwise(function: Callable[..., Any]) -> bool:
    name = describe(function).name
    plain = name.strip("_")
    for candidate in (plain, plain[1:]) if name.startswith(("__r", "__i")) else (plain,):
        packet = getattr(torch.ops.aten, candidate, None)
        overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
        tagged = any(torch.Tag.pointwise in overload.tags for overload in overloads)
        if _POINTWISE.fullmatch(candidate) or (tagged and candidate not in ("clone", "max", "min")):
            return True
    return False


def names_device(value: Any, kind: str) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == kind


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to everything inside its lists, tuples, dicts and slices."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([map_leaves(item, change) for item in value])
    if kind is dict:
        return {key: map_leaves(item, change) for key, item in value.items()}
    if kind is slice:
        return slice(*map_leaves((value.start, value.stop, value.step), change))
    if isinstance(value, tuple | list) and kind is not torch.Size:
        return tuple([map_leaves(item, change) for item in value])
    return change(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(value, found.append)
    return found
