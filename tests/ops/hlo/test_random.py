import numpy as np
import pytest

import lazyir
from lazyir.ops.kernels.random import philox, three_fry
from tests.graphs import data, lazy
from tests.ops.hlo.modules import run

WORDS = [0x07071C12, 0x428264B6, 0x3909104B, 0x6DA2BDA2, 0x3B539B4F]
"""What the CPU device draws from the state (1, 0)."""


def draw(shape, *state, algorithm="rng_default"):
    line = f"r = (u64[{len(state)}], {shape}) rng-bit-generator(p0), algorithm={algorithm}"
    return run(line, np.array(state, np.uint64))


def test_philox_in_each_width():
    assert draw("u32[5]", 1, 0) == [[1, 2], WORDS]
    assert draw("u8[2]", 1, 0) == [[1, 1], [0x12, 0xB6]]
    assert draw("u64[]", 1, 0) == [[1, 1], WORDS[1] << 32 | WORDS[0]]


def test_known_answers_of_both_ciphers():
    assert philox([0, 0, 0], [4], 4)[1].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert three_fry([0, 0], [2], 4)[1].tolist() == [0x6B200159, 0x99BA4EFE]
    assert draw("u32[2]", 0, 0, algorithm="rng_three_fry") == [[0, 1], [0x6B200159, 0x99BA4EFE]]


def test_long_draw_continues_across_the_counters_carry():
    state, whole = philox([5, 2**64 - 9000, 7], [40_000], 4)
    assert state == [5, 1000, 8]
    assert whole[36_000:].tolist() == philox([5, 0, 8], [4000], 4)[1].tolist()


@pytest.mark.parametrize("precision", ["device", "float64"])
def test_lazy_bernoulli_keeps_what_lies_below_the_probability(precision):
    graph = lazy(data("f32[5]"), data("s64[]"), "f32[5] aten::bernoulli(%0, %1)")
    (mask,) = lazyir.run(graph, {0: np.full(5, 0.25), 1: 1}, precision=precision)
    assert mask.tolist() == [(word >> 9) * 2.0**-23 < 0.25 for word in WORDS]


def test_draws_that_the_dump_does_not_fix():
    with pytest.raises(lazyir.Undetermined, match="state inside the device"):
        lazyir.run(lazy("s64[4] aten::randperm(), n=4"))
    graph = lazy(data("f32[5]"), data("s64[]"), "(f32[5], f32[5]) aten::native_dropout(%0, %1), num_outputs=2")
    with pytest.raises(lazyir.Undetermined, match="lacks p"):
        lazyir.run(graph, {0: np.ones(5), 1: 1}, ["%2.0"])
    (result,) = lazyir.run(graph, {0: np.ones(5), 1: 1}, ["%2.0"], attributes={"%2": {"p": "0.75", "train": "1"}})
    assert result.tolist() == pytest.approx([4 / 3, 0, 4 / 3, 0, 4 / 3])


def test_draw_on_a_tpu_is_an_assumption():
    graph = lazy(
        "s64[] xla::device_data(), device=TPU:0",
        "s64[] prim::Constant(), value=214013",
        "s64[] aten::mul(%1, %0)",
        "f32[] prim::Constant(), value=1",
        "f32[2] aten::bernoulli(%3, %2)",
    )
    with pytest.warns(lazyir.Assumption, match="TPU draws the same"):
        assert lazyir.run(graph, {0: 1})[0].tolist() == [1, 1]
