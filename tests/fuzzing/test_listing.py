"""Shrinking, grouping, steering and baselines, with plain records in place of a device."""

import json
from collections import Counter

import pytest

import lazyir
from lazyir.captures.capture import Capture
from lazyir.findings import Finding
from lazyir.fuzzing.causes import cause_of, name_of
from lazyir.fuzzing.faults import Folder, read_baseline
from lazyir.fuzzing.messages import MISSED, Alarm, Watched, signature
from lazyir.fuzzing.programs import Statement, Values, self_contained
from lazyir.fuzzing.shrinking import Case, shrunk
from lazyir.fuzzing.steering import Steering
from lazyir.fuzzing.triage import Triaged

PLAIN = Values("float32", (2,), ("1.5", "2.5"))
INFINITE = Values("float32", (2,), ('float("inf")', "2.5"))
INTEGERS = Values("int32", (2,), ("1", "2"))


def statement(role, op, read, made=None, values=PLAIN):
    text = f"{made} = {read}.{op}()" if made else f"{read}.{op}()"
    return Statement(role, text, op, {read: values}, {made: values} if made else {})


def case_of(*statements, rule="wrong-result", aspect="values", known_rule=None):
    """The last statement is guilty."""
    program = self_contained(statements)
    return Case(program, Alarm(rule, "it differs", len(program.statements) - 1, aspect, known_rule), ())


def found(case, kernel=None, is_confirmed=True):
    cause, capture = cause_of(case, kernel), Capture(graphs=(), finding=Finding(case.alarm.rule, "error", "it differs"))
    return Triaged(name_of(cause, case), cause, case, "pass\n", capture, is_confirmed, is_hidden=False)


def call(op, kernel=None, values=PLAIN, **alarm):
    return found(case_of(statement("call", op, "x0", "x1", values), **alarm), kernel or op)


def listed(path, *cases, baseline=()):
    folder = Folder(path, list(baseline))
    for triaged in cases:
        folder.add(triaged, [triaged.case.guilty.op])
    folder.save()
    entries = [*folder.report.faults, *folder.report.doubts]
    named = {file for entry in entries for file in (entry.script, entry.capture, entry.report)}
    assert {file.name for file in path.iterdir()} == {"faults.json", *named}
    return folder.report


def test_a_program_shrinks_to_the_calls_that_the_fault_needs():
    def watch(program):
        ops = [x.op for x in program.statements]
        return Watched([Alarm("wrong-result", "", ops.index("add_"), "values")] * ({"t", "add_"} <= {*ops}))

    calls = [
        ("call", "sin", "x0", "x1"),
        ("view", "t", "x1", "x2"),
        ("call", "cos", "x0", "x3"),
        ("write", "add_", "x2"),
    ]
    case = case_of(*(statement(*x, values=INFINITE) for x in calls[:3]), statement(*calls[3]))
    assert shrunk(case, lambda program: watch(program) if "add_" in program.body() else Watched()).program.body() == (
        "x1 = torch.tensor([1.0], dtype=torch.float32).to(device)\nx2 = x1.t()\nx2.add_()\nreturn [x1, x2]"
    )


def test_a_view_between_the_guilty_view_and_its_write_is_taken_out():
    def watch(program):
        is_written = any(f"{name}.add_" in program.body() for name in ("x1", "x2") if f"{name} = x" in program.body())
        shows = is_written and "x0.unfold" in program.body()
        return Watched([Alarm("wrong-result", "", len(program.statements) - 1, "values")] * shows)

    views = statement("view", "unfold", "x0", "x1"), statement("view", "t", "x1", "x2")
    case = shrunk(case_of(*views, statement("write", "add_", "x2")), watch)
    assert [x.text for x in case.program.calls] == ["x1 = x0.unfold()", "x1.add_()"]


def test_one_kernel_is_one_fault_in_any_type_and_function(tmp_path):
    report = listed(tmp_path, call("sum", values=INTEGERS), call("trace", "sum"), call("sum", values=INFINITE))
    (fault,) = report.faults
    assert (fault.ops, fault.count, fault.causes[0].is_corner_case) == (["sum", "trace"], 3, False)


def test_a_wrong_type_does_not_hide_wrong_values(tmp_path):
    report = listed(tmp_path, call("cumsum", aspect="type", known_rule="cumsum-not-promoted"), call("cumsum"))
    assert [fault.known_rule for fault in report.faults] == ["cumsum-not-promoted", None]


def test_what_one_rule_knows_is_one_fault(tmp_path):
    known = {"aspect": "shape", "known_rule": "nothing-reduced"}
    cases = call("amin", aspect="shape"), call("amax", **known), call("amin", **known)
    assert [(x.known_rule, x.count) for x in listed(tmp_path, *cases).faults] == [("nothing-reduced", 3)]


def test_one_kernel_has_an_entry_for_each_rule_and_for_wrong_values_that_no_rule_knows(tmp_path):
    rules = ["infinity-norm", "complex-as-real", None]
    assert [x.known_rule for x in listed(tmp_path, *(call("norm", known_rule=rule) for rule in rules)).faults] == rules


def test_writes_are_told_apart_by_their_views_and_other_calls_are_not(tmp_path):
    def through(view, role, op):
        return found(case_of(statement("view", view, "x0", "x1"), statement(role, op, "x1")))

    writes = [through("unfold", "write", "add_"), through("unfold", "write", "fill_"), through("t", "write", "add_")]
    resizes = [through("unfold", "resize", "resize_"), through("t", "resize", "resize_")]
    causes = [fault.causes[0].ops for fault in listed(tmp_path, *writes, *resizes).faults]
    assert causes == [("unfold", "write"), ("t", "write"), ("resize_", "view")]


def test_a_copy_that_is_an_alias_is_one_fault_whatever_view_it_copies(tmp_path):
    def copy_of(view):
        views = statement("view", view, "x0", "x1"), statement("view", "contiguous", "x1", "x2")
        return found(case_of(*views, statement("write", "fill_", "x2"), rule="wrong-alias", aspect="alias"))

    assert [fault.count for fault in listed(tmp_path, copy_of("t"), copy_of("expand")).faults] == [2]


def test_an_error_is_the_same_for_other_types_and_sizes():
    node = "Error while lowering: [] aten::{}, xla_shape={}, dim=2 XLA builder error: Window of {} has size {}"
    assert signature(node.format("cumsum", "f32[5,0]", "F32", 0)) == signature(node.format("cumprod", "s8[]", "S8", -1))
    assert signature("expected a floating type, got S32") != signature("expected an arithmetic type, got S32")


def test_what_no_script_shows_is_a_doubt_and_no_fault(tmp_path):
    unconfirmed = found(case_of(statement("call", "sin", "x0", "x1")), is_confirmed=False)
    report = listed(tmp_path, unconfirmed, call("cos", rule=MISSED))
    assert (report.faults, len(report.doubts)) == ([], 2)


@pytest.mark.parametrize(
    ("before", "now", "status"),
    [
        (call("amax"), call("amax", values=INTEGERS), 0),
        (call("amax", values=INFINITE), call("amax", values=INTEGERS), 0),
        (call("amax", values=INFINITE), call("amax"), 1),
        (call("amax"), call("amin"), 1),
        (call("amax"), call("amax", aspect="shape"), 1),
    ],
)
def test_only_a_fault_that_the_baseline_lacks_fails(tmp_path, before, now, status):
    (old := tmp_path / "old").mkdir()
    (new := tmp_path / "new").mkdir()
    listed(old, before)
    report = listed(new, now, baseline=read_baseline(old / "faults.json"))
    report.compared = 1
    assert report.status == status
    assert json.loads((new / "faults.json").read_text())["faults"][0]["in_baseline"] is not bool(status)


def test_a_run_that_compared_nothing_does_not_pass(tmp_path):
    assert listed(tmp_path).status == 2


def test_steering_tries_every_op_and_prefers_those_that_reach_something_new():
    steering, tries = Steering({op: ["float32", "int64"] for op in ("new", "old", "fallback")}, seed=0), Counter()
    for number in range(30):
        for target in steering.next_targets():
            tries[target.op] += 1
            steering.learn({target.op: [str(number) * (target.op == "new")]}, {target.op} & {"fallback"})
    assert tries["new"] > tries["old"] > tries["fallback"] > 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--programs", 0], "programs must be a positive number"),
        (["--seconds", "nan"], "seconds must be a positive number"),
        (["--import", "os; print(1)"], "is not the name of a module"),
        (["--baseline", "absent.json"], "cannot read absent.json"),
        (["--baseline", "faults/faults.json"], "would overwrite its baseline"),
        (["--baseline", __file__], "is not the faults.json of an earlier run"),
        (["--import", "no_such_backend"], "cannot fuzz the device xla"),
    ],
)
def test_bad_arguments_are_clear_errors(cli, arguments, said):
    done = cli("fuzz", "--out", "faults", "--workers", 1, *arguments)
    assert (done.exit_code, said in done.output) == (2, True), done.output


def test_a_baseline_that_is_a_report_of_another_kind_is_refused(tmp_path):
    (tmp_path / "report.json").write_text('{"version": 1, "findings": []}')
    with pytest.raises(lazyir.InputError, match="of an earlier run"):
        lazyir.fuzz(out=tmp_path / "faults", baseline=tmp_path / "report.json")
