"""Every release opens the captures of version 1 whole. Neither they nor what is expected of them here may change."""

import io
import shutil

import numpy as np
import pytest

import lazyir
from lazyir.captures.writer import to_bytes
from tests.captures.files import NAMES, altered, packed, places, recorded, report, unpacked

EXPECTED = {
    "alias": ("wrong-alias", "trace", "alias.py", 7, True),
    "bfloat16": ("wrong-result", "trace", "bfloat16.py", 7, True),
    "gradient": ("wrong-gradient", "trace", "elu_gradient.py", 7, True),
    "growth": ("recompile", None, "growth.py", 8, True),
    "index": ("eager-would-raise", "trace", "index.py", 7, True),
    "miscompiled": ("miscompiled", "compiler", "miscompiled.py", 7, True),
    "nan": ("nan", None, "nan.py", 7, True),
    "recompile": ("recompile", None, "recompile.py", 8, True),
    "stale": ("stale-executable", "cache", "stale.py", 8, True),
    "tied": ("untied-weights", "trace", "tied.py", 10, False),
    "two_graphs": ("stale-executable", "cache", "stale.py", 8, True),
    "view": ("eager-would-raise", "trace", "view.py", 6, False),
}
each = pytest.mark.parametrize("name", NAMES)


@each
def test_check_gives_the_finding_and_owns_up_to_repeating_it(cli, name):
    found = report(cli, recorded(name))
    (finding,) = found["findings"]
    source, reproduced = finding["source"], finding["details"]["reproduced"]
    assert (finding["rule"], finding["stage"], source["file"], source["line"], reproduced) == EXPECTED[name]
    assert ["only repeated" in entry["reason"] for entry in found["unchecked"]] == [True] * (not reproduced)
    assert cli("check", recorded(name)).exit_code == (finding["severity"] == "error")


@each
def test_nothing_is_lost_in_reading(name):
    manifest, members = unpacked(recorded(name))
    again, members_again = unpacked(io.BytesIO(to_bytes(lazyir.load(recorded(name)))))
    values = dict(places(again))
    assert all(values[keys] == value for keys, value in places(manifest) if not isinstance(value, dict | list))
    assert members.keys() == members_again.keys()
    for member, data in members.items():
        if member.startswith("graphs/"):
            assert lazyir.parse(members_again[member].decode()) == lazyir.parse(data.decode())
        else:
            np.testing.assert_array_equal(*(np.load(io.BytesIO(x)) for x in (data, members_again[member])))


@each
def test_every_command_takes_it(cli, name):
    assert cli("show", recorded(name), "-o", "page.html").exit_code == 0
    assert cli("diff", recorded(name), recorded(name)).exit_code == 0
    assert cli("run", recorded(name), "--out", "out.npz").exit_code != 2
    assert EXPECTED[name][0] in cli("check", recorded(name), "--format", "sarif").stdout


def test_run_gives_what_was_traced_in_arrays_that_the_caller_owns():
    capture = lazyir.load(recorded("gradient"))
    first = next(node.name for node in capture[0].nodes if node.op == "parameter")
    for outputs in (None, [first]):
        (result,) = lazyir.run(capture, outputs=outputs)
        before = result.copy()
        result[...] = 7
        np.testing.assert_array_equal(lazyir.run(capture, outputs=outputs)[0], before)
    np.testing.assert_allclose(lazyir.run(capture)[0], [9.975212, 0, 4], rtol=1e-6)


def test_diff_of_a_stale_executable_shows_the_setting(cli):
    assert "value: 0.5 -> 3" in cli("diff", recorded("stale")).stdout


def test_it_is_known_by_its_content(cli):
    shutil.copy(recorded("alias"), "attachment.zip")
    assert report(cli, "attachment.zip")["findings"][0]["rule"] == "wrong-alias"


def test_what_a_later_release_may_add_is_passed_over(cli):
    manifest, members = unpacked(altered("gradient", ("more", [1]), ("replay", "more", 1), ("basis", "oracle")))
    manifest["finding"]["rule"] = "rule-of-the-future"
    file = packed(manifest, {**members, "more/0.bin": b"\0"})
    (finding,) = report(cli, file)["findings"]
    assert (finding["rule"], finding["details"]["reproduced"]) == ("rule-of-the-future", False)
    assert cli("check", file, "--format", "sarif").exit_code == 1
