"""The adapter: every private name of JAX, for the releases from 0.6.2 on."""

import re
import reprlib
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from itertools import repeat
from time import perf_counter
from types import FrameType
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

import jax
import numpy as np
from jax._src import compiler, config, pjit, sharding_impls
from jax._src.interpreters import mlir, pxla
from jax._src.lib import _jax, xla_client

from lazyir.hook.patches import replaced
from lazyir.ir import Source
from lazyir.ops.dtypes import Array
from lazyir.oracle.functions.checker import Probed
from lazyir.oracle.functions.records import Executable
from lazyir.oracle.records import Incomparable
from lazyir.parser.dialects import print_graph

_FRAMES_IN_A_LOCATION = 100
"""JAX keeps 10, which under Flax or torchax do not reach the user's own line."""
_DEEPEST_JIT = 24
_LOCATION = re.compile(r'loc\("([^"]+)":(\d+)')
_EXECUTABLES: WeakKeyDictionary[Any, Executable] = WeakKeyDictionary()
"""What is known of each executable, by JAX's `ExecuteReplicated`. Entries outlive a watch, as JAX's caches do."""


class Follower(Protocol):
    def guard(self, what: str) -> Any:
        """A context in which an exception is lazyir's own, and does not reach the program."""

    def compiled(self, executable: Executable, seconds: float) -> None: ...

    def execute(self, executable: Executable | None, arguments: Sequence[Any], run: Callable[[], Any]) -> Any:
        """`run` makes the program's call. `executable` is None if its module was not seen."""

    def needs_next_call(self) -> bool:
        """Whether the next call of the function that just ran must come through `execute`, with its arguments."""

    def count(self, executable: Executable) -> None:
        """The function ran on JAX's fast path."""


@contextmanager
def intercepting(follower: Callable[[], Follower | None]) -> Iterator[None]:
    """Route each compilation and each execution to the calling thread's `follower()`."""
    compile_, call = pxla.MeshComputation.compile, pxla.ExecuteReplicated.__call__
    fast_paths = _FastPaths(follower)

    @wraps(compile_)
    def compiling(computation: Any, *args: Any, **kwargs: Any) -> Any:
        target, earlier = follower(), computation._executable
        if target is None or (earlier and not (args or kwargs) and earlier.unsafe_call in _EXECUTABLES):
            return compile_(computation, *args, **kwargs)
        text = ""
        with target.guard("a compilation"):
            text = mlir.module_to_string(computation.stablehlo(), enable_debug_info=True)
        start = perf_counter()
        compiled = compile_(computation, *args, **kwargs)
        seconds = perf_counter() - start
        with target.guard("a compilation"):
            if text and compiled.unsafe_call not in _EXECUTABLES:
                executable = _EXECUTABLES[compiled.unsafe_call] = _described(compiled, text, sys._getframe(1))
                if compiled is not earlier:
                    target.compiled(executable, seconds)
        return compiled

    @wraps(call)
    def calling(runner: Any, *args: Any) -> Any:
        if (target := follower()) is None:
            return call(runner, *args)
        kept = args if len(args) == len(runner.kept_var_idx) else [args[n] for n in sorted(runner.kept_var_idx)]
        return target.execute(None if runner.mut else _EXECUTABLES.get(runner), kept, lambda: call(runner, *args))

    with ExitStack() as stack:
        stack.callback(fast_paths.forget)
        stack.enter_context(replaced(pxla.MeshComputation, "compile", compiling))
        stack.enter_context(replaced(pxla.ExecuteReplicated, "__call__", calling))
        stack.enter_context(replaced(pxla.MeshExecutable, "create_cpp_call", lambda *_, **__: None))
        stack.enter_context(replaced(pjit, "_get_fastpath_data", fast_paths.offer))
        limit = jax.config.jax_traceback_in_locations_limit
        if 0 < limit < _FRAMES_IN_A_LOCATION:
            stack.callback(jax.config.update, "jax_traceback_in_locations_limit", limit)
            jax.config.update("jax_traceback_in_locations_limit", _FRAMES_IN_A_LOCATION)
        fast_paths.forget()
        yield


class _FastPaths:
    """JAX's fast path calls an executable from C++, where its arguments cannot be seen.

    A function is kept off that path for as long as the follower needs its arguments. That compiles nothing anew.
    """

    def __init__(self, follower: Callable[[], Follower | None]) -> None:
        self._follower, self._original = follower, pjit._get_fastpath_data
        self._refused: WeakSet[Executable] = WeakSet()
        """The executables that were denied the fast path. JAX remembers that until its caches are cleared."""

    def offer(self, compiled: Any, *args: Any, **kwargs: Any) -> Any:
        """In place of `_get_fastpath_data`, which JAX asks after each call on the slow path."""
        target, executable = self._follower(), compiled and _EXECUTABLES.get(compiled.unsafe_call)
        if target is None or executable is None:
            return None
        if target.needs_next_call():
            self._refused.add(executable)
            return None
        if executable in self._refused:
            self.forget()
            return None
        if (data := self._original(compiled, *args, **kwargs)) is None:
            return None
        tree = _ResultTree(data.out_pytree_def, partial(self._count, executable))
        return data._replace(out_pytree_def=jax.tree.structure(tree))

    def _count(self, executable: Executable) -> None:
        if target := self._follower():
            with target.guard("a call"):
                target.count(executable)
                if target.needs_next_call():
                    self.forget()

    def forget(self) -> None:
        """Clear JAX's caches of fast paths: those of live jitted functions, and those kept for a later `jax.jit`."""
        self._refused.clear()
        _jax.PjitFunctionCache.clear_all()
        pjit._cpp_pjit_cache_fun_only.clear()
        pjit._cpp_pjit_cache_explicit_attributes.clear()


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True)
class _ResultTree:
    """Stands for the tree of a function's results. The fast path's only call of Python is to rebuild that tree."""

    tree: Any
    callback: Callable[[], None]

    def tree_flatten(self) -> tuple[list[int], "_ResultTree"]:
        return [0] * self.tree.num_leaves, self

    @staticmethod
    def tree_unflatten(node: "_ResultTree", leaves: Sequence[Any]) -> Any:
        node.callback()
        return node.tree.unflatten(leaves)


def _described(compiled: Any, text: str, caller: FrameType) -> Executable:
    runner, about = compiled.unsafe_call, compiled._all_args_info
    debug = about and about.debug_info
    name, _, place = (debug.func_src_info if debug else runner.name).partition(" at ")
    file, _, line = place.rpartition(":")
    definition = Source(file, int(line)) if line.isdecimal() else None
    shardings = dict(zip(sorted(runner.kept_var_idx), compiled._in_shardings, strict=False))
    avals = about.in_avals if about else compiled.in_avals
    names = debug.arg_names if debug and debug.arg_names and len(debug.arg_names) == len(avals) else [""] * len(avals)
    arguments = {
        name or f"argument {n}": _array_text(aval, shardings.get(n))
        for n, (name, aval) in enumerate(zip(names, avals, strict=True))
    }
    call = _direct_call(caller)
    return Executable(
        name=name,
        definition=definition,
        is_own=bool(definition and not definition.is_library) or _has_lines_of_the_user(text),
        is_derived=call is None and caller.f_code.co_name != "compile",
        arguments={**_static_arguments(call), **arguments} if call else arguments,
        result_count=len(compiled.out_avals),
        packed_text=zlib.compress(text.encode(), 1),
        platform=runner.backend.platform,
        client=runner.backend,
    )


def _has_lines_of_the_user(text: str) -> bool:
    """Whether the module has ops from lines of the user's, other than the lines that are now on the stack.

    A library's function may run the user's code, as an eager `scan` or torchax's `jit` does.
    """
    places = {Source(file, int(line)) for file, line in set(_LOCATION.findall(text))}
    own = {place for place in places if not place.is_library}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        own.discard(Source(frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return bool(own)


def _array_text(aval: Any, sharding: Any) -> str:
    form = f"{aval.dtype.name.replace('<', '_').rstrip('>')}[{','.join(map(str, aval.shape))}]"
    is_spread = sharding is not None and len(getattr(sharding, "device_set", ())) > 1
    return form + " (weak)" * bool(aval.weak_type) + (f" as {getattr(sharding, 'spec', sharding)}" if is_spread else "")


def _direct_call(frame: FrameType | None) -> Mapping[str, Any] | None:
    """The variables of the `jit` call that compiles, unless a transformation stands between."""
    for _ in range(_DEEPEST_JIT):
        if frame is None or frame.f_code.co_name == "call_impl_cache_miss":
            return None
        if frame.f_code.co_name == "cache_miss":
            return frame.f_locals
        frame = frame.f_back
    return None


def _static_arguments(call: Mapping[str, Any]) -> dict[str, str]:
    info, args = call["jit_info"], call["args"]
    names = list(info.fun_signature.parameters) if info.fun_signature else []
    positions = [n % len(args) for n in info.static_argnums if -len(args) <= n < len(args)]
    values = {names[n] if n < len(names) else f"argument {n}": args[n] for n in positions}
    values |= {name: value for name, value in call["kwargs"].items() if name in info.static_argnames}
    return {name: _static_text(value) for name, value in values.items()}


def _static_text(value: Any) -> str:
    """A static argument as text. The `repr` of the program's own class could do anything, so its hash is shown."""
    is_plain = value is None or type(value) in (bool, int, float, str)
    return reprlib.repr(value) if is_plain else f"a {type(value).__name__} with the hash {hash(value) & 0xFFFFFF:06x}"


def size_of(array: Any) -> int:
    return int(getattr(getattr(array, "_base_array", array), "nbytes", 8))


def is_deleted(array: Any) -> bool:
    return isinstance(array, jax.Array) and array.is_deleted()


def read(array: Any) -> Array:
    """A copy of the values. No view of the buffer is left, which would keep it from being donated."""
    array = getattr(array, "_base_array", array)  # That of a random key.
    if not isinstance(array, jax.Array):
        return np.array(array)
    if array.is_deleted():
        raise Incomparable("no-values", "its buffer was donated")
    if not (array.is_fully_addressable or array.is_fully_replicated):
        raise Incomparable("other-hosts", "some of its shards are on other hosts")
    whole = np.empty(array.shape, array.dtype)
    indices = array.sharding.addressable_devices_indices_map(array.shape)
    with jax.transfer_guard("allow"):
        for shard in {str(indices[shard.device]): shard for shard in array._arrays}.values():
            whole[indices[shard.device]] = shard._single_device_array_to_np_array_did_copy()[0]
    return whole


def is_float(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, np.inexact))


class Compiler:
    """The oracle's `Compiler`. It goes around JAX's caches and its events, so a program does not notice."""

    def run_afresh(self, module: Probed, inputs: Sequence[Array], program_ended: bool) -> list[Array]:
        """A module runs on one device, unless a `shard_map` in it needs more."""
        client, graph, count = module.key.client, module.graph(), module.plan.devices
        devices = xla_client.DeviceList(tuple(client.local_devices()[:count]))
        if len(devices) < count:
            raise Incomparable("not-located", "its shard_map needs the devices of other hosts")
        with mlir.make_ir_context(), jax.transfer_guard("allow"), config.enable_x64(True):
            parsed = mlir.ir.Module.parse(print_graph(graph))
            options = compiler.get_compile_options(1, count, np.array([list(devices)]))
            loaded = compiler.backend_compile_and_load(client, parsed, devices, options, [])
            placed = [*map(jax.device_put, inputs, _shardings(loaded.get_parameter_shardings(), devices))]
            results = loaded.execute_sharded(placed).disassemble_into_single_device_arrays()
            shapes = (shape.dims for shape in graph.roots[0].shape.elements)
            shardings = _shardings(loaded.get_output_shardings(), devices)
            return [*map(read, map(jax.make_array_from_single_device_arrays, shapes, shardings, results))]


def _shardings(chosen: Sequence[Any] | None, devices: Any) -> Iterator[Any]:
    """JAX's form of the shardings that XLA has `chosen`. For one device it chooses none."""
    return (sharding_impls.GSPMDSharding(devices, x) for x in chosen or repeat(xla_client.HloSharding.replicate()))
