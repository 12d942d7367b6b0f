"""`lazyir show`."""

import numpy as np
import pytest

from tests.graphs import BAD
from tests.render.models import Picture, save_file


def test_a_picture_is_written_even_though_an_error_was_found(cli, tmp_path):
    result = cli("show", "-", "-o", "a.svg", stdin=BAD.read_text())
    assert (result.exit_code, result.stdout) == (0, "")
    assert "wrote a.svg: 1 error" in result.stderr
    assert " error " in Picture((tmp_path / "a.svg").read_text(encoding="utf-8")).nodes["%6"]


def test_inputs_add_values(cli, tmp_path):
    np.savez(tmp_path / "in.npz", **{"2": [7, 7]})
    cli("show", BAD, "--input", "0=[4,4,4]", "--inputs", "in.npz", "-o", "a.svg")
    nodes = Picture((tmp_path / "a.svg").read_text(encoding="utf-8")).nodes
    assert "all 4" in nodes["%0"]
    assert "0 to 4, mean 2.67" in nodes["%8"]


def test_one_graph_of_several_can_be_picked(cli, tmp_path):
    cli("show", "-", "--graph", 1, "-o", "a.svg", stdin=save_file(8, 5, 3))
    assert "f32[5,4]" in Picture((tmp_path / "a.svg").read_text(encoding="utf-8")).nodes["%1"]


def test_a_saved_report_is_drawn_from_its_findings(cli, tmp_path):
    (tmp_path / "report.json").write_text(cli("check", BAD, "--format", "json").stdout, encoding="utf-8")
    assert cli("show", "report.json", "-o", "a.svg").exit_code == 0
    text = Picture((tmp_path / "a.svg").read_text(encoding="utf-8")).text
    assert "error[update-before-resize]" in text
    assert "%1 = s64[2]{0} aten::reshape(%0)" in text
    assert "holds no graph" in cli("show", "report.json", "--focus", "%1", "-o", "a.svg").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([BAD, "-o", "a.pdf"], "end its name with .html, .svg, .png, .dot"),
        ([BAD, "-o", "absent/a.svg"], "cannot write absent/a.svg"),
        ([BAD, "-o", "a.svg", "--focus", "%99"], "has no node named %99"),
        ([BAD, "-o", "a.svg", "--graph", "3"], "has no graph 3"),
        ([BAD, "-o", "a.svg", "--input", "0=[1,2]"], "s64[3]"),
        (["absent.txt", "-o", "a.svg"], "absent.txt"),
    ],
)
def test_a_bad_call_names_its_cause_and_writes_nothing(cli, tmp_path, arguments, message):
    result = cli("show", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == []
