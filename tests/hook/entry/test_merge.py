"""`lazyir check FOLDER` on the reports of ranks."""

import io
import json

from click.testing import CliRunner

import lazyir
from lazyir.cli import main
from lazyir.findings import Coverage, Finding, Report, Unchecked
from lazyir.hook.entry.outlet import Outlet, beside
from lazyir.ir import Source
from lazyir.verify.merge import merged


def wrong(line, value=0, **fields):
    message, source = f"`elu` gives {value}", Source("train.py", line)
    return Finding("wrong-result", "error", message, source=source, details={"call": "elu"}, **fields)


def test_what_ranks_share_is_stated_once(tmp_path):
    gap = Unchecked("step 3", "it was not chosen")
    for rank, findings in {0: [wrong(5, 1)], 2: [], 10: [wrong(5, 2), wrong(9)]}.items():
        report = Report(tuple(findings), (gap,) * (rank > 0), Coverage(10, 1, {"steps_seen": 4}))
        assert Outlet([beside(str(tmp_path / "run.json"), f"rank{rank}")], rank).close(report)
    done = CliRunner().invoke(main, ["check", str(tmp_path), "--format", "json"])
    data = json.loads(done.stdout)
    assert done.exit_code == 1
    assert [(f["source"]["line"], f["details"]["ranks"]) for f in data["findings"]] == [(5, [0, 10]), (9, [10])]
    assert [entry["what"] for entry in data["unchecked"]] == ["step 3 (on ranks 2, 10)"]
    assert data["coverage"] == {"compared": 30, "unchecked": 3, "steps_seen": 12}


def test_a_rank_that_was_killed_does_not_pass_for_clean(tmp_path):
    Outlet([str(tmp_path / "run.rank1.json")], 1).open()
    assert "the rest of the run (on rank 1)" in CliRunner().invoke(main, ["check", str(tmp_path)]).stdout


def test_two_findings_of_one_report_stay_two():
    report = Report((wrong(5, 1), wrong(5, 2)))
    assert merged([report, report]).findings == report.findings


def test_a_finding_is_never_drawn_on_the_graph_of_another_report():
    one, other = (lazyir.parse(f"IR {{\n  %0 = f32[{n}] xla::device_data(), ROOT=0\n}}")[0] for n in (1, 2))
    first, second = Report((wrong(5, graph=0),), graphs=(one,)), Report((wrong(9, graph=0),), graphs=(other,))
    assert merged([first, second]).graphs == ()
    assert merged([first, Report((wrong(5, graph=0),), graphs=(other,))]).graphs == (one,)


def test_the_line_that_announces_an_error_escapes_its_file():
    terminal = io.StringIO()
    Outlet([], None, terminal).so_far(Report((Finding("wrong-result", "error", "", source=Source("a\x1b[2J.py", 1)),)))
    assert "found wrong-result at a" in terminal.getvalue() and "\x1b" not in terminal.getvalue()
