"""Different graphs under one hash, and the scatter that a stale graph leaves."""

import pytest

import lazyir
from tests.graphs import ROOT, data, lazy
from tests.verify.provenance.reports import faults
from tests.verify.runs import execution, run


def product(factor, shape="f32[2]"):
    return data(shape), data(shape), f"{shape} aten::add(%1, %0)", f"{shape} aten::mul({factor}, %2)"


def test_the_recorded_collision_names_both_inputs():
    (finding,) = faults(lazyir.load(ROOT / "samples" / "hash_collision.txt.0"))
    assert (finding.rule, finding.stage, finding.nodes) == ("stale-executable", "cache", ["%4", "%1", "%2"])
    assert str(finding.source) == "hash_collision.py:11"


@pytest.mark.parametrize(
    ("old", "new", "ignored"),
    [
        (product("%1"), product("%0"), "which of two inputs of one shape aten::mul reads"),
        (product("%1"), product("%1", "f32[3]"), "the shape of aten::mul"),
        ((data("f32[2]"), "f32[2] aten::sin(%0)"), (data("f32[2]"), "f32[2] aten::cos(%0)"), "aten::sin and aten::cos"),
        (*((data("f32[2,2]"), f"f32[2,2] aten::flip(%0), dims=({dim})") for dim in (0, 1)), "`dims` of aten::flip"),
    ],
)
def test_what_the_hash_ignored_is_named(old, new, ignored):
    (finding,) = faults(run(execution("aa", *old), execution("aa", *new), execution("aa", *old), execution("aa", *new)))
    assert (finding.rule, finding.severity, finding.details["graphs"]) == ("stale-executable", "error", [1, 3])
    assert ignored in finding.message


def test_two_scalars_may_be_equal():
    (finding,) = faults(run(execution("aa", *product("%1", "f32[]")), execution("aa", *product("%0", "f32[]"))))
    assert (finding.rule, finding.severity) == ("stale-executable", "warning")


def test_a_repeated_subexpression_is_the_same_graph():
    shared = data("f32[2]"), "f32[2] aten::exp(%0)", "f32[2] aten::mul(%1, %1)"
    repeated = data("f32[2]"), "f32[2] aten::exp(%0)", "f32[2] aten::exp(%0)", "f32[2] aten::mul(%2, %1)"
    assert faults(run(execution("aa", *shared), execution("aa", *repeated))) == []


def test_a_setting_in_neither_text_nor_hash_is_unchecked_if_another_line_compiled_the_graph():
    lines = data("f32[2]"), "f32[2] aten::celu(%0)"
    for second_line, doubts in ((9, 0), (12, 1)):
        report = lazyir.check(run(execution("aa", *lines), execution("aa", *lines, line=second_line)))
        assert sum(entry.what == "stale-executable" for entry in report.unchecked) == doubts


@pytest.mark.parametrize(
    ("indices", "updates", "call"),
    [
        ("s64[2,5,1]", "f32[2,5,{}]", "aten::index_put(%0, %1, %2), start_dim=0, accumulate=1"),
        ("s64[2,5,1]", "f32[2,5,{}]", "aten::index_put(%0, %1, %2)"),
        ("s64[10]", "f32[10,{}]", "aten::index_add(%0, %1, %2)"),
        ("s64[10]", "f32[10,{}]", "aten::index_copy(%0, %1, %2)"),
    ],
)
@pytest.mark.parametrize(("width", "expected"), [(48, ["scatter-misfit"]), (36, [])])
def test_rows_of_another_width_than_the_table(indices, updates, call, width, expected):
    graph = lazy(data("f32[100,36]"), data(indices), data(updates.format(width)), f"f32[100,36] {call}")
    assert [finding.rule for finding in faults(graph)] == expected


@pytest.mark.parametrize(("width", "expected"), [(48, ["scatter-misfit"]), (36, [])])
def test_rows_of_another_width_in_hlo(width, expected):
    dump = lazyir.parse(f"""HloModule m
    %sum (a: f32[], b: f32[]) -> f32[] {{
      %a = f32[] parameter(0)
      %b = f32[] parameter(1)
      ROOT %c = f32[] add(%a, %b)
    }}
    ENTRY %main {{
      %table = f32[100,36] parameter(0)
      %at = s64[2,5,1] parameter(1)
      %rows = f32[2,5,{width}] parameter(2)
      ROOT %s = f32[100,36] scatter(%table, %at, %rows), update_window_dims={{2}}, inserted_window_dims={{0}}, \
scatter_dims_to_operand_dims={{0}}, index_vector_dim=2, to_apply=%sum
    }}""")
    assert [finding.rule for finding in faults(dump)] == expected
