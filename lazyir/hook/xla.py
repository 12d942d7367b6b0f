"""The adapter: every private call into torch-xla, for the releases 2.1 to 2.9."""

import ctypes
import os
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from threading import local
from types import FrameType
from typing import Any, Protocol

import torch
import torch_xla
import torch_xla.runtime

from lazyir.errors import InputError
from lazyir.hook.arrays import array_of, tensor_of
from lazyir.hook.attempt import Attempt, DeviceFailed
from lazyir.hook.calls import Pin, Runs
from lazyir.hook.lowered import ELIDED, UNREADABLE, Lowered
from lazyir.hook.patches import replaced
from lazyir.ops.dtypes import Array

_C = torch_xla._XLAC
_FUNCTIONALIZE = torch._C.DispatchKeySet(torch._C.DispatchKey.Functionalize)
_NODE_ID = getattr(_C, "_unique_id_for_ir_and_data", None)
_IS_EAGER = getattr(_C, "_get_use_eager_mode", bool)
_PUSH_SCOPE = _C.profiler.scope_pusher
_NAMES_DEVICES = torch.__version__ >= "2.4"
_READS_A_SCALAR = "aten::_local_scalar_dense"

VERSIONS = {"torch": str(torch.__version__), "torch_xla": str(torch_xla.__version__)}


def _current(tensor: torch.Tensor) -> torch.Tensor:
    """The lazy tensor that a call would find behind `tensor`.

    A view whose base was written is rebuilt when it is next used. Doing that to the user's tensor would change what
    the next sync computes, so it is done to a shallow copy.
    """
    if not torch._is_functional_tensor(tensor):
        return tensor
    copy = tensor.data
    torch._sync(copy)
    return torch._from_functional_tensor(copy)


def _clone(inner: torch.Tensor) -> torch.Tensor:
    """It shares the node, and keeps it whatever is then done to `inner`."""
    with torch._C._ExcludeDispatchKeyGuard(_FUNCTIONALIZE), torch.no_grad():
        return inner.clone()


def _read(tensors: Sequence[torch.Tensor]) -> list[Array]:
    """Only for tensors without a node: any other would be executed, or lose its node."""
    return [array_of(tensor) for tensor in _to_host(tensors)]


def _to_host(tensors: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """Reading a tensor that has no buffer would abort the process."""
    _wait()
    if any(map(_C._is_placecholder, tensors)):
        raise InputError("a tensor has no values: it is a placeholder, or its buffer was donated")
    copies: Sequence[torch.Tensor] = _C._xla_get_cpu_tensors(tensors)
    return copies


def _wait() -> None:
    """For this thread's device alone: another may be waiting for this one in a collective."""
    devices = _C._xla_real_devices([_C._xla_get_default_device()])
    try:
        _C._xla_wait_device_ops(devices)
    except RuntimeError as error:
        raise DeviceFailed(error) from None


def ordinal() -> int:
    """The number of this thread's device among all of the job's."""
    return int(_C._xla_get_default_device_ordinal())


class _Scope:
    """A scope ends when its pusher is destroyed, so the pushers are kept where no traceback can hold them."""

    def __init__(self, scopes: "_Scopes", name: str) -> None:
        self._scopes, self._name = scopes, name

    def __enter__(self) -> None:
        self._scopes.open.append((self._name, _PUSH_SCOPE(self._name)))

    def __exit__(self, *_: object) -> None:
        scopes = self._scopes.open
        while scopes and scopes.pop()[0] != self._name:
            pass  # A scope of the backward pass that an exception left open.


class _Scopes(local):
    def __init__(self) -> None:
        self.open: list[tuple[str, Any]] = []


class Xla:
    """The `Device` for torch-xla, and access to its graphs."""

    type = "xla"

    def __init__(self) -> None:
        self._scopes = _Scopes()
        self._by_name: dict[str, _Scope] = {}
        self._runs = Runs(0, 0)
        self._fallbacks: dict[str, int] = {}
        self.fallbacks()

    def pin(self, tensor: torch.Tensor, previous: Pin | None = None) -> Pin:
        inner = _current(tensor)
        key = _NODE_ID(inner) if _NODE_ID else None
        if previous and key and previous.key == key and previous.dtype == tensor.dtype:
            return previous
        pin = Pin(tensor)
        if "," in key if key else "\nIR: None\n" not in _C._get_xla_tensor_debug_info(inner):
            pin.handle, pin.key = _clone(inner), key
            (pin.pending,) = _C._check_tensor_need_materialization([pin.handle])
        elif tensor.dtype == torch.complex128:
            pin.lost = UNREADABLE
        else:
            (pin.value,) = _read([inner])
        return pin

    def node_of(self, tensor: torch.Tensor) -> torch.Tensor:
        """A tensor with the node of `tensor`, or with an input node if that has none. Drop it before the next sync."""
        pin = self.pin(tensor)
        if pin.handle is not None:
            return pin.handle
        if pin.value is None:
            raise InputError(pin.lost)
        return _clone(_current(self.upload(tensor_of(pin.value, tensor.dtype), tensor.device)))

    def upload(self, tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
        return _C._xla_tensors_from_aten([tensor], [str(device)])[0]

    def download(self, tensor: torch.Tensor) -> torch.Tensor:
        """Only for a tensor that is not pending. Its node, if it has one, is left in place."""
        inner = _current(tensor)
        if "\nIR: None\n" not in _C._get_xla_tensor_debug_info(inner):
            (inner,) = _C._get_tensors_xla_device_data_node([inner])[1]
        return _to_host([inner])[0]

    def is_pending(self, tensor: torch.Tensor) -> bool:
        return bool(_C._check_tensor_need_materialization([_current(tensor)])[0])

    def returned(self, tensor: torch.Tensor) -> Array | None:
        """What the device computed for `tensor`, if that can be had without running anything."""
        inner = _current(tensor)
        readable = "\nIR: None\n" in _C._get_xla_tensor_debug_info(inner) and tensor.dtype != torch.complex128
        return _read([inner])[0] if readable else None

    def seed(self) -> Hashable:
        return int(_C._xla_get_rng_seed(""))

    def runs(self) -> Runs:
        counts = _C._xla_counter_value("CachedCompile") or 0, _C._xla_counter_value("UncachedCompile") or 0
        if counts != self._runs:  # Asked twice for every call, and the answer seldom changes.
            self._runs = Runs(*counts)
        return self._runs

    def autocasts(self) -> bool:
        return bool(torch.is_autocast_enabled("xla") if _NAMES_DEVICES else torch.is_autocast_xla_enabled())

    def is_eager(self) -> bool:
        return bool(_IS_EAGER())

    @contextmanager
    def lazily(self) -> Iterator[None]:
        """Outside eager mode."""
        if eager := self.is_eager():
            _C._set_use_eager_mode(False)
        try:
            yield
        finally:
            if eager:
                _C._set_use_eager_mode(True)

    def scope(self, name: str) -> _Scope:
        return self._by_name.get(name) or self._by_name.setdefault(name, _Scope(self._scopes, name))

    @contextmanager
    def unscoped(self) -> Iterator[None]:
        """A sync raises inside a scope, and a hook of the backward pass may sync."""
        names = [name for name, _ in self._scopes.open]
        while self._scopes.open:
            self._scopes.open.pop()
        try:
            yield
        finally:
            for name in names:
                self.scope(name).__enter__()

    def fallbacks(self) -> list[str]:
        names = [name for name in _C._xla_counter_names() if name.startswith("aten::") and name != _READS_A_SCALAR]
        earlier, self._fallbacks = self._fallbacks, {name: _C._xla_counter_value(name) or 0 for name in names}
        return [name for name, count in self._fallbacks.items() if count > earlier.get(name, 0)]

    def hardware(self) -> str:
        """`CPU`, `TPU`, `CUDA`, ..."""
        return str(torch_xla.runtime.device_type())

    def replicas(self) -> int:
        return max(1, int(_C._xla_get_replication_devices_count()))

    def wait(self) -> None:
        """Until then the results of the last sync are placeholders, which cannot be lowered."""
        _wait()

    def lazy_text(self, handles: Sequence[torch.Tensor]) -> str:
        return str(_C._get_xla_tensors_text(handles))

    def hlo_text(self, handles: Sequence[torch.Tensor]) -> str:
        """Its root is the tuple of `handles`, which must all have a node."""
        return str(_C._get_xla_tensors_hlo(handles))

    def input_size(self, handles: Sequence[torch.Tensor]) -> int:
        """How many bytes `lower` would read."""
        return sum(x.numel() * x.element_size() for x in _C._get_tensors_xla_device_data_node(handles)[1])

    def lower(self, handles: Sequence[torch.Tensor]) -> Lowered:
        """All that it takes to run the graph of `handles` elsewhere. Call it before a sync donates the inputs."""
        _, parameters = _C._get_tensors_xla_device_data_node(handles)
        context = _C.lowering.LoweringContext()
        context.build(list(handles))
        proto = bytes(context.hlo())
        text = _C._xla_computation_text(_C._xla_op_computation_from_module_proto("lazyir", proto))
        if ELIDED in text and not hasattr(context, "hlo_json"):
            return Lowered(text, _read(parameters), proto, lazy_text=self.lazy_text(handles))
        return Lowered(text, _read(parameters), proto, json=context.hlo_json() if ELIDED in text else "")

    def cache_key(self, handles: Sequence[torch.Tensor]) -> Hashable:
        """Equal for graphs that the cache of executables cannot tell apart."""
        return bytes(_C._get_graph_hash(handles))

    def run_afresh(self, proto: bytes, inputs: Sequence[torch.Tensor]) -> list[Array]:
        """Compile and run a module. The program would see this in its metrics, so it must have ended."""
        computation = _C._xla_op_computation_from_module_proto("lazyir", proto)
        on_device = _C._xla_tensors_from_aten(inputs, [_C._xla_get_default_device()] * len(inputs))
        return _read(_C._xla_user_computation("xla::_op_lazyir", on_device, computation))


class EagerXla(Xla):
    """The `Device` for torch-xla's eager mode, in which each call is executed as it is made."""

    def pin(self, tensor: torch.Tensor, previous: Pin | None = None) -> Pin:
        pin = Pin(tensor)
        if tensor.dtype == torch.complex128:
            pin.lost = UNREADABLE
        else:
            (pin.value,) = _read([_current(tensor)])
        return pin

    def is_pending(self, tensor: torch.Tensor) -> bool:
        return False


@contextmanager
def debugging() -> Iterator[None]:
    """Nodes that are traced inside keep their scope, and HLO that is lowered inside names each op's node."""
    if hasattr(_C, "_set_ir_debug"):
        earlier, switch = _C._get_ir_debug(), _C._set_ir_debug
    else:
        os.environ.setdefault("XLA_HLO_DEBUG", "1")  # Read once, when the first node is lowered.
        flag = ctypes.c_bool.in_dll(ctypes.CDLL(torch._C.__file__), "FLAGS_torch_lazy_ir_debug")
        earlier, switch = flag.value, partial(setattr, flag, "value")
    switch(True)
    try:
        yield
    finally:
        switch(earlier)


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


class Listener(Protocol):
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
def intercepting(listener: Callable[[], Listener | None]) -> Iterator[None]:
    """Route whatever compiles or runs a graph to the calling thread's `listener()`."""

    def routed(name: str, route: Callable[[Listener, Callable[[], Any], Any, FrameType], None]) -> Any:
        if not (original := getattr(_C, name, None)):  # An older release.
            return nullcontext()

        def call(*args: Any, **kwargs: Any) -> Any:
            if not (target := listener()):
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
