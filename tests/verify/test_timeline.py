"""Which executions are recompiles, and why."""

import pytest

import lazyir
from lazyir.verify.timeline import timeline
from tests.graphs import data, lazy_text
from tests.verify.runs import execution, run, stock

X = data("f32[8,4]")
ROW = data("f32[1,4]")


def recompiles(dump):
    return [finding for finding in lazyir.check(dump).findings if finding.rule == "recompile"]


def statuses(dump):
    return [execution.status for execution in timeline(dump)]


def layer(shape):
    return data(shape), f"{shape} aten::tanh(%0)", f"{shape} aten::neg(%1)"


def write(position):
    return X, ROW, f"f32[8,4] xla::update_slice(%0, %1), base_indices=({position}, 0)"


def prefix(length):
    return X, f"f32[{length},4] xla::select(%0), dim=0, start=0, end={length}, stride=1"


def scaled(factor):
    return factor, X, "f32[8,4] aten::mul(%1, %0)"


def constant(value):
    return f"f32[] prim::Constant(), value={value}"


def softmax(dim):
    return X, f"f32[8,4] aten::softmax(%0), dim={dim}, dtype=-1"


def chain(*ops):
    return X, *(f"f32[8,4] aten::{op}(%{n})" for n, op in enumerate(ops))


@pytest.mark.parametrize(
    ("old", "new", "cause", "node", "words"),
    [
        (layer("f32[8,4]"), layer("f32[5,4]"), "shape", "%0", "from f32[8,4] to f32[5,4]"),
        (layer("f32[8,4]"), layer("bf16[8,4]"), "type", "%0", "from f32[8,4] to bf16[8,4]"),
        (prefix(2), prefix(3), "shape", "%1", "end: 2 -> 3"),
        (write(0), write(1), "index", "%2", "base_indices: (0, 0) -> (1, 0)"),
        (scaled(data("f32[]")), scaled(constant(1)), "scalar", "%0", "became a constant"),
        (scaled(constant(1)), scaled(data("f32[]")), "scalar", "%0", "stopped being a constant"),
        (scaled(constant(1)), scaled(constant(0)), "scalar", "%0", "value: 1 -> 0"),
        (softmax(0), softmax(1), "attribute", "%1", "dim: 0 -> 1"),
        (chain("exp", "neg"), chain("exp", "sin", "neg"), "branch", "%2", "aten::sin added"),
        (chain("exp", "cos", "neg"), chain("exp", "sin", "neg"), "branch", "%2", "sin added; aten::cos removed"),
        (chain("exp", "neg"), chain("exp", "neg", "exp", "neg"), "growth", "%3", "from 3 to 5 nodes"),
    ],
)
def test_each_cause_is_named_at_its_node(old, new, cause, node, words):
    (finding,) = recompiles(run(execution("a1", *old), execution("b2", *new)))
    assert (finding.severity, finding.details["cause"], finding.nodes[0], finding.graph) == ("warning", cause, node, 1)
    assert words in finding.message
    assert finding.remedy


def test_a_graph_cannot_grow_across_a_sync():
    steps = [execution(f"a{count}", *chain(*["exp", "neg"] * count), sync=True) for count in (1, 2, 3, 4, 5)]
    assert [finding.details["cause"] for finding in recompiles(run(*steps))] == ["branch"]


def test_equal_text_lists_only_the_candidates_behind_the_result_that_changed():
    lines = (
        stock("f32[8,4]", "xla::device_data()"),
        stock("f32[8,4]", "aten::softmax(%0)", 3) + ", ROOT=0",
        stock("f32[8,4]", "aten::cumsum(%0)", 4),
        stock("f32[2,4]", "xla::select(%2)", 5) + ", ROOT=1",
    )
    (finding,) = recompiles(run(execution("a1", *lines, roots="c, d"), execution("b2", *lines, roots="c, e")))
    assert (finding.details["cause"], finding.nodes) == ("hidden-attribute", ["%3", "%2"])
    assert (finding.source.file, finding.source.line) == ("/job/train.py", 5)


def test_a_setting_that_is_not_hashed_is_not_blamed_for_a_recompile():
    window = "spatial_dim_count=2, kernel_size=(3, 3), stride=(2, 2), padding=(1, 1), count_include_pad=1"
    lines = (
        data("f32[1,2,7,7]"),
        "f32[1,2,7,7] aten::celu(%0)",
        f"f32[1,2,4,4] aten::avg_pool2d(%1), {window}, ROOT=0",
    )
    (finding,) = recompiles(run(execution("a1", *lines, roots="c"), execution("b2", *lines, roots="d")))
    assert finding.message.endswith("the only candidate is `ceil_mode` of aten::avg_pool2d")


def test_equal_root_hashes_put_the_blame_on_buffers():
    steps = [execution(digest, *layer("f32[3]"), roots="c") for digest in ("a1", "a1", "b2")]
    assert [finding.details["cause"] for finding in recompiles(run(*steps))] == ["buffers"]


def test_a_first_step_that_differs_once_is_warm_up():
    first = execution("a1", *chain("exp", "neg"), sync=True)
    later = execution("b2", *chain("exp", "sin", "neg"), sync=True)
    dump = run(first, later, later, later)
    assert statuses(dump) == ["compiled", "warm-up", "cached", "cached"]
    assert [finding.severity for finding in recompiles(dump)] == ["note"]
    assert statuses(run(first, first, later, later)) == ["compiled", "cached", "recompiled", "cached"]


def test_a_changed_shape_is_never_warm_up():
    first, later = execution("a1", *layer("f32[3]"), sync=True), execution("b2", *layer("f32[4]"), sync=True)
    assert statuses(run(first, later, later, later)) == ["compiled", "recompiled", "cached", "cached"]


@pytest.mark.parametrize(("sync", "status"), [(True, "recompiled"), (False, "compiled")])
def test_quite_another_graph_is_a_recompile_at_the_sync_of_a_loop_but_not_where_values_are_read(sync, status):
    usual = execution("a1", *layer("f32[3]"), sync=sync)
    rare = execution("b2", *chain("exp", "sin", "cos", "erf", "abs", "log", "sqrt", "tan", "relu"), sync=sync)
    assert statuses(run(usual, usual, rare, usual)) == ["compiled", "cached", status, "cached"]


def test_other_code_is_compiled_but_not_recompiled():
    dump = run(execution("a1", *layer("f32[3]"), line=4), execution("b2", *softmax(0), line=7))
    assert (statuses(dump), recompiles(dump)) == (["compiled", "compiled"], [])


def test_one_cause_at_one_line_is_one_finding():
    (finding,) = recompiles(run(*(execution(f"a{position}", *write(position)) for position in (0, 1, 2, 1, 3))))
    assert finding.details["graphs"] == [1, 2, 4]


def test_a_node_that_torch_made_is_blamed_on_the_line_that_ran_the_graph():
    def step(digest, dim):
        return execution(
            digest, X, f"f32[8,4] aten::softmax(%0), location=softmax@functional.py:2, dim={dim}, dtype=-1"
        )

    (finding,) = recompiles(run(step("a1", 0), step("b2", 1)))
    assert str(finding.source) == "/job/train.py:9"


def test_a_file_without_hashes_is_compared_by_text_and_says_so():
    heading = "[ScheduleSyncTensorsGraph]\nTensorsGraphInfo:\n  <module> (train.py:9)\n\n"
    dump = run(*(f"{heading}## BEGIN_GRAPH\n{lazy_text(*write(at))}\n## END_GRAPH\n\n" for at in (0, 0, 1)))
    assert statuses(dump) == ["compiled", "cached", "recompiled"]
    assert [entry.what for entry in lazyir.check(dump).unchecked] == ["recompile"]
