import pytest

import lazyir
from tests.graphs import data, lazy
from tests.verify.provenance.random_graphs import listed, shape
from tests.verify.provenance.reports import faults


def viewed(first, *others):
    views = [f"{shape(dims)} aten::view(%{k}), output_size={listed(dims)}" for k, dims in enumerate(others)]
    return [finding.message.partition(" reads ")[2] for finding in faults(lazy(data(shape(first)), *views))]


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ([(2, 3, 4, 5), (2, 4, 5, 3)], ["NCHW data as NHWC"]),
        ([(2, 4, 5, 3), (2, 3, 4, 5)], ["NHWC data as NCHW"]),
        ([(2, 3, 4, 5), (120,), (2, 4, 5, 3)], ["NCHW data as NHWC"]),
        ([(1, 2, 3, 4, 5), (1, 3, 4, 5, 2)], ["NCDHW data as NDHWC"]),
        ([(2, 3, 4, 5), (2, 4, 5, 3), (2, 3, 4, 5)], []),
        ([(2, 1, 4, 5), (2, 4, 5, 1)], []),
        ([(2, 3, 1, 1), (2, 1, 1, 3)], []),
        ([(1, 2, 1, 2), (1, 1, 2, 2)], []),
        ([(1, 2, 1, 3), (1, 1, 3, 2)], ["NCHW data as NHWC"]),
        ([(2, 3, 4, 5), (2, 3, 20)], []),
        ([(2, 3, 4), (3, 4, 2)], []),
    ],
)
def test_reshapes(chain, expected):
    assert viewed(*chain) == expected


def test_pixels_as_tokens_after_a_pool():
    pool = "f32[2,3,4,4] aten::_adaptive_avg_pool2d(%0), output_size=4 4"
    (finding,) = faults(lazy(data("f32[2,3,8,8]"), pool, "f32[2,16,3] aten::view(%1), output_size=(2, 16, 3)"))
    assert (finding.rule, finding.nodes) == ("reinterpreted-layout", ["%2", "%1"])


@pytest.mark.parametrize(("between", "count"), [("aten::relu(%1)", 1), ("aten::permute(%1), dims=(0, 2, 3, 1)", 0)])
def test_an_image_stays_one_through_an_activation_but_not_through_a_permute(between, count):
    pool = "f32[2,4,4,4] aten::_adaptive_avg_pool2d(%0), output_size=4 4"
    tokens = "f32[2,16,4] aten::view(%2), output_size=(2, 16, 4)"
    assert len(faults(lazy(data("f32[2,4,4,4]"), pool, f"f32[2,4,4,4] {between}", tokens))) == count


def test_a_convert_is_no_convolution():
    text = """HloModule m
    ENTRY %main {
      %x = f32[2,8,8,8] parameter(0)
      %narrow = bf16[2,8,8,8] convert(%x)
      ROOT %rows = bf16[128,8] reshape(%narrow)
    }"""
    assert faults(lazyir.parse(text)) == []


@pytest.mark.parametrize(("stored", "count"), [("f32[2,3,4,5]", 1), ("f32[2,4,5,3]", 0)])
def test_channels_last_strides_are_right_only_on_channels_last_data(stored, count):
    view = "f32[2,3,4,5] aten::as_strided(%0), size=(2, 3, 4, 5), stride=(60, 1, 15, 3), storage_offset=0"
    assert [finding.rule for finding in faults(lazy(data(stored), view))] == ["reinterpreted-layout"] * count


def test_a_reshape_in_hlo():
    text = """HloModule m
    ENTRY %main (x: f32[2,3,4,5]) -> f32[2,4,5,3] {
      %x = f32[2,3,4,5]{3,2,1,0} parameter(0)
      ROOT %r = f32[2,4,5,3]{3,2,1,0} reshape(f32[2,3,4,5]{3,2,1,0} %x)
    }"""
    (finding,) = faults(lazyir.parse(text))
    assert (finding.severity, finding.nodes) == ("warning", ["%r", "%x"])
    assert "permute(0, 2, 3, 1)" in finding.remedy


@pytest.mark.parametrize("layout", ["{0,0}", "{0}", "{2,1}", "{2,1,0}"])
def test_an_invalid_layout_is_reported_where_it_starts(layout):
    graph = lazy(data(f"f32[2,3]{layout}"), f"f32[2,3]{layout} aten::neg(%0)")
    assert [(finding.rule, finding.nodes) for finding in faults(graph)] == [("invalid-layout", ["%0"])]


def test_the_short_layout_that_view_as_real_always_has_is_no_fault():
    assert faults(lazy(data("c64[3]{0}"), "f32[3,2]{0} aten::view_as_real_copy(%0)")) == []
