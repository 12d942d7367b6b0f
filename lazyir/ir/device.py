"""What XLA leaves to each backend, and what the known backends choose. `docs/limits.md` gives the sources."""

import re
from dataclasses import dataclass, replace
from typing import Literal, get_args

Choice = Literal["nan", "random", "order", "padding", "clamp", "power"]
"""`nan`: whether `maximum` and `minimum` pass on a NaN. `random`: the default generator of random bits. `order`: which
of several writes to one element lands, and how an unstable sort orders equal keys. `padding`: whether a
convolution multiplies its padding by weights that are not finite, or skips it. `clamp`: which NaN a clamp
keeps, on a device that drops some. `power`: what the integer -1 to a negative power is."""
NEVER_KNOWN: frozenset[Choice] = frozenset(("padding", "clamp", "power"))
"""These vary from op to op, even on one device."""


@dataclass(frozen=True)
class Device:
    """One backend. A choice that is `unknown` still has a value here, which the interpreter takes as an assumption."""

    name: str
    drops_nan: bool = False
    """`maximum` and `minimum` ignore a NaN in their second operand, so their reductions never return one."""
    product_epsilon: float = 0.0
    """The operands of a float32 product or convolution may be rounded to this spacing."""
    dense_gather_limit: int = 0
    """torch-xla lowers `gather` along a dimension of up to this size to a masked sum."""
    dense_scatter_factor: int = 0
    """It lowers `scatter` likewise, unless the target has more than so many elements for each index."""
    exclusive: bool = True
    """A second process may be unable to open it."""
    unknown: frozenset[Choice] = frozenset(get_args(Choice))

    def assumption(self, choice: Choice) -> str:
        """What the interpreter takes the device to do, as a clause."""
        habits = {
            "nan": "drops a NaN in max and min, as torch-xla's CPU device does"
            if self.drops_nan
            else "propagates a NaN in max and min, which torch-xla's CPU device does not",
            "random": "draws the same random numbers as the CPU",
            "order": "keeps the last of several writes to one element, and equal keys of a sort in their order",
            "padding": "multiplies a convolution's padding by its weights, some of which are not finite",
            "clamp": "turns a NaN into a clamp's lower bound, unless that is a constant",
            "power": "gives 0 for the integer -1 to a negative power",
        }
        way_out = "; name the device with --device" if self.name == UNNAMED.name and choice not in NEVER_KNOWN else ""
        return f"the {self.name} {habits[choice]}{way_out}"


_TF32, _BFLOAT16 = 2.0**-10, 2.0**-7
_DENSE_GATHER_LIMIT = 81_920

CPU = Device("CPU", drops_nan=True, exclusive=False, unknown=NEVER_KNOWN)
GPU = Device("GPU", product_epsilon=_TF32, unknown=NEVER_KNOWN | {"random", "order"})
TPU = Device(
    "TPU",
    product_epsilon=_BFLOAT16,
    dense_gather_limit=_DENSE_GATHER_LIMIT,
    dense_scatter_factor=100,
    unknown=NEVER_KNOWN | {"random", "order"},
)
NEURON = Device("Neuron", product_epsilon=_BFLOAT16, dense_gather_limit=_DENSE_GATHER_LIMIT)
UNNAMED = Device("device", product_epsilon=_BFLOAT16)
"""Any backend at all."""

DEVICES = {"cpu": CPU, "gpu": GPU, "cuda": GPU, "rocm": GPU, "tpu": TPU, "neuron": NEURON}
_FAST_MIN_MAX = re.compile(r"--xla_(cpu|gpu)_enable_fast_min_max(?:=(\w+))?")


def device_named(name: str, xla_flags: str = "") -> Device:
    """The backend that `PJRT_DEVICE` calls `name`, as the value `xla_flags` of `XLA_FLAGS` sets it up."""
    device = DEVICES.get(name.lower()) or replace(UNNAMED, name=name)
    for backend, value in _FAST_MIN_MAX.findall(xla_flags):
        if backend == device.name.lower():
            device = replace(device, drops_nan=value.lower() not in ("false", "0"))
    return device


def choosing_flags(xla_flags: str) -> str:
    """The part of `XLA_FLAGS` that `device_named` reads."""
    return " ".join(flag[0] for flag in _FAST_MIN_MAX.finditer(xla_flags))
