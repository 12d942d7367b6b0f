import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.xla


def run(folder, *arguments):
    """What the programs printed, with their counts of compilations, and the hash of each graph that they ran."""
    folder.mkdir()
    done = subprocess.run(
        [sys.executable, "-m", "tests.hook.pytorch.neutral_programs", *arguments],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"XLA_SAVE_TENSORS_FILE": str(folder / "graphs")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    graphs = "".join(path.read_text() for path in sorted(folder.iterdir()))
    return done.stdout.splitlines(), re.findall(r"^(?:Graph Hash|Hashes): .*", graphs, re.MULTILINE)


def test_results_random_streams_hashes_and_compilations_are_unchanged(tmp_path):
    plain = run(tmp_path / "plain")
    assert len(plain[1]) > 10
    assert run(tmp_path / "watched", "watched") == plain
