import numpy as np
import pytest

import lazyir
from lazyir.numerics.difference import Tolerance, compare
from tests.graphs import data, lazy

MASKED_SOFTMAX = (
    data("f32[2,2]"),
    data("f32[2,2]"),
    "f32[2,2] aten::log(%0)",
    "f32[2,2] aten::add(%2, %1)",
    "f32[2,2] aten::softmax(%3), dim=1, dtype=6",
)


def found(rule, graph, inputs, **options):
    return [finding for finding in lazyir.check(graph, inputs, **options).findings if finding.rule == rule]


def origins(graph, inputs):
    return [finding.nodes[0] for finding in found("nan", graph, inputs)]


def test_the_origin_of_a_nan_has_its_operand_and_source_line():
    graph = lazy(data("f32[3]"), "f32[3] aten::sqrt(%0), location=loss@train.py:12", "f32[3] aten::exp(%1)")
    (finding,) = found("nan", graph, {0: [1, -4, 9]})
    assert (finding.severity, finding.nodes, finding.path) == ("warning", ["%1", "%2"], ("%1", "%2"))
    assert str(finding.source) == "train.py:12"
    assert "%0[1] = -4" in finding.evidence[0]


def test_a_masks_infinity_is_harmless():
    mask = [[0, -np.inf], [0, 0]]
    assert origins(lazy(*MASKED_SOFTMAX), {0: np.ones((2, 2)), 1: mask}) == []
    assert origins(lazy(*MASKED_SOFTMAX[:-1]), {0: np.ones((2, 2)), 1: mask}) == []
    assert origins(lazy(*MASKED_SOFTMAX), {0: [[1, 1], [1, -1]], 1: mask}) == ["%2"]


def test_a_fully_masked_row_is_blamed_on_the_softmax():
    assert origins(lazy(*MASKED_SOFTMAX), {0: np.ones((2, 2)), 1: [[-np.inf, -np.inf], [0, 0]]}) == ["%4"]


def test_an_overflow_is_blamed_and_not_the_nan_that_follows():
    graph = lazy(data("f32[1]"), "f32[1] aten::exp(%0)", "f32[1] aten::div(%1, %1)")
    assert origins(graph, {0: [100]}) == ["%1"]


def test_a_discarded_nan_is_not_blamed():
    graph = lazy(
        data("f32[2]"),
        data("pred[2]"),
        "f32[2] aten::log(%0)",
        "f32[2] aten::sqrt(%0)",
        "f32[2] aten::where(%1, %2, %3)",
    )
    assert origins(graph, {0: [-1, 1], 1: [False, True]}) == ["%3"]


def test_a_nan_in_an_input_is_blamed_on_it():
    assert origins(lazy(data("bf16[2]"), "bf16[2] aten::neg(%0)"), {0: [np.nan, 1]}) == ["%0"]


def test_an_index_out_of_range():
    graph = lazy(data("f32[3]"), data("s64[2]"), "f32[2] aten::index_select(%0, %1), dim=0")
    assert found("index-out-of-range", graph, {0: [1, 2, 3], 1: [0, 2]}) == []
    (finding,) = found("index-out-of-range", graph, {0: [1, 2, 3], 1: [0, 7]})
    assert (finding.nodes, finding.details["index"], finding.details["limit"]) == (["%2"], 7, 3)


def test_the_tolerance_that_would_pass_does():
    actual, expected = np.array([1, 2.5, 3.1]), np.array([1, 2.0, 3.0])
    difference = compare(actual, expected, Tolerance(0, 0.01))
    assert (difference.count, difference.worst, difference.actual) == (2, (1,), 2.5)
    assert difference.passing == pytest.approx((0.245, 0.5))
    assert compare(actual, expected, Tolerance(0.2451, 0.01)) is None


@pytest.mark.parametrize(
    ("actual", "expected", "agree"),
    [
        ([np.nan, np.inf], [np.nan, np.inf], True),
        ([np.nan], [1.0], False),
        ([1.0], [np.inf], False),
        ([2**60], [2**60 + 1], False),
    ],
)
def test_comparison_of_special_values(actual, expected, agree):
    assert (compare(np.array(actual), np.array(expected)) is None) == agree


def test_rounding_is_told_from_a_fault():
    graph = lazy(data("f32[8,64]"), data("f32[64,8]"), "f32[8,8] aten::mm(%0, %1)")
    generator = np.random.default_rng(0)
    inputs = {0: generator.standard_normal((8, 64), np.float32), 1: generator.standard_normal((64, 8), np.float32)}
    exact = inputs[0] @ inputs[1]

    def severities(expected):
        return [f.severity for f in found("unexpected-result", graph, inputs, expected=[expected])]

    assert severities(exact) == []
    assert severities(lazyir.run(graph, inputs, precision="tpu")[0]) == ["warning"]
    assert severities(exact + np.eye(8, dtype=np.float32)) == ["error"]
    assert severities(exact[0]) == ["error"]
