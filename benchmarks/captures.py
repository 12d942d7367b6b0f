"""Watch faulty programs, open each capture without torch, reduce it, and run its script without lazyir.

    PJRT_DEVICE=CPU python -m benchmarks.captures [--reader PYTHON] [--keep DIR] [PROGRAM ...]

Needs torch-xla. A script must show the fault on the device, and must not when the CPU takes the device's place.
The default programs have one fault of each kind. Exits 1 on a miss.
"""

import argparse
import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from click.testing import CliRunner

import lazyir
from lazyir.captures.capture import SETTINGS
from lazyir.cli import main as cli

ROOT = Path(__file__).parent.parent
PROGRAMS = [ROOT / "samples/elu_gradient.py", *sorted(ROOT.glob("tests/captures/programs/*.py"))]
MISSES = ("NOT SAVED", "FINDING LOST", "COMMAND FAILS", "SCRIPT FAILS")


def forked(log, function, *arguments):
    """The exit status of a process that starts with torch imported and the device unused."""

    def child():
        with open(log, "w") as file:
            for descriptor in (1, 2):
                os.dup2(file.fileno(), descriptor)
        function(*arguments)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return process.exitcode


def run_script(script, device):
    for name in SETTINGS:
        os.environ.pop(name, None)
    sys.modules.update(dict.fromkeys(name for name in sys.modules if name.partition(".")[0] == "lazyir"))
    changed = script.with_suffix(f".{device}.py")
    changed.write_text(script.read_text().replace('DEVICE = "xla"', f'DEVICE = "{device}"'))
    runpy.run_path(str(changed), run_name="__main__")


def script_works(script, rule):
    for device, last_line in [("xla", "The fault is there."), ("cpu", "The fault does not show.")][
        : 2 - (rule == "nan")
    ]:
        log = script.with_suffix(f".{device}.log")
        if forked(log, run_script, script, device) != (device == "xla") or last_line not in log.read_text():
            return False
    return True


def identity(finding):
    return [finding[key] for key in ("rule", "severity", "stage", "source")]


def opened(finding):
    """What the commands make of the capture of `finding`."""

    def call(*arguments):
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)

    if "capture" not in finding["details"]:
        return ["NOT SAVED"]
    path = Path(finding["details"]["capture"])
    capture, reduced = lazyir.load(path), path.with_suffix(".reduced.lazyir")
    commands = [("reduce", path), ("show", path, "-o", path.with_suffix(".html"))]
    commands += [("diff", path, path)] * bool(capture) + [("run", path)] * bool(capture and capture[0].inputs)
    if failed := [command[0] for command in commands if call(*command).exit_code == 2]:
        return ["COMMAND FAILS", *failed]
    found = [json.loads(call("check", file, "--format", "json").stdout)["findings"] for file in (path, reduced)]
    if any(list(map(identity, findings)) != [identity(finding)] for findings in found):
        return ["FINDING LOST"]
    before, after = (findings[0]["details"]["reproduced"] for findings in found)
    if before and not after:
        return ["FINDING LOST"]
    nodes = max((len(graph.nodes) for graph in lazyir.load(reduced)), default=0)
    return ["reproduced" if before else "repeated" if capture else "no graph", f"{nodes} nodes"]


def read(reports):
    """Runs in the reader's process."""
    sys.modules.update(torch=None, torch_xla=None)
    for report in reports:
        for finding in json.loads(report.read_text())["findings"]:
            if finding["severity"] != "note":
                print(json.dumps([report.stem, finding, opened(finding)]))


def sweep(programs, reader, folder):
    import torch_xla  # noqa: F401

    reports = [folder / f"{program.stem}.json" for program in programs]
    for program, report in zip(programs, reports, strict=True):
        watch = ["watch", "--report", report, "--out", folder / program.stem, program]
        forked(report.with_suffix(".log"), cli, list(map(str, watch)))
    lines = subprocess.check_output([reader, "-m", "benchmarks.captures", "--read", *reports], text=True)
    tally = Counter()
    for name, finding, (outcome, *remarks) in map(json.loads, lines.splitlines()):
        script = Path(finding["details"].get("capture", name)).with_suffix(".reduced.py")
        works = script.exists() and script_works(script, finding["rule"])
        shown = "script shows it" if works else "SCRIPT FAILS" if script.exists() else "no script"
        tally.update([outcome, shown])
        print(f"{name:38}{finding['rule']:26}{outcome:14}{' '.join(remarks):10}{shown}", flush=True)
    print(", ".join(f"{name}: {count}" for name, count in tally.items()))
    return int(not tally or any(tally[miss] for miss in MISSES))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="*", type=Path, default=PROGRAMS, metavar="PROGRAM")
    parser.add_argument("--reader", default=sys.executable, metavar="PYTHON", help="open the captures with this one")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the captures, scripts and reports here")
    parser.add_argument("--read", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.read:
        return read(arguments.programs)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        return sweep(arguments.programs, arguments.reader, folder)


if __name__ == "__main__":
    sys.exit(main())
