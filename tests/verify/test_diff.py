"""Aligning two graphs, and what `lazyir diff` prints."""

import json
import random
import re
from pathlib import Path

import pytest

import lazyir
from lazyir.verify.diff import diff
from tests.graphs import BAD, GOOD, ROOT, data, lazy, lazy_text

SAMPLES = ROOT / "samples"
STEP = (SAMPLES / "train_step.txt").read_text()
X = data("f32[3]")


def names(graph, numbers):
    return [graph.nodes[number].name for number in numbers]


def test_numbers_scopes_and_locations_make_no_difference():
    moved = re.sub(r"(%|\.py:|scope=[\w:]+\.)(\d+)", lambda found: f"{found[1]}{int(found[2]) + 7}", STEP)
    assert moved != STEP
    assert diff(lazyir.parse(STEP)[0], lazyir.parse(moved)[0]).same


def test_the_order_of_lines_makes_no_difference():
    old = lazy(X, "f32[3] aten::exp(%0)", "f32[3] aten::neg(%0)", "f32[3] aten::mul(%1, %2)")
    new = lazy(X, "f32[3] aten::neg(%0)", "f32[3] aten::exp(%0)", "f32[3] aten::mul(%2, %1)")
    assert diff(old, new).same


def test_swapped_operands_are_a_difference():
    old, new = (lazy(X, "f32[3] aten::exp(%0)", f"f32[3] aten::div({operands})") for operands in ("%0, %1", "%1, %0"))
    (change,) = diff(old, new).changed
    assert (change.new, change.aspects) == (2, {"operands"})


@pytest.mark.parametrize("seed", range(8))
def test_a_node_inserted_into_a_training_step_is_the_only_one_added(seed):
    old = lazyir.parse(STEP)[0]
    node = random.Random(seed).choice([n for n in old.nodes if n.operands and n.root is None and not n.shape.is_tuple])
    before, _, after = STEP.partition(node.text)
    after = re.sub(rf"{node.name}\b", "%9999", after)
    new = lazyir.parse(f"{before}{node.text}\n  %9999 = {node.shape} aten::erf({node.name}){after}")[0]
    forward, backward = diff(old, new), diff(new, old)
    assert (names(new, forward.added), forward.removed) == (["%9999"], ())
    assert (names(new, backward.removed), backward.added) == (["%9999"], ())
    assert all(change.aspects == {"operands"} for change in forward.changed)


def test_a_line_without_attributes_says_nothing_about_them():
    flips = [lazy(data("f32[3,3]"), f"f32[3,3] aten::flip(%0){tail}") for tail in (", dims=(0)", ", dims=(1)", "")]
    assert [str(d) for change in diff(*flips[:2]).changed for d in change.differences] == ["dims: (0) -> (1)"]
    assert diff(flips[0], flips[2]).same


def test_an_hlo_computation_is_compared_by_its_body_and_not_by_its_name():
    def module(name, opcode):
        return lazyir.parse(f"""HloModule m
        %{name} (a: f32[], b: f32[]) -> f32[] {{
          %a = f32[] parameter(0)
          %b = f32[] parameter(1)
          ROOT %c = f32[] {opcode}(%a, %b)
        }}
        ENTRY %main {{
          %x = f32[3] parameter(0)
          %zero = f32[] constant(0)
          ROOT %r = f32[] reduce(%x, %zero), dimensions={{0}}, to_apply=%{name}
        }}""")[0]

    assert diff(module("f.1", "add"), module("f.8", "add")).same
    assert [change.new for change in diff(module("f.1", "add"), module("f.1", "maximum")).changed] == [2]


def test_the_timeline_as_json(cli):
    done = cli("diff", SAMPLES / "recompiles.txt.0", "--format", "json")
    steps = json.loads(done.stdout)["steps"]
    assert done.exit_code == 0
    assert [(step["status"], step["cause"] and step["cause"]["kind"], step["compiled_at"]) for step in steps] == [
        ("compiled", None, 0),
        ("recompiled", "hidden-attribute", 1),
        ("recompiled", "hidden-attribute", 2),
        ("compiled", None, 3),
        ("cached", None, 3),
        ("recompiled", "shape", 5),
    ]


@pytest.mark.parametrize(("name", "status"), [("recompiles.txt.0", 0), ("hash_collision.txt.0", 1)])
def test_check_reports_the_same_as_diff(cli, name, status):
    checked, compared = (cli(command, SAMPLES / name, "--format", "json") for command in ("check", "diff"))
    assert json.loads(checked.stdout)["findings"] == json.loads(compared.stdout)["findings"] != []
    assert checked.exit_code == compared.exit_code == status


def test_two_files(cli):
    assert json.loads(cli("diff", BAD, BAD, "--format", "json").stdout)["same"]
    report = json.loads(cli("diff", BAD, GOOD, "--format", "json").stdout)
    assert not report["same"]
    assert [change["new"]["node"] for change in report["diffs"][0]["changed"]] == ["%1", "%2", "%4", "%5", "%6", "%7"]


def test_graphs_without_a_partner_are_listed(cli):
    Path("two.txt").write_text(lazy_text(X) * 2)
    Path("one.txt").write_text(lazy_text(X))
    assert "not compared: two.txt has 1 more graph" in cli("diff", "one.txt", "two.txt").stdout
    assert not json.loads(cli("diff", "one.txt", "two.txt", "--format", "json").stdout)["same"]


def test_text_from_a_dump_cannot_steer_the_terminal(cli):
    Path("old.txt").write_text(lazy_text(X, "f32[3] aten::neg(%0)"))
    Path("new.txt").write_text(lazy_text(X, "f32[3] aten::exp(%0), location=f@a\x07\u202eb.py:1"))
    printed = cli("diff", "old.txt", "new.txt").stdout
    assert "b.py:1" in printed
    assert not {"\x07", "\u202e"} & set(printed)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([BAD], "holds one graph"),
        ([BAD, SAMPLES / "nan_loss.hlo"], "cannot compare"),
        ([SAMPLES / "recompiles.txt.0", "--graph", 0], "give --graph twice"),
        ([SAMPLES / "recompiles.txt.0", "--graph", 0, "--graph", 6], "graph 6"),
    ],
)
def test_an_unusable_call_exits_2(cli, arguments, cause):
    done = cli("diff", *arguments)
    assert (done.exit_code, cause in done.stderr) == (2, True), done.stderr
