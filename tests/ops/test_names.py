import warnings

import numpy as np
import pytest

import lazyir
from tests.graphs import BAD, GOOD, data, lazy


def repairs(graph):
    notes = [f for f in lazyir.check(graph).findings if f.rule == "garbled-name"]
    return {r["printed"]: (r["read_as"], r["basis"]) for note in notes for r in note.details["repairs"]}


@pytest.mark.parametrize("sample", [BAD, GOOD])
def test_the_samples_are_repaired(sample):
    assert repairs(lazyir.load(sample)[0]) == {
        "aten::reshape": ("aten::resize", "certain"),
        "aten::erfinv": ("aten::expand", "certain"),
        "aten::argmax": ("aten::as_strided", "certain"),
    }


@pytest.mark.filterwarnings("ignore::lazyir.Assumption")
@pytest.mark.parametrize("names", [("tanh", "zeros", "cos"), ("expand_as", "relu", "view"), ("rsqrt", "exp", "asin")])
@pytest.mark.parametrize(("sample", "result"), [(BAD, [4, 4, 0]), (GOOD, [4, 4, 4])])
def test_any_wrong_names_are_repaired(sample, result, names):
    text = sample.read_text()
    for old, new in zip(("reshape", "erfinv", "argmax"), names, strict=True):
        text = text.replace(f"aten::{old}(", f"aten::{new}(")
    assert lazyir.run(lazyir.parse(text)[0], {0: [4, 4, 4], 2: [7] * (2 if sample is BAD else 3)})[0].tolist() == result


def test_other_ops_are_repaired_by_their_attributes():
    graph = lazy(
        data("f32[2,3]"),
        "f32[3,2] aten::pdist(%0), dims=(1, 0)",
        "f32[2] aten::diag(%1), offset=0, dim1=0, dim2=1",
    )
    assert lazyir.run(graph, {0: [[1, 2, 3], [4, 5, 6]]})[0].tolist() == [1, 5]


def test_a_well_formed_node_of_the_same_name_is_left_alone():
    graph = lazy(data("f32[4]"), "f32[4] aten::neg(%0)", "f32[2,2] aten::neg(%1), output_size=(2, 2)")
    assert lazyir.run(graph, {0: [1, 2, 3, 4]})[0].tolist() == [[-1, -2], [-3, -4]]


def test_a_wrong_shape_is_a_fault_and_not_a_wrong_name():
    graph = lazy(data("f32[3]"), "f32[2] aten::expand(%0), size=(2)")
    assert repairs(graph) == {}
    assert not lazyir.check(graph).ok


def test_an_unknown_op_without_attributes_is_not_repaired():
    with pytest.raises(lazyir.Unsupported, match="aten::rescale"):
        lazyir.run(lazy(data("f32[3]"), "f32[3] aten::rescale(%0)"), {0: [1, 2, 3]})


def test_a_name_that_two_ops_fit_is_undetermined_until_the_user_says():
    graph = lazy(data("f32[1,2]"), "f32[2,2] aten::tanh(%0), size=(2, 2)")
    inputs = {0: [[1, 2]]}
    with pytest.raises(lazyir.Undetermined, match=r"%1\.op="):
        lazyir.run(graph, inputs)
    assert lazyir.run(graph, inputs, attributes={"%1": {"op": "aten::expand"}})[0].tolist() == [[1, 2], [1, 2]]
    assert lazyir.run(graph, inputs, attributes={"%1": {"op": "aten::resize"}})[0].tolist() == [[1, 2], [0, 0]]


def test_garbled_names_without_attributes_are_read_from_shapes_with_a_warning():
    graph = lazy("f32[3] xla::device_data()", "f32[2] aten::reshape(%0)", "f32[3] aten::reshape(%1)")
    with pytest.warns(lazyir.Assumption, match="aten::reshape as aten::resize"):
        np.testing.assert_array_equal(lazyir.run(graph, {0: [4, 4, 4]})[0], [4, 4, 0])


def test_a_certain_repair_does_not_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert lazyir.run(lazyir.load(GOOD)[0], {0: [4, 4, 4], 2: [1, 2, 3]})[0].tolist() == [4, 4, 4]
