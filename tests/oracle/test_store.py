"""Values come back from the store as they went in, and only so many stay in memory."""

import errno
import weakref

import ml_dtypes
import numpy as np
import pytest

from lazyir.oracle.plan import kept
from lazyir.oracle.store import Store, loaded

MIB = 1 << 20
BASE = np.arange(MIB // 4, dtype=np.float32).reshape(64, 64, -1)


def push_out(store):
    return [store.hold(np.zeros(MIB, np.uint8)) for _ in range(3)]


@pytest.mark.parametrize(
    "array",
    [
        BASE.transpose(2, 0, 1),
        BASE[::-1, 3:40:2],
        np.broadcast_to(BASE[:, :1], BASE.shape),
        BASE.astype(ml_dtypes.bfloat16),
        BASE > 7,
        BASE[0, 0, 0, ...],
        BASE[:0],
    ],
    ids=["transposed", "strided", "broadcast", "bfloat16", "bool", "scalar", "empty"],
)
def test_a_value_survives_the_file(array):
    store = Store(MIB)
    held, _ = store.hold(array), push_out(store)
    assert held.array is None
    assert (value := loaded(held)).dtype == array.dtype and np.array_equal(value, array)


def test_memory_follows_the_limit_and_not_the_sum():
    store, held, arrays = Store(4 * MIB), [], []
    for number in range(30):
        held.append(store.hold(array := np.full(MIB, number, np.uint8)))
        arrays.append(weakref.ref(array))
    assert [loaded(value)[-1] for value in held] == list(range(30))
    assert sum(array() is not None for array in arrays) <= 5 and store.resident_bytes <= 4 * MIB


def test_views_of_one_array_count_once_and_what_is_dropped_not_at_all():
    store = Store(2 * MIB)
    views = [store.hold(BASE[start:]) for start in range(10)]
    assert store.resident_bytes == MIB and all(view.array is not None for view in views)
    views.clear()
    store.tidy()
    assert store.resident_bytes == 0


def test_a_full_disk_loses_a_value_and_keeps_the_others(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    store = Store(MIB)
    first, second = kept(lambda: BASE, store), kept(lambda: BASE + 1, store)
    assert np.array_equal(loaded(first), BASE)
    assert second.code == "over-budget" and "TMPDIR" in second.text
