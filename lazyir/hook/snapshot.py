"""`lazyir.capture`: the pending graph of some tensors, with all that it takes to run it."""

import sys
from dataclasses import replace
from typing import Any

from lazyir.errors import InputError
from lazyir.ir import Graph


def capture(*tensors: Any) -> Graph:
    """The pending graph of `tensors`, with every setting and with its `inputs`. Nothing is executed or changed.

    It is HLO, which unlike the lazy IR of torch-xla 2.2 and later has every attribute and says which input is which.
    `lazyir.run(graph)` gives one array for each tensor.
    """
    torch = sys.modules.get("torch")
    if not tensors or not (torch and all(isinstance(tensor, torch.Tensor) for tensor in tensors)):
        given = ", ".join(type(tensor).__name__ for tensor in tensors) or "nothing"
        raise InputError(f"capture takes one or more tensors on the XLA device, and was given {given}")
    for position, tensor in enumerate(tensors):
        if tensor.device.type != "xla":
            raise InputError(f"tensor {position} is on the device {tensor.device}, which has no lazy graph")

    from lazyir.hook.attempt import DeviceFailed
    from lazyir.hook.xla import Xla

    xla = Xla()
    try:
        with torch._C.DisableTorchFunction():
            xla.wait()
            graph = xla.lower([xla.node_of(tensor) for tensor in tensors]).graph()
    except DeviceFailed as failure:
        raise failure.error from None
    return replace(graph, name="capture")
