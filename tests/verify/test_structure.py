"""Graphs that no trace could have made, and excerpts."""

import pytest

import lazyir
from tests.graphs import BAD, ROOT, data, lazy
from tests.verify.provenance.reports import faults

X = data("f32[2]")
SORTED = "(f32[2], s64[2]) aten::topk(%0), num_outputs=2, k=2, dim=0, largest=1, sorted=1, stable=0"


def found(graphs):
    return [(finding.rule, *finding.nodes) for finding in faults(graphs)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([X, "f32[2] aten::mul(%0, %7)"], [("undefined-reference", "%1")]),
        ([X, "f32[2] aten::neg(%7)", "f32[2] aten::mul(%1, %7)"], [("undefined-reference", "%1")]),
        ([X, "f32[2] aten::neg(%2)", "f32[2] aten::exp(%0)"], [("undefined-reference", "%1", "%2")]),
        ([X, SORTED, "f32[2] aten::neg(%1.2)"], [("undefined-reference", "%2", "%1")]),
        ([X, "f32[2] aten::mul(%0, %1)"], [("cycle", "%1")]),
        (["f32[2] aten::neg(%2)", "f32[2] aten::exp(%0)", "f32[2] aten::abs(%1)"], [("cycle", "%0", "%2", "%1")]),
        ([X, "f32[2] aten::mul(%0)"], [("wrong-arity", "%1")]),
        ([X + ", ROOT=0", "f32[2] aten::neg(%0), ROOT=0"], [("duplicate-id", "%1", "%0")]),
        ([X, "f32[3] aten::neg(%0)"], [("invalid-node", "%1")]),
        ([X, "s32[2] aten::neg(%0)"], [("invalid-node", "%1")]),
        ([X, data("f32[3]"), "f32[3] aten::mul(%0, %1)"], [("invalid-node", "%2")]),
        ([X, "f32[3] xla::generic_slice(%0), base_indices=(0), sizes=(3)"], [("invalid-node", "%1")]),
        ([X, "f32[3] aten::view(%0)"], [("invalid-node", "%1")]),
    ],
)
def test_one_fault_is_one_finding(lines, expected):
    assert found(lazy(*lines)) == expected


@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        (["ROOT %b = f32[2] negate(%gone)"], "undefined-reference"),
        (["ROOT %b = f32[2] map(%a), dimensions={0}, to_apply=%gone"], "undefined-reference"),
        (["%b = f32[2] negate(%c)", "ROOT %c = f32[2] negate(%b)"], "cycle"),
        (["%a = f32[2] parameter(1)", "ROOT %b = f32[2] negate(%a)"], "duplicate-id"),
        (["ROOT %b = f32[2] add(%a)"], "wrong-arity"),
        (["ROOT %b = f32[3] negate(%a)"], "invalid-node"),
    ],
)
def test_hlo(lines, rule):
    text = "\n".join(["HloModule m", "ENTRY %main {", "%a = f32[2] parameter(0)", *lines, "}"])
    assert [finding.rule for finding in faults(lazyir.parse(text))] == [rule]


def test_an_unknown_op_is_unchecked_and_the_rest_is_still_checked():
    report = lazyir.check(lazy(X, "f32[5] my::kernel(%0)", "f32[4] aten::neg(%1)"))
    assert [finding.nodes for finding in report.findings] == [["%2"]]
    assert [entry.nodes for entry in report.unchecked] == [("%1",)]


def test_an_excerpt_is_checked_as_far_as_it_goes():
    lines = BAD.read_text().splitlines()
    report = lazyir.check(lazyir.parse("\n".join([*lines[:3], "  ...", *lines[6:]])))
    assert [finding.rule for finding in report.findings if finding.severity != "note"] == ["update-before-resize"]
    assert "undefined-reference" in [entry.what for entry in report.unchecked]


@pytest.mark.parametrize("name", ["train_step.txt", "nan_loss.hlo"])
def test_no_excerpt_of_a_sound_graph_is_a_fault(name):
    text = (ROOT / "samples" / name).read_text()
    for tenths in range(3, 10):
        report = lazyir.check(lazyir.parse(text[: len(text) * tenths // 10]))
        assert [finding for finding in report.findings if finding.severity != "note"] == []
        assert report.unchecked


def test_a_lowering_is_not_judged_on_an_instruction_that_has_lost_an_attribute():
    lines = "%a = pred[2] parameter(0)", "%no = pred[] constant(false)"
    scan = "ROOT %b = pred[2] reduce-window(%a, %no), window={size=2 pad=1_0}"
    assert faults(lazyir.parse("\n".join(["HloModule m", "ENTRY %main {", *lines, scan, "}"]))) == []


def test_shapes_that_no_setting_fits():
    assert found(lazy(data("f32[]"), "f32[1,0,1,1] aten::pixel_shuffle(%0)")) == [("invalid-node", "%1")]
