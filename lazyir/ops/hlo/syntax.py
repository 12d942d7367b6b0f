"""The types of HLO's attributes, each with its reader."""

import math
import re
from typing import Annotated, TypeAlias

import numpy as np

from lazyir.ops.attributes import read_groups, read_ints
from lazyir.ops.kernels.convolution import Dimensions
from lazyir.ops.kernels.windows import Span

_RANGE = re.compile(r"\[(-?\d+):(-?\d+)(?::(\d+))?\]")
_IOTA_GROUPS = re.compile(r"\[(\d+),(\d+)\]<=(\[[\d,]+\])(?:T(\([\d,]+\)))?")
_MOST_REPLICAS = 1 << 20
_SPAN_FIELDS = {
    "size": ("size",),
    "stride": ("stride",),
    "pad": ("low", "high"),
    "lhs_dilate": ("base_dilation",),
    "rhs_dilate": ("dilation",),
    "rhs_reversal": ("reversed",),
}


def _read_names(text: str) -> tuple[str, ...]:
    """`{%a, %b}`"""
    return tuple(text.strip("{}").replace(",", " ").split())


def _read_string(text: str) -> str:
    return text[1:-1] if text.startswith('"') else text


def _read_ranges(text: str) -> tuple[range, ...]:
    """`{[0:4], [1:7:2]}`"""
    if _RANGE.sub("", text).strip("{}, "):
        raise ValueError("not a list of [start:limit:stride]")
    return tuple(range(int(start), int(limit), int(stride or 1)) for start, limit, stride in _RANGE.findall(text))


def _read_padding(text: str) -> tuple[tuple[int, ...], ...]:
    """`0_0x1_-1_2`: for each dimension, low, high and perhaps interior padding."""
    padding = [tuple(map(int, part.split("_"))) for part in text.split("x")] if text else []
    if not all(len(amounts) in (2, 3) for amounts in padding):
        raise ValueError("not low_high or low_high_interior")
    return tuple((*amounts, 0)[:3] for amounts in padding)


def _read_window(text: str) -> tuple[Span, ...]:
    """`{size=3x3 stride=2x2 pad=1_1x1_1}`"""
    fields = dict(item.split("=") for item in text.strip("{}").split())
    if unknown := fields.keys() - _SPAN_FIELDS.keys():
        raise ValueError(f"a window has no {min(unknown)}")
    window = []
    for values in zip(*(value.split("x") for value in fields.values()), strict=True):
        span = Span()
        for name, value in zip(fields, values, strict=True):
            span = span._replace(**dict(zip(_SPAN_FIELDS[name], map(int, value.split("_")), strict=True)))  # type: ignore[arg-type]
        if span.size < 0 or min(span.stride, span.base_dilation, span.dilation) < 1:
            raise ValueError("sizes, strides and dilations must be positive")
        window.append(span)
    return tuple(window)


def _read_labels(text: str) -> Dimensions:
    """`bf01_oi01->bf01`"""
    orders = []
    for labels, leading in zip(re.split("_|->", text), ("bf", "oi", "bf"), strict=True):
        expected = leading + "0123456789"[: len(labels) - 2]
        if sorted(labels) != sorted(expected):
            raise ValueError(f"{labels} is no order of {expected}")
        orders.append(tuple(map(labels.index, expected)))
    return Dimensions(*orders)


def _read_replica_groups(text: str) -> tuple[tuple[int, ...], ...]:
    """`{{0,1},{2,3}}`, or `[2,2]<=[2,2]T(1,0)`: count up in the second shape, transpose, reshape to the first."""
    if not (match := _IOTA_GROUPS.fullmatch(text)):
        return read_groups(text)
    sizes = read_ints(match[3])
    if math.prod(sizes) > _MOST_REPLICAS:
        raise ValueError("too many replicas")
    ids = np.arange(math.prod(sizes)).reshape(sizes).transpose(read_ints(match[4]) if match[4] else range(len(sizes)))
    return tuple(map(tuple, ids.reshape(int(match[1]), int(match[2])).tolist()))


Names: TypeAlias = Annotated[tuple[str, ...], _read_names]
String: TypeAlias = Annotated[str, _read_string]
Ranges: TypeAlias = Annotated[tuple[range, ...], _read_ranges]
Padding: TypeAlias = Annotated[tuple[tuple[int, ...], ...], _read_padding]
Spans: TypeAlias = Annotated[tuple[Span, ...], _read_window]
Labels: TypeAlias = Annotated[Dimensions, _read_labels]
ReplicaGroups: TypeAlias = Annotated[tuple[tuple[int, ...], ...], _read_replica_groups]
