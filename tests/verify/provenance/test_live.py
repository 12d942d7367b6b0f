import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import lazyir
from tests.verify.provenance.reports import faults


@pytest.mark.xla
def test_random_view_programs_get_an_error_only_if_the_device_is_wrong_and_never_pass_if_it_is():
    script = Path(__file__).with_name("view_programs.py")
    environment = {**os.environ, "XLA_DISABLE_FUNCTIONALIZATION": "1"}
    output = subprocess.check_output([sys.executable, script, "0", "80"], env=environment, text=True)
    errors = set()
    for trial in map(json.loads, output.splitlines()):
        dump = lazyir.parse(trial["text"])
        found = {finding.rule for finding in faults(dump) if finding.severity == "error"}
        assert not (trial["agrees"] and found), trial
        assert trial["agrees"] or faults(dump) or lazyir.check(dump).unchecked, trial
        errors |= found
    assert "update-before-resize" in errors
