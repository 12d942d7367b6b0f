"""What a capture's manifest holds. Version 1 is frozen: a key may be added as optional, and none may change."""

import json
from typing import Any, get_args

from lazyir.findings import SEVERITIES, Stage

VERSION = 1
SUFFIX = ".lazyir"
MANIFEST = "capture.json"

_DEEPEST = 32
_KINDS = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "an object"}
_WRITTEN_AS: dict[type, type] = {set: str, list: list, tuple: list, dict: dict}


class Maybe:
    """`form`, or null. As the value of a key, it may also be absent."""

    def __init__(self, form: Any) -> None:
        self.form = form


# A form is a type, with `object` for any value; a set of strings to choose from; `[form]` for a list; a tuple for a
# list with one form in each place; `{str: form}` for an object with any keys; or a dict of the keys that it must have.
_GRAPH = {
    "text": str,
    "inputs": {str: str},
    "execution": Maybe({"hash": Maybe(str), "frames": [(str, int, str)]}),
}
_FINDING = {
    "rule": str,
    "severity": set(SEVERITIES),
    "message": str,
    "labels": [{"node": str, "remark": str}],
    "evidence": [str],
    "remedy": str,
    "graph": Maybe(int),
    "source": Maybe({"file": str, "line": int, "function": str}),
    "module": Maybe(str),
    "stage": Maybe(set(get_args(Stage))),
    "path": [str],
    "details": {str: object},
}
_REPLAY = {
    "device": str,
    "tensors": {str: {"values": str, "on_device": bool, "strides": Maybe([int])}},
    "calls": [{"function": str, "args": [object], "kwargs": {str: object}, "results": [int]}],
    "observed": [int],
    "pointwise": bool,
    "autocast": bool,
    "default_dtype": str,
}
FORM = {
    "version": int,
    "finding": _FINDING,
    "basis": str,
    "graphs": [_GRAPH],
    "excerpts": [_GRAPH],
    "values": {str: str},
    "replay": Maybe(_REPLAY),
    "no_replay": Maybe(str),
    "versions": {str: str},
    "environment": {str: str},
    "lines": [(str, int, str)],
}


def conformed(value: Any, form: Any = FORM, place: str = "") -> Any:
    """`value` with exactly the keys that `form` names. Raises ValueError, which says where it does not fit."""
    if isinstance(form, Maybe):
        return None if value is None else conformed(value, form.form, place)
    if form is object:
        return _shallow(value, place)
    kind = form if isinstance(form, type) else _WRITTEN_AS[type(form)]
    if _KINDS.get(type(value)) != _KINDS[kind]:
        raise _misfit(place, _KINDS[kind], value)
    if isinstance(form, set) and value not in form:
        raise _misfit(place, f"one of {', '.join(sorted(form))}", value)
    if kind is int and abs(value) >= 2**63:
        raise _misfit(place, "an integer of 64 bits", value)
    if isinstance(form, list | tuple):
        forms = form if isinstance(form, tuple) else form * len(value)
        if len(forms) != len(value):
            raise _misfit(place, f"a list of {len(forms)}", value)
        return [conformed(item, forms[n], f"{place}[{n}]") for n, item in enumerate(value)]
    if isinstance(form, dict):
        keyed = dict.fromkeys(value, form[str]) if str in form else form
        return {key: conformed(value.get(key), inner, f"{place}.{key}") for key, inner in keyed.items()}
    return value


def _shallow(value: Any, place: str) -> Any:
    level = [value]
    for _ in range(_DEEPEST):
        level = [x for y in level if isinstance(y, list | dict) for x in (y.values() if isinstance(y, dict) else y)]
        if not level:
            return value
    raise ValueError(f"{place[1:]} is nested deeper than the limit of {_DEEPEST} levels")


def _misfit(place: str, expected: str, value: Any) -> ValueError:
    found = "null or absent" if value is None else json.dumps(value)[:40]
    return ValueError(f"{place[1:] or 'its manifest'} must be {expected}, and is {found}")
