import itertools

import numpy as np
import pytest

import lazyir
from lazyir.ops.strides import Strided
from tests.graphs import ROOT, data, lazy
from tests.verify.provenance.reports import faults, stripped

GAPPED = "stride=(4, 1), storage_offset=1"
READ = f"f32[2,2] aten::as_strided(%0), size=(2, 2), {GAPPED}"


def verdicts(*lines):
    return [(finding.rule, finding.severity, finding.nodes[0]) for finding in faults(lazy(*lines))]


def unchecked(*lines):
    return {entry.what: entry.nodes for entry in lazyir.check(lazy(*lines)).unchecked}


def write(source):
    return f"f32[12] xla::as_strided_view_update(%0, {source}), size=(12), {GAPPED}"


def test_a_read_is_an_error_exactly_when_it_differs_from_what_the_strides_mean():
    storage = np.arange(40)
    for sizes, strides in itertools.product([(2, 3), (1, 3), (3, 1), (0, 2)], itertools.product(range(5), repeat=2)):
        view = f"s64[{sizes[0]},{sizes[1]}] aten::as_strided(%0), size={sizes}, stride={strides}, storage_offset=3"
        device = lazyir.run(lazy(data("s64[40]"), view), {0: storage})[0]
        wrong = any(device[index] != Strided(sizes, strides, 3).position(index) for index in np.ndindex(*sizes))
        assert verdicts(data("s64[40]"), view) == [("ignored-strides", "error", "%1")] * wrong, view


def test_a_gapped_edit_is_one_finding_at_the_write_with_a_wrong_element():
    (finding,) = faults(lazy(data("f32[12]"), READ, "f32[2,2] aten::neg(%1)", write("%2")))
    assert (finding.rule, finding.severity, finding.nodes) == ("misplaced-write", "error", ["%3"])
    assert finding.evidence[:2] == (
        "the strides mean the positions 1, 2, 5, 6; the device uses 1, 2, 3, 4",
        "%3[3] is neg(%0[3]), where PyTorch gives %0[3]",
    )


@pytest.mark.parametrize(
    "lines",
    [
        [READ, "f32[] prim::Constant(), value=1", "f32[2,2] aten::mul(%1, %2)", write("%3")],
        [
            READ,
            data("s64[1,1]"),
            data("f32[]"),
            "f32[2,2] aten::index_put(%1, %2, %3), start_dim=0, accumulate=0",
            write("%4"),
        ],
        [data("f32[2,2]"), write("%1"), READ.replace("%0", "%2")],
        [READ, "f32[2,2] aten::neg(%1)", "f32[2,2] aten::neg(%2)", write("%3")],
    ],
    ids=["unchanged", "perhaps unchanged", "read back the same way", "changed back"],
)
def test_a_gapped_window_that_may_give_the_right_answer_is_only_a_warning(lines):
    assert [verdict[:2] for verdict in verdicts(data("f32[12]"), *lines)] == [("misplaced-write", "warning")]


def test_a_gapped_write_that_no_result_sees_is_quiet():
    tail = "f32[4] xla::select(%2), dim=0, start=8, end=12, stride=1"
    assert verdicts(data("f32[12]"), data("f32[2,2]"), write("%1"), tail) == []


def test_a_gapped_write_into_billions_of_elements_is_proved():
    n = 2**16
    update = f"s8[{n},{n}] xla::as_strided_view_update(%0, %1), size=({n}, {n}), stride=({n}, 1), storage_offset=0"
    assert verdicts(data(f"s8[{n},{n}]"), data(f"s8[{n},{n - 1}]"), update) == [("misplaced-write", "error", "%2")]


def test_without_strides_a_window_is_unchecked_unless_its_read_gives_it_away():
    lines = stripped([data("f32[12]"), READ, write("%1")])
    assert verdicts(*lines) == []
    assert unchecked(*lines).items() >= {"ignored-strides": ("%1",), "misplaced-write": ("%2",)}.items()
    taken = [data("f32[12]"), data("s64[2,2]"), "f32[2,2] aten::take(%0, %1)", "f32[2,2] aten::neg(%2)", write("%3")]
    assert verdicts(*stripped(taken)) == [("misplaced-write", "warning", "%4")]


def test_a_column_that_is_written_back_as_a_row():
    assert verdicts(
        data("f32[3,3]"),
        "f32[3,1] xla::select(%0)",
        "f32[3] aten::view(%1)",
        "f32[3] aten::neg(%2)",
        "f32[3,3] xla::as_strided_view_update(%0, %3)",
    ) == [("misplaced-write", "warning", "%4")]


@pytest.mark.parametrize(("base", "expected"), [("%0", [("overlapping-write", "warning", "%6")]), ("%2", [])])
def test_a_write_through_an_expanded_view(base, expected):
    lines = [data("f32[4]"), data("f32[2,4]"), data("f32[4]"), "f32[2,4] aten::sub(%1, %0)", "f32[1,4] aten::sum(%3)"]
    assert verdicts(*stripped([*lines, "f32[4] aten::view(%4)", f"f32[4] aten::add({base}, %5)"])) == expected


def test_strides_beyond_the_storage_are_an_error_unless_the_storage_is_larger():
    assert verdicts(data("f32[6]"), READ) == [("window-overrun", "error", "%1")]
    head = "f32[6] xla::select(%0), dim=0, start=0, end=6, stride=1"
    assert verdicts(data("f32[9]"), head, READ.replace("%0", "%1")) == [("window-overrun", "warning", "%2")]


@pytest.mark.parametrize(("start", "expected"), [(6, ["this writes at [5] instead"]), (5, [])])
def test_a_constant_start_that_hlo_clamps(start, expected):
    text = f"""HloModule m
    ENTRY %main (x: f32[8], u: f32[3]) -> f32[8] {{
      %x = f32[8]{{0}} parameter(0)
      %u = f32[3]{{0}} parameter(1)
      %c = s64[] constant({start})
      ROOT %r = f32[8]{{0}} dynamic-update-slice(f32[8]{{0}} %x, f32[3]{{0}} %u, s64[] %c)
    }}"""
    assert [finding.labels[0].remark for finding in faults(lazyir.parse(text))] == expected


def test_an_offset_counts_alike_in_a_slice_that_starts_at_zero():
    head = "f32[5] xla::select(%0), dim=0, start=0, end=5, stride=1"
    assert verdicts(data("f32[9]"), head, "f32[2] aten::as_strided(%1), size=(2), stride=(1), storage_offset=2") == []


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("(0)", "(%0, %1), base_indices=(2)", [("stale-base", "warning", "%3")]),
        ("(0)", "(%0, %1), base_indices=(0)", []),
        ("(0)", "(%2, %1), base_indices=(0)", []),
        ("(0), ROOT=1", "(%0, %1), base_indices=(2), ROOT=0", []),
    ],
    ids=["left behind", "replaced", "overwritten", "clones"],
)
def test_two_updates_of_one_base(first, second, expected):
    updates = f"f32[4] xla::update_slice(%0, %1), base_indices={first}", f"f32[4] xla::update_slice{second}"
    assert verdicts(data("f32[4]"), data("f32[2]"), *updates) == expected


def test_a_result_that_reads_the_base_from_before_the_write():
    update = "f32[4] xla::update_slice(%0, %1), base_indices=(0)"
    assert verdicts(data("f32[4]"), data("f32[2]"), update, "f32[4] aten::neg(%0)") == [("lost-write", "warning", "%2")]
    assert (
        verdicts(data("f32[4]"), data("f32[2]"), update, "f32[2] xla::generic_slice(%2), base_indices=(2), sizes=(2)")
        == []
    )


@pytest.mark.parametrize(("line", "expected"), [(7, [("lost-write", "warning", "%1")]), (8, [])])
def test_locations_tell_a_cut_by_torch_xla_from_the_programs_own(line, expected):
    lines = [data("f32[4]"), "f32[2] aten::resize(%0), location=f@a.py:7", data("f32[6]")]
    assert verdicts(*lines, f"f32[6] xla::unselect(%2, %1), location=f@a.py:{line}") == expected


def test_padding_that_is_written_over_a_base():
    lines = [data("f32[1]"), "f32[3] aten::resize(%0)", data("f32[5]"), "f32[5] xla::unselect(%2, %1)"]
    (finding,) = faults(lazy(*stripped(lines)))
    assert (finding.rule, finding.severity, finding.nodes) == ("padding-in-result", "warning", ["%1", "%3"])
    assert "wipes" in finding.message


def test_padding_that_values_may_overwrite_is_unchecked():
    lines = [data("f32[1]"), "f32[3] aten::resize(%0), size=(3)", data("pred[3]"), "f32[3] aten::where(%2, %0, %1)"]
    assert verdicts(*lines) == []
    assert unchecked(*lines)["padding-in-result"] == ("%1",)


@pytest.mark.parametrize(
    ("name", "rule", "nodes"),
    [("resize_matrix", "update-before-resize", ["%2", "%3", "%4"]), ("strided_write", "misplaced-write", ["%3"])],
)
def test_recorded_samples(name, rule, nodes):
    findings = faults(lazyir.load(ROOT / "samples" / f"{name}.txt"))
    assert [(finding.rule, finding.severity, finding.nodes) for finding in findings] == [(rule, "error", nodes)]
