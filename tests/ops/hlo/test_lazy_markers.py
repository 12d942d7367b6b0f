"""Size nodes, markers and opaque nodes of lazy IR."""

import pytest

import lazyir
from tests.graphs import data, lazy


def test_size_reads_the_dynamic_dimension():
    graph = lazy(
        data("f32[2,<=5]"),
        "s32[] aten::size(%0)",
        "s32[] aten::size_mul(%1, %1)",
        "s32[] aten::size_mod(%2, %1)",
        "s32[] aten::size_gt(%2, %1)",
        "s32[] xla::xla_get_dimensions_size(%0), dimensions=(0, 1)",
    )
    results = lazyir.run(graph, {0: [[1, 2, 3], [4, 5, 6]]}, ["%1", "%2", "%3", "%4", "%5"])
    assert [x.item() for x in results] == [3, 9, 0, 1, 6]


def test_size_of_one_of_two_dynamic_dimensions_is_undetermined():
    with pytest.raises(lazyir.Undetermined, match="lacks dim"):
        lazyir.run(lazy(data("f32[<=2,<=5]"), "s32[] aten::size(%0)"), {0: [[1, 2, 3]]})


def test_markers_pass_their_values_on():
    graph = lazy(
        data("f32[2]"),
        "(f32[2]) xla::optimization_barrier(%0)",
        "f32[2] xla::custom_sharding(%1)",
        'f32[2] xla::mark_tensor(%2), info={"name": "a", "pos": 0}',
    )
    assert lazyir.run(graph, {0: [1, 2]})[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("(f32[2]) xla::tpu_custom_call(%0)", "TPU kernel"),
        ("f32[1] xla::custom_sharding(%0)", "does not print the sharding"),
        ("f32[2] xla::computation(%0), computation=twice", "HLO has the body"),
    ],
)
def test_opaque_node_is_declined_until_its_value_is_given(node, reason):
    graph = lazy(data("f32[2]"), node, f"{node.split()[0].strip('()')} aten::neg(%1)")
    with pytest.raises(lazyir.Unsupported, match=reason):
        lazyir.run(graph, {0: [1, 2]})
    ones = [1.0] * graph.nodes[-1].shape.size
    assert lazyir.run(graph, {"%1": ones})[0].tolist() == [-x for x in ones]
