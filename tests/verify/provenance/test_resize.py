import math
import random
import re

import numpy as np
import pytest

import lazyir
from lazyir.ops.resolve import resolve
from lazyir.ops.strides import Strided
from lazyir.verify.reorder import reordered
from tests.graphs import BAD, GOOD, data, lazy
from tests.verify.provenance.random_graphs import listed, regrouped, shape
from tests.verify.provenance.reports import faults, stripped

RULE = "update-before-resize"
GARBLED = {"aten::resize": "aten::reshape", "aten::as_strided(": "aten::argmax(", "aten::expand": "aten::erfinv"}


def strided(dims):
    return f"size={listed(dims)}, stride={listed(Strided.dense(dims).strides)}, storage_offset=0"


def narrowed_write(old, new, between=()):
    """pytorch/xla#2881 at any sizes. Each of `between` is a line with `{}` for the value so far."""
    lines = [
        data(shape(new)),
        f"{shape(old)} aten::resize(%0), size={listed(old)}",
        "s64[] prim::Constant(), value=2",
        f"{shape(old)} aten::expand(%2), size={listed(old)}",
        f"{shape(old)} xla::as_strided_view_update(%3, %1), {strided(old)}",
        f"{shape(old)} aten::as_strided(%4), {strided(old)}",
    ]
    for line in (*between, f"{shape(new)} aten::resize({{}}), size={listed(new)}"):
        lines.append(line.format(f"%{len(lines) - 1}"))
    return lines


def ids(dims):
    return np.arange(1, 1 + math.prod(dims)).reshape(dims)


def test_the_bad_sample_is_diagnosed():
    (finding,) = faults(lazyir.load(BAD))
    assert (finding.rule, finding.severity, finding.nodes) == (RULE, "error", ["%6", "%1", "%8"])
    assert finding.evidence == ("as traced: [%0[0], %0[1], 0]", "with the resize first: [%0[0], %0[1], %0[2]]")
    assert finding.path == ("%0", "%1", "%6", "%7", "%8")
    rows = [(row["node"], row["cells"]) for row in finding.details["grid"]["rows"]]
    assert rows == [("%0", ["written", "written", "dropped"]), ("%8", ["written", "written", "padded"])]


def test_the_good_sample_is_quiet_and_needs_no_repair():
    assert faults(lazyir.load(GOOD)) == []
    assert reordered(resolve(lazyir.load(GOOD)[0])) is None


def test_the_repaired_sample_gives_what_the_program_meant():
    repaired = reordered(resolve(lazyir.load(BAD)[0]))
    assert [node.name for node in repaired.nodes] == [f"%{n}" for n in range(len(repaired.nodes))]
    assert lazyir.check(repaired).findings == ()
    assert lazyir.run(repaired, {0: [4, 4, 4], 2: [0, 0]})[0].tolist() == [4, 4, 4]


@pytest.mark.parametrize("form", ["full", "bare", "garbled"])
def test_it_is_found_and_repaired_at_any_rank_with_ops_in_between(form):
    rng = random.Random(0)
    for _ in range(60):
        size = rng.randint(0, 24)
        old, new = regrouped(rng, size), regrouped(rng, size + rng.randint(1, 12))
        edits = [
            ([f"{shape(old)} aten::neg({{}})"], lambda x: -x),
            ([f"{shape(old)} aten::mul({{}}, %3)"], lambda x: 2 * x),
            ([f"{shape(old)} aten::add({{0}}, {{0}})"], lambda x: x + x),
            (
                [f"{shape(old, 'f32')} xla::cast({{}}), type=f32", f"{shape(old)} xla::cast({{}}), type=s64"],
                lambda x: x,
            ),
            ([f"{shape(d)} aten::view({{}}), output_size={listed(d)}" for d in ([size], old)], lambda x: x),
        ]
        chosen = rng.sample(edits, rng.randint(0, 3))
        lines = narrowed_write(old, new, [line for edit, _ in chosen for line in edit])
        if form == "garbled":
            lines = [re.sub("|".join(map(re.escape, GARBLED)), lambda m: GARBLED[m[0]], line) for line in lines]
        graph = lazy(*stripped(lines) if form == "bare" else lines)
        assert [(f.rule, f.nodes) for f in faults(graph)] == [(RULE, ["%4", "%1", f"%{len(lines) - 1}"])], lines
        repaired = reordered(resolve(graph))
        assert faults(repaired) == [], lines
        if form != "bare":
            expected = ids(new)
            for _, effect in chosen:
                expected = effect(expected)
            assert np.array_equal(lazyir.run(repaired, {0: ids(new)})[0], expected), lines


@pytest.mark.parametrize("line", ["aten::cumsum({}), dim=0", "aten::flip({}), dims=(0)", "my::kernel({})"])
def test_an_op_that_cannot_be_widened_keeps_its_old_size_in_the_repair(line):
    (finding,) = faults(lazy(*narrowed_write([2], [3], [f"s64[2] {line}"])))
    assert finding.rule == RULE
    assert finding.evidence[1] == finding.evidence[0].replace("as traced", "with the resize first")[:-2] + "%0[2]]"


def test_growing_from_nothing():
    (finding,) = faults(lazy(*narrowed_write([0], [1])))
    assert finding.evidence == ("as traced: [0]", "with the resize first: [%0[0]]")


def test_a_tensor_of_billions_of_elements_gets_a_cut_picture():
    (finding,) = faults(lazy(*narrowed_write([2**15, 2**16 - 1], [2**15, 2**16])))
    assert finding.labels[1].remark == "elements [32767,32768] to [32767,65535] of %0 are dropped here"
    row = finding.details["grid"]["rows"][1]
    assert (row["cut"], row["start"]) == (True, 2**31 - 2**15 - 32)
    assert row["cells"] == ["written"] * 32 + ["padded"] * 32


def test_a_long_chain_needs_no_recursion():
    (finding,) = faults(lazy(*narrowed_write([2], [3], ["s64[2] aten::neg({})"] * 3000)))
    assert len(finding.path) == 3005


@pytest.mark.parametrize(
    ("after", "found"),
    [
        ([data("s64[2]"), "s64[5] xla::update_slice(%6, %7), base_indices=(3)"], False),
        ([data("s64[2]"), "s64[5] xla::update_slice(%6, %7), base_indices=(2)"], True),
        ([data("s64[5]"), f"s64[5] xla::as_strided_view_update(%6, %7), {strided([5])}"], False),
        (["s64[3] aten::resize(%6), size=(3)"], False),
        (["s64[2] xla::select(%6), dim=0, start=0, end=4, stride=2"], False),
        (["s64[3] xla::select(%6), dim=0, start=0, end=5, stride=2"], True),
        (["s64[5] aten::flip(%6), dims=(0)", "s64[3] aten::resize(%7), size=(3)"], True),
        (["s64[5] aten::roll(%6), shifts=(1), dims=(0)"], True),
        (["s64[7] aten::constant_pad_nd(%6), pad=(1, 1), value=0"], True),
        (["s64[] aten::sum(%6), dimensions=(0), keep_reduced_dimensions=0, dtype=-1"], True),
    ],
)
def test_only_padding_that_reaches_a_result_counts(after, found):
    graph = lazy(*narrowed_write([3], [5]), *after)
    assert [finding.rule for finding in faults(graph)] == [RULE] * found
    assert RULE not in [entry.what for entry in lazyir.check(graph).unchecked]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (["(s64[5], s64[5]) aten::topk(%6), num_outputs=2"], ["warning"]),
        (["s64[] aten::einsum(%6, %6)"], ["warning"]),
        ([data("pred[5]"), "s64[5] aten::where(%7, %0, %6)"], []),
        (["s64[5] my::kernel(%6)"], []),
        (["s64[3] aten::constant_pad_nd(%6), pad=(0, -2), value=0"], []),
        (["(s64[3], s64[2]) aten::split(%6), num_outputs=2, split_sizes=(3, 2), dim=0"], []),
    ],
)
def test_padding_that_an_op_computes_on_is_a_warning_unless_the_op_may_drop_it_on_purpose(after, expected):
    graph = lazy(*narrowed_write([3], [5]), *after)
    assert [(finding.rule, finding.severity) for finding in faults(graph)] == [(RULE, grade) for grade in expected]
    assert (RULE in [entry.what for entry in lazyir.check(graph).unchecked]) == (not expected)
    assert (reordered(resolve(graph)) is None) == (not expected)


@pytest.mark.parametrize(("written", "found"), [(1, True), (2, False)])
def test_a_write_at_an_unknown_place_is_decided_by_counting_or_left_unchecked(written, found):
    graph = lazy(*stripped([*narrowed_write([3], [5]), data(f"s64[{written}]"), "s64[5] xla::unselect(%6, %7)"]))
    assert [finding.rule for finding in faults(graph)] == [RULE] * found
    reasons = [entry.reason for entry in lazyir.check(graph).unchecked if entry.what == RULE]
    assert ["start" in reason for reason in reasons] == [True] * (not found)


def test_a_plain_shrink_is_quiet():
    assert faults(lazy(*narrowed_write([2], [3])[:-1])) == []


def through_a_base(read_start):
    return [
        data("s64[3]"),
        "s64[2] aten::resize(%0), size=(2)",
        data("s64[6]"),
        "s64[6] xla::unselect(%2, %1), dim=0, start=1, end=3, stride=1",
        f"s64[2] xla::select(%3), dim=0, start={read_start}, end={read_start + 2}, stride=1",
        "s64[3] aten::resize(%4), size=(3)",
    ]


def test_a_view_is_followed_through_its_base():
    for lines in (through_a_base(1), stripped(through_a_base(1))):
        assert [(f.rule, f.nodes) for f in faults(lazy(*lines))] == [(RULE, ["%3", "%1", "%5"])]
    repaired = reordered(resolve(lazy(*through_a_base(1))))
    assert lazyir.run(repaired, {0: [7, 8, 9], 2: [0] * 6})[0].tolist() == [7, 8, 9]


def test_another_part_of_the_base_did_not_lose_that_data():
    assert {finding.rule for finding in faults(lazy(*through_a_base(4)))} == {"padding-in-result"}


def test_several_shrinks_and_growths_are_repaired_together():
    sizes = [5, 3, 2, 4, 6]
    lines = [data("s64[5]"), *(f"s64[{n}] aten::resize(%{k}), size=({n})" for k, n in enumerate(sizes[1:]))]
    assert {finding.rule for finding in faults(lazy(*lines))} == {RULE}
    assert lazyir.run(reordered(resolve(lazy(*lines))), {0: ids([5])})[0].tolist() == [1, 2, 3, 4, 5, 0]


def test_the_repair_of_a_shrunk_view_leaves_the_rest_of_the_base_alone():
    graph = lazy(
        data("s64[6]"),
        "s64[4] xla::select(%0), dim=0, start=1, end=5, stride=1",
        "s64[2] aten::resize(%1), size=(2)",
        "s64[2] aten::neg(%2)",
        "s64[4] aten::resize(%3), size=(4)",
        "s64[6] xla::unselect(%0, %4), dim=0, start=1, end=5, stride=1",
    )
    assert lazyir.run(graph, {0: ids([6])})[0].tolist() == [1, -2, -3, 0, 0, 6]
    assert lazyir.run(reordered(resolve(graph)), {0: ids([6])})[0].tolist() == [1, -2, -3, 4, 5, 6]
