"""XLA's random bit generators, and the distributions that it builds on them."""

import math
from collections.abc import Sequence

import numpy as np

from lazyir.ops.dtypes import Array, DType, convert, widen

_WORD, _DOUBLE_WORD = 2**32, 2**64
_BLOCKS_AT_ONCE = 1 << 13  # The ten rounds then work within the processor's cache.
_PHILOX_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_THREE_FRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_THREE_FRY_PARITY = 0x1BD11BDA


def philox(state: Sequence[int], dims: Sequence[int], itemsize: int) -> tuple[list[int], Array]:
    """Philox4x32-10: the next state, and unsigned integers of `itemsize` bytes.

    The state is the key and a counter of two words; a state of two words uses the key as the counter's high word.
    """
    key, low, high = state[0], state[1], state[2 % len(state)]
    words = math.prod(dims) * (2 if itemsize == 8 else 1)
    blocks = np.empty((-(-words // 4), 4), "<u4")
    halves = (key % _WORD, key // _WORD)
    keys = np.array(
        [
            [[(half + n * step) % _WORD] for half, step in zip(halves, _PHILOX_KEY_STEPS, strict=True)]
            for n in range(10)
        ],
        np.uint32,
    )
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        part = blocks[start : start + _BLOCKS_AT_ONCE]
        counters = np.empty((2, len(part)), "<u8")
        counters[0] = np.arange(start, start + len(part), dtype=np.uint64) + np.uint64(low)
        counters[1] = (counters[0] < np.uint64(low)) + np.array([high], np.uint64)
        _encrypt(counters, keys, part)
    flat = blocks.ravel()[:words]
    bits = flat.view("<u8") if itemsize == 8 else flat.astype(f"u{itemsize}", copy=False)
    carry, low = divmod(low + len(blocks), _DOUBLE_WORD)
    return [key, low, (high + carry) % _DOUBLE_WORD][: len(state)], bits.reshape(dims)


def _encrypt(counters: Array, keys: Array, blocks: Array) -> None:
    """Words 0 and 2 of each block are multiplied; words 1 and 3 are mixed into the high halves of the products."""
    words = counters.view("<u4")
    multiplied, mixed = words[:, ::2], words[:, 1::2]
    for key in keys:
        products = (multiplied * _PHILOX_MULTIPLIERS).astype("<u8", copy=False).view("<u4")[::-1]
        multiplied = products[:, 1::2] ^ mixed
        multiplied ^= key
        mixed = products[:, ::2]
    blocks[:, 0], blocks[:, 2] = multiplied
    blocks[:, 1], blocks[:, 3] = mixed


def three_fry(state: Sequence[int], dims: Sequence[int], itemsize: int) -> tuple[list[int], Array]:
    """Threefry2x32-20: the next state, and unsigned integers of `itemsize` bytes."""
    key, counter = state[:2]
    half, dim = (tuple(dims), 0) if itemsize == 8 else _halved(dims)
    count = math.prod(half)
    counters = np.arange(count, dtype=np.uint64) + np.uint64(counter)
    first, second = counters.astype(np.uint32), (counters >> np.uint64(32)).astype(np.uint32)
    keys = [key % _WORD, key // _WORD, (key % _WORD) ^ (key // _WORD) ^ _THREE_FRY_PARITY]
    for n in range(6):
        first += np.uint32(keys[n % 3])
        second += np.uint32((keys[(n + 1) % 3] + n) % _WORD)
        for rotation in _THREE_FRY_ROTATIONS[n % 2] if n < 5 else ():
            first += second
            second = (second << np.uint32(rotation) | second >> np.uint32(32 - rotation)) ^ first
    if itemsize == 8:
        bits = (second.astype(np.uint64) << np.uint64(32) | first).reshape(dims)
    else:
        bits = _interleaved(first.reshape(half), second.reshape(half), dim, dims).astype(f"u{itemsize}", copy=False)
    return [key, (counter + count) % _DOUBLE_WORD, *state[2:]], bits


def _halved(dims: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """XLA makes numbers in pairs along the first even dimension, or else the longest: the sizes of the pairs' array."""
    sizes = list(dims) or [1]
    dim = next((dim for dim, size in enumerate(sizes) if size % 2 == 0), sizes.index(max(sizes)))
    sizes[dim] = -(-sizes[dim] // 2)
    return tuple(sizes), dim


def _interleaved(first: Array, second: Array, dim: int, dims: Sequence[int]) -> Array:
    sizes = [size * 2 if axis == dim else size for axis, size in enumerate(first.shape)]
    both = np.stack([first, second], dim + 1).reshape(sizes)
    return both[tuple(map(slice, dims or [1]))].reshape(dims)


def _bits(seed: int, dims: Sequence[int], itemsize: int) -> Array:
    return philox([seed % _DOUBLE_WORD, 0], dims, itemsize)[1]


def uniform(seed: int, dims: Sequence[int], dtype: DType, low: Array, high: Array) -> Array:
    """Floats from `low` up to `high`, each made of as many random bits as `dtype` has after the binary point."""
    itemsize, fraction = {"bfloat16": (1, 7), "float32": (4, 23), "float64": (8, 52)}[dtype.name]
    bits = _bits(seed, dims, itemsize)
    unit = widen(np.asarray(bits >> bits.dtype.type(8 * itemsize - fraction)).astype(dtype))
    low, high = widen(convert(low, dtype)), widen(convert(high, dtype))
    return np.asarray(unit * unit.dtype.type(2.0**-fraction) * (high - low) + low, unit.dtype)


def uniform_halves(seed: int, dims: Sequence[int]) -> Array:
    """Floats from 0 up to 1 as the XLA of torch-xla 2.1.0 draws float16: from the low 10 bits of a 16-bit word."""
    return np.asarray((_bits(seed, dims, 2) & 1023).astype(np.float32) / 1024)


def uniform_integers(seed: int, dims: Sequence[int], low: Array, high: Array) -> Array:
    """Integers of the type of `low`, from it up to `high`."""
    bits = _bits(seed, dims, low.itemsize)
    start = low.astype(bits.dtype)
    span = high.astype(bits.dtype) - start
    return np.asarray(np.where(span == 0, bits, bits % span) + start).astype(low.dtype)


def normal(seed: int, dims: Sequence[int], dtype: DType) -> Array:
    """Standard normal floats, by the Box-Muller transform."""
    half, dim = _halved(dims)
    pairs = uniform(seed, (*half[: dim + 1], 2, *half[dim + 1 :]), dtype, np.zeros((), dtype), np.ones((), dtype))
    first, second = np.moveaxis(pairs, dim + 1, 0)
    radius = np.sqrt(-2 * np.log(np.maximum(first, dtype.type(np.float32(1e-7)))))
    angle = dtype.type(2 * np.pi) * second
    return _interleaved(np.sin(angle) * radius, np.cos(angle) * radius, dim, dims)
