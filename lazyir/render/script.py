"""A capture's calls as a Python script that needs only torch and torch-xla.

A capture is untrusted. Its functions must be on a list, and all else from it is written as a literal.
"""

import keyword
import math
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lazyir.captures.arrays import member_name
from lazyir.captures.capture import SETTINGS, Capture, Replay, Statement, Tensor
from lazyir.captures.functions import SYNC, TIE, is_allowed, is_dropout, returns_several
from lazyir.captures.recheck import difference, rounding, sides
from lazyir.errors import InputError
from lazyir.ops.dtypes import Array, numpy_type, widen

_LONGEST_LITERAL = 256
_LEAST_TOLERANCE = 1e-5
_DEEPEST = 16
_CONSTANTS = re.compile(
    r"bool|u?int(8|16|32|64)|bfloat16|float(16|32|64)|complex(32|64|128)|float8_e[45]m[23](fn|fnuz)?|strided"
    r"|(contiguous|preserve)_format|channels_last(_3d)?"
)
_SIGNS = {"__getitem__": "{}[{}]", "__setitem__": "{}[{}] = {}"}

_HEAD = '''"""Shows a fault of a program on torch-xla, and exits with status 1 while it is there."""
'''
_STORED = '''
def stored(name, dtype):
    """Too large to write out. The capture is a zip file of NumPy arrays."""
    with np.load(Path(__file__).with_name({file})) as arrays:
        return torch.from_numpy(arrays[name]).view(dtype)
'''
_TIED = '''
def tied(weight, count, device):
    """The parameters of a module that has `weight` as each of them, after it was moved."""
    module = torch.nn.ParameterList([torch.nn.Parameter(weight.cpu(), requires_grad=False)] * count)
    return list(module.to(device))
'''
_COMPARED = """
def outcome(device):
    return [(tuple(x.shape), x.dtype, x.detach().cpu()) for x in program(torch.device(device))]


fault = False
for xla, eager in zip(outcome("xla"), outcome("cpu")):
    print("eager:", *eager)
    print("xla:  ", *xla)
{test}
"""
_DIFFERS = """    if eager[{compared}] != xla[{compared}] or eager[2].shape != xla[2].shape:
        fault = True
    else:
        expected, actual = (x.double() if x.is_floating_point() else x for x in (eager[2], xla[2]))
        wrong = {wrong}
        print(f"{{wrong.sum()}} of {{wrong.numel()}} elements differ")
        fault |= bool(wrong.any())"""
_APART = "~torch.isclose(actual, expected, {}, equal_nan=True)"
_RAISES = """
def answers(device):
    try:
        print(f"{device}:", *(x.detach().cpu() for x in program(torch.device(device))))
    except Exception as error:
        print(f"{device}: raises {type(error).__name__}: {error}")
        return False
    return True


fault = [answers("cpu"), answers("xla")] == [False, True]
"""
_RECOMPILES = """
program(torch.device("xla"))
compilations = metrics.metric_data("CompileTime")[0]
print("runs of the same line:", {runs})
print("compilations:         ", compilations)
fault = compilations > 1
"""
_TAIL = """print("The fault is there." if fault else "The fault is gone.")
sys.exit(int(fault))
"""


def script(capture: Capture, file: str) -> str:
    """Large tensors are read from `capture`, which must lie beside the script under the name `file`."""
    replay = capture.replay
    if isinstance(replay, str):
        raise InputError(replay)
    try:
        return _script(capture, replay, file)
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"its calls cannot be written as a script: {error}") from None


def reads_capture(capture: Capture) -> bool:
    tensors = () if isinstance(capture.replay, str) else capture.replay.tensors.values()
    return any(x.values.size > _LONGEST_LITERAL and not _is_uniform(x.values) for x in tensors)


def _script(capture: Capture, replay: Replay, file: str) -> str:
    settings = {name: value for name, value in capture.environment.items() if name in SETTINGS}
    functions, large = {call.function for call in replay.calls}, reads_capture(capture)
    imports = ["import os"] * bool(settings) + ["import sys"] + ["from pathlib import Path"] * large + [""]
    imports += [*(f"os.environ[{name!r}] = {value!a}" for name, value in settings.items()), *[""] * bool(settings)]
    imports += ["import numpy as np"] * large + ["import torch", "import torch_xla"]
    imports += ["import torch_xla.core.xla_model as xm"] * (SYNC in functions)
    imports += ["from torch_xla.debug import metrics"] * (capture.finding.rule == "recompile")
    if replay.default_dtype != "float32":
        imports += ["", f"torch.set_default_dtype({_constant(replay.default_dtype)})"]
    body = list(_body(replay))
    if replay.autocast:
        body = ["with torch.autocast(device.type, torch.bfloat16):", *(textwrap.indent(x, "    ") for x in body)]
    parts = [_HEAD, "\n".join(imports) + "\n"]
    parts += [_STORED.format(file=ascii(file))] * large + [_TIED] * (TIE in functions)
    parts += ["\ndef program(device):\n" + textwrap.indent("\n".join(body), "    ") + "\n"]
    return "\n".join([*parts, _verdict(capture, replay) + _TAIL])


def _body(replay: Replay) -> Iterator[str]:
    names = {number: f"x{position}" for position, number in enumerate(replay.tensors)}
    yield from (f"{names[number]} = {_tensor(tensor)}" for number, tensor in replay.tensors.items())
    for call in replay.calls:
        text = _call(call, lambda value: _literal(value, names))
        for number in call.results:
            names[number] = f"x{len(names)}"
        targets = [names[number] for number in call.results]
        targets += ["*_"] * (len(targets) == 1 and returns_several(call.function))
        yield f"{', '.join(targets)} = {text}" if targets else text
    yield f"return [{', '.join(names[number] for number in replay.observed)}]"


def _call(call: Statement, literal: Callable[[Any], str]) -> str:
    if not is_allowed(call.function):
        raise ValueError(f"{call.function[:80]!a} is not one of torch's computing functions")
    for key in call.kwargs:
        if not (key.isascii() and key.isidentifier()) or keyword.iskeyword(key):
            raise ValueError(f"{key[:80]!a} is not the name of an argument")
    args = [literal(value) for value in call.args]
    arguments = [*args, *(f"{key}={literal(value)}" for key, value in call.kwargs.items())]
    if call.function == SYNC:
        return "xm.mark_step()"
    if call.function == TIE:
        return f"tied({args[0]}, {len(call.results)}, device)"
    method = call.function.removeprefix("torch.Tensor.")
    if method == call.function or not (args and re.fullmatch(r"x\d+", args[0])):
        return f"{call.function}({', '.join(arguments)})"
    attribute, _, access = method.partition(".")
    if access:
        return f"{args[0]}.{attribute}" + (f" = {args[1]}" if access == "__set__" else "")
    if method in _SIGNS:
        return _SIGNS[method].format(args[0], _subscript(call.args[1], literal), *args[2:])
    return f"{args[0]}.{method}({', '.join(arguments[1:])})"


def _subscript(index: Any, literal: Callable[[Any], str]) -> str:
    def part(item: Any) -> str:
        if isinstance(item, dict) and "slice" in item:
            return ":".join("" if bound is None else literal(bound) for bound in item["slice"][:3]).removesuffix(":")
        return literal(item)

    items = index["tuple"] if isinstance(index, dict) and len(index.get("tuple", ())) > 1 else [index]
    return ", ".join(map(part, items))


def _literal(value: Any, names: dict[int, str], depth: int = 0) -> str:
    def each(items: Any) -> list[str]:
        if not isinstance(items, list | tuple) or depth > _DEEPEST:
            raise ValueError("an argument is malformed")
        return [_literal(item, names, depth + 1) for item in items]

    if value is None or isinstance(value, bool | int | str):
        return ascii(value)
    if isinstance(value, float):
        return _number(value)
    if isinstance(value, list):
        return f"[{', '.join(each(value))}]"
    ((kind, inner),) = dict(value).items()
    match kind:
        case "tensor":
            return names[inner]
        case "tuple":
            return f"({', '.join(each(inner))}{',' * (len(inner) == 1)})"
        case "slice" | "complex":
            return f"{'slice' if kind == 'slice' else 'complex'}({', '.join(each(inner))})"
        case "float":
            return _number(float(inner))
        case "torch":
            return _constant(inner)
        case "device":
            return "device"
        case "ellipsis":
            return "..."
    raise ValueError(f"an argument is of the unknown kind {kind[:80]!a}")


def _number(value: complex) -> str:
    if isinstance(value, complex):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    return repr(value) if isinstance(value, int) or math.isfinite(value) else f'float("{value}")'


def _constant(name: str) -> str:
    if not _CONSTANTS.fullmatch(name):
        raise ValueError(f"{name[:80]!a} is not a type, a layout or a memory format of torch")
    return f"torch.{name}"


def _tensor(tensor: Tensor) -> str:
    values, dtype = tensor.values, _constant(tensor.values.dtype.name)
    if values.size > 1 and _is_uniform(values):
        text = f"torch.full({values.shape}, {_nested(values[(0,) * values.ndim + (...,)])}, dtype={dtype})"
    elif values.size > _LONGEST_LITERAL:
        text = f'stored("{member_name(values)}", {dtype})'
    elif not values.size:
        text = f"torch.empty({values.shape}, dtype={dtype})"
    else:
        elements = textwrap.fill(
            _nested(values), 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
        )
        text = f"torch.tensor({elements}, dtype={dtype})"
    if tensor.strides:
        text = f"torch.empty_strided({values.shape}, {tensor.strides}, dtype={dtype}).copy_({text})"
    return text + ".to(device)" * tensor.on_device


def _is_uniform(values: Array) -> bool:
    return values.tobytes() == values.flat[:1].tobytes() * values.size


def _nested(values: Array) -> str:
    if values.ndim:
        return f"[{', '.join(_nested(values[n, ...]) for n in range(len(values)))}]"
    exact = widen(values)
    shortest = float(str(exact)) if exact.dtype == np.float32 else exact.item()
    return _number(shortest if exact.dtype != np.float32 or np.float32(shortest) == exact else exact.item())


def _verdict(capture: Capture, replay: Replay) -> str:
    finding = capture.finding
    if finding.rule == "eager-would-raise":
        return _RAISES
    if finding.rule == "recompile":
        return _RECOMPILES.format(runs=sum(call.function == "torch.Tensor.cpu" for call in replay.calls))
    if finding.rule == "nan":
        wrong = "xla[2].isnan()" if finding.details.get("kind") == "NaN" else "~xla[2].isfinite()"
        return _COMPARED.format(test=f"    fault |= bool(({wrong}).any())")
    wrong = _wrong(capture, replay)
    if any(is_dropout(call.function) for call in replay.calls):
        wrong = f"({wrong}) & (actual != 0) & (expected != 0)  # Each side drops other elements."
    return _COMPARED.format(test=_DIFFERS.format(compared=0 if replay.autocast else ":2", wrong=wrong))


def _wrong(capture: Capture, replay: Replay) -> str:
    """Half of the recorded difference counts as the fault. Where none is recorded, all but rounding does."""
    recorded = sides(capture)
    arrays = [recorded[1]] if recorded else [x.values for x in replay.tensors.values()]
    relative = max(rounding(*(x.dtype for x in arrays)), rounding(numpy_type("bf16")) * replay.autocast)
    if recorded and not relative:
        return "actual != expected"
    if recorded and recorded[0].shape == recorded[1].shape and (gap := difference(*recorded[:2])):
        half = abs(gap.actual - gap.expected) / 2
        if math.isfinite(half):
            return _APART.format(f"rtol=0, atol={half:.3g}")
    scale = "float(expected.abs().nan_to_num(0, 0).max())"
    return _APART.format(f"rtol=0, atol={max(relative, _LEAST_TOLERANCE):.3g} * {scale}")
