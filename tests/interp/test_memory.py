"""What `run` returns is the caller's own, and is not copied for that without need."""

from itertools import combinations

import numpy as np

import lazyir
from tests.graphs import data, lazy, peak_bytes


def test_results_share_memory_with_nothing():
    graph = lazy(
        data("f32[4]"),
        "f32[2,2] aten::view(%0), output_size=(2, 2)",
        "f32[4] aten::neg(%0)",
        "f32[2,2] aten::view(%2), output_size=(2, 2)",
        "f32[3,4] aten::expand(%2), size=(3, 4)",
        "f32[] prim::Constant(), value=2",
        "f32[] prim::Constant(), value=2",
    )
    x = np.arange(4, dtype=np.float32)
    results = lazyir.run(graph, {0: x}, ["%0", "%1", "%2", "%2", "%3", "%4", "%5", "%6"])
    assert all(result.flags.writeable for result in results)
    assert not any(np.shares_memory(a, b) for a, b in combinations([x, *results], 2))
    assert results[5].tolist() == [[0, -1, -2, -3]] * 3


def test_a_large_result_is_held_once():
    graph, x = lazy(data("f32[1000000]"), "f32[1000000] aten::neg(%0)"), np.ones(1_000_000, np.float32)
    lazyir.run(graph, {0: x})
    assert peak_bytes(graph, {0: x}) < 1.5 * x.nbytes
