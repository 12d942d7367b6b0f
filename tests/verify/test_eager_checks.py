"""Calls that eager PyTorch rejects, as their dumps show them. `test_live_calls.py` traces more."""

import pytest

import lazyir
from tests.graphs import data, lazy
from tests.verify.provenance.reports import faults, stripped

RULE = "eager-would-raise"


def call(result, op, *operands, attributes=""):
    names = ", ".join(f"%{number}" for number in range(len(operands)))
    return [*map(data, operands), f"{result} aten::{op}({names}){', ' * bool(attributes)}{attributes}"]


def positions(*values):
    return f"s64[{len(values)}] prim::Constant(), value={{{', '.join(map(str, values))}}}"


def verdict(lines):
    report = lazyir.check(lazy(*lines))
    found = [finding.message for finding in report.findings if finding.rule == RULE]
    return found[0] if found else "unchecked" if RULE in [entry.what for entry in report.unchecked] else "quiet"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (call("f32[3,2]", "index_copy", "f32[3,2]", "s64[1]", "f32[1,1]"), "source.shape = [1, 1]"),
        (call("f32[2,4,3]", "index_add", "f32[2,4,3]", "s64[2]", "f32[1,4,2]"), "source.shape = [1, 4, 2]"),
        (call("f32[4,3]", "index_copy", "f32[4,3]", "s64[2]", "f64[2,3]"), "Float and Double"),
        (call("f32[2,2]", "mm", "f32[2,3]", "s64[3,2]"), "Float != Long"),
        (call("f32[2,2,2]", "matmul", "f32[2,2,3]", "bf16[2,3,2]"), "Float != BFloat16"),
        (call("s64[2]", "argmax", "f32[0,2]", attributes="dim=0, keepdim=0"), "non-zero size"),
    ],
)
def test_what_shapes_decide_is_found_without_attributes_too(lines, words):
    assert words in verdict(lines)
    assert words in verdict(stripped(lines))


@pytest.mark.parametrize(
    ("equation", "result", "words"), [("ij,jk->ik", "[3,3]", "Float"), ("ij,ij->ij", "[3,3]", "quiet")]
)
def test_an_einsum_promotes_unless_it_contracts(equation, result, words):
    lines = call(f"f32{result}", "einsum", "f32[3,3]", "bf16[3,3]", attributes=f"equation=({equation})")
    assert words in verdict(lines)
    assert verdict(stripped(lines)) == "unchecked"


@pytest.mark.parametrize(("highest", "words"), [(4, "index 4 is out of bounds for dimension 0"), (3, "quiet")])
def test_positions_beyond_a_table(highest, words):
    rows = highest + 1
    lines = [data("f32[4,8]"), positions(*range(rows)), f"f32[{rows},8] aten::index_select(%0, %1), dim=0"]
    assert words in verdict(lines)
    assert verdict(stripped(lines)) == ("quiet" if words == "quiet" else "unchecked")


def test_a_type_that_torch_xla_may_have_widened_is_not_held_against_the_call():
    widened = [data("bf16[2,2]"), data("f32[]"), "f32[2,2] aten::mul(%0, %1)", "f32[2,2] aten::mm(%2, %0)"]
    assert verdict(widened) == "unchecked"


def test_one_line_that_runs_often_is_one_finding():
    products = [f"f32[2,2] aten::mm(%{n}, %0), location=f@model.py:{line}" for n, line in ((1, 7), (2, 7), (3, 9))]
    graph = lazy(data("s64[2,2]"), data("f32[2,2]"), *products)
    assert [(finding.nodes, finding.source.line) for finding in faults(graph)] == [(["%2"], 7), (["%4"], 9)]
