"""`lazyir reduce`: the smaller capture, the script and the bug report."""

import ast
import re
from pathlib import Path

import pytest

import lazyir
from lazyir.captures.capture import Capture
from lazyir.captures.reduce import reduce, size_of
from tests.captures.files import NAMES, altered, packed, places, put, recorded, report, unpacked
from tests.graphs import BAD

HOSTILE = "x'\"'''\"\"\"\\\n```\n````\n<img src=evil> @someone \x1b[2J\n__import__('evil') # {0} \u202e"


def summary(cli, file):
    (finding,) = report(cli, file)["findings"]
    return [finding[key] for key in ("rule", "severity", "stage", "source")], finding["details"]["reproduced"]


@pytest.mark.parametrize("name", NAMES)
def test_it_keeps_the_finding_in_ten_nodes_or_fewer(cli, name):
    assert cli("reduce", recorded(name), "-o", "out").exit_code == 0
    reduced, script, text = (Path(f"out/{name}.reduced.{kind}") for kind in ("lazyir", "py", "md"))
    assert summary(cli, reduced) == summary(cli, recorded(name))
    assert size_of(lazyir.load(reduced)) <= 10
    assert "import lazyir" not in script.read_text() and ast.parse(script.read_text())
    if name == "nan":  # Eager PyTorch makes it too, so it is no bug of torch-xla's.
        assert not text.exists()
    else:
        assert script.read_text() in text.read_text(encoding="utf-8")
    assert cli("reduce", reduced).exit_code == 0
    assert summary(cli, reduced) == summary(cli, recorded(name))


def test_an_elementwise_call_is_narrowed_to_the_worst_element(cli):
    cli("reduce", recorded("gradient"), "-o", ".")
    assert lazyir.load("gradient.reduced.lazyir").values["eager"].tolist() == pytest.approx(-0.004945216)
    assert "x0 = torch.tensor([-6.0], dtype=torch.float32)" in Path("gradient.reduced.py").read_text()


def test_the_script_for_a_stale_executable_keeps_every_element(cli):
    """The graphs can part most at an element for which the call's result is the same."""
    cli("reduce", recorded("stale"), "-o", ".")
    assert "torch.tensor([-2.0, -0.5, 1.0]" in Path("stale.reduced.py").read_text()


def test_the_finding_of_a_static_rule_loses_the_nodes_around_it():
    lines = "".join(f"  %{n + 1} = s64[3]{{0}} aten::neg(%{n})\n" for n in range(8, 38))
    text = BAD.read_text().replace(", ROOT=0\n", "\n" + lines.rstrip() + ", ROOT=0\n")
    graph = lazyir.parse(text)[0]
    finding = lazyir.check(graph).findings[0]
    reduced = reduce(Capture((), finding=finding, basis="rule").showing([graph], finding))
    (again,) = lazyir.check(reduced).findings
    assert (again.rule, again.details["reproduced"]) == ("update-before-resize", True)
    assert size_of(reduced) <= 9 < len(graph.nodes)


def test_what_cannot_be_reduced(cli):
    assert "is a dump, and reduce takes a capture" in cli("reduce", BAD).output
    manifest, _ = unpacked(recorded("gradient"))
    done = cli("reduce", altered("gradient", ("values", "eager", manifest["values"]["graph"])))
    assert done.exit_code == 2 and "cannot be reduced" in done.output


def test_without_a_replay_it_says_why_there_is_no_script(cli):
    done = cli("reduce", altered("gradient", ("replay", None), ("no_replay", "it draws random numbers")))
    assert done.exit_code == 0 and "there is no script, since it draws random numbers" in done.output
    assert sorted(path.suffix for path in Path().glob("*.reduced.*")) == [".lazyir", ".md"]


@pytest.mark.parametrize(
    "function", ["os.system", "torch.load", "torch.ops.aten.from_file", "torch.Tensor.apply_", "torch.add(evil).add"]
)
def test_a_script_calls_only_what_computes(cli, function):
    done = cli("reduce", altered("gradient", ("replay", "calls", 1, "function", function)))
    assert "is not one of torch's computing functions" in done.output and not Path("altered.reduced.py").exists()


def outside_code(markdown):
    return re.sub(r"(`+)(?!`).*?(?<!`)\1(?!`)", "", re.sub(r"(?ms)^(```+)\w*$.*?^\1`*$", "", markdown))


def test_no_text_of_a_capture_becomes_code_or_markup(cli):
    manifest, members = unpacked(recorded("gradient"))
    manifest["environment"] = {"XLA_USE_BF16": "1", "LD_PRELOAD": "evil.so"}
    manifest["replay"]["calls"][1]["args"] += ["text", {"torch": "float32"}, {"float": "inf"}]
    changes = [(keys, HOSTILE) for keys, value in places(manifest) if isinstance(value, str) and value not in members]
    changes += [(("replay", "calls", 1, "kwargs"), {HOSTILE: 1}), (("versions",), {HOSTILE: "1"})]
    scripts = 0
    for number, (keys, value) in enumerate(changes):
        changed = unpacked(packed(manifest, members))[0]
        put(changed, keys, value)
        cli("reduce", packed(changed, members), "-o", number)
        for path in Path(str(number)).glob("*.py"):
            scripts += 1
            tree = ast.parse(path.read_text())
            assert "__import__" not in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            assert "LD_PRELOAD" not in path.read_text()
        for path in Path(str(number)).glob("*.md"):
            text = path.read_text(encoding="utf-8")
            assert not re.search("evil|@someone", outside_code(text)) and not re.search("[\x1b\u202e]", text)
    assert scripts > 20


@pytest.mark.parametrize("folder", ["/home/a b/secret/", "C:\\Users\\a b\\secret\\"])
def test_the_report_names_no_folder(cli, folder):
    evidence = ["line 7: y = a/b[1:2]", "called in /opt/secret/lib.py:3", f"run by {folder}train.py:9"]
    cli(
        "reduce",
        altered("gradient", ("finding", "source", "file", f"{folder}train.py"), ("finding", "evidence", evidence)),
    )
    text = Path("altered.reduced.md").read_text(encoding="utf-8")
    assert "secret" not in text and all(x in text for x in ("--> train.py:7", "in lib.py:3", "y = a/b[1:2]"))
