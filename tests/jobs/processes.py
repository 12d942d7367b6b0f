"""Run `lazyir` and other commands as a user would, each in a folder of its own."""

import json
import os
import subprocess
import sys
import textwrap

from tests.graphs import ROOT

SECONDS = 300


def write(folder, name, *parts):
    (folder / name).write_text("\n".join(map(textwrap.dedent, parts)))


def start(folder, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **pipes)


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=SECONDS)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def python(folder, *arguments, **variables):
    return finish(start(folder, *arguments, **variables))


def watch(folder, *arguments, **variables):
    return python(folder, "-m", "lazyir", "watch", "--report", "reports/run.json", *arguments, **variables)


def report(folder, name="run"):
    data = json.loads((folder / "reports" / f"{name}.json").read_text())
    assert not [entry for entry in data["unchecked"] if "lazyir failed" in entry["reason"]]
    return data


def faults(data):
    """The rule, the line of code and the ranks of each error and warning."""
    grave = [finding for finding in data["findings"] if finding["severity"] != "note"]
    return [(f["rule"], f["evidence"][0].partition(": ")[2], f["details"].get("ranks")) for f in grave]
