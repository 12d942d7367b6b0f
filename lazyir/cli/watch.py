"""`lazyir watch`."""

import os
import re
import sys
from collections.abc import Sequence

import click

from lazyir.cli import options
from lazyir.errors import InputError

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def _steps(_: click.Context, __: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d*)(:?)(\d*)", text)
    if match and text:
        start = int(match[1] or 0)
        if steps := range(start, int(match[3] or sys.maxsize) if match[2] else start + 1):
            return steps
    raise click.BadParameter(f"{text!r} is not a step or a range of steps, such as 100, 100:103 or 100:")


def _bytes(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(?:I?B)?", text.upper())
    if not match or not (size := int(float(match[1]) * _UNITS[match[2]])):
        raise click.BadParameter(f"{text!r} is not a size, such as 512M or 8G")
    return size


@click.command("watch", context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as in `python -m`.")
@click.option("--report", "report_path", metavar="FILE", help="Also write the report as JSON.")
@click.option("--steps", callback=_steps, metavar="A:B", help="Check exactly the steps from A up to, but without, B.")
@click.option("--every", type=click.IntRange(1), metavar="N", help="Also check every Nth step.")
@click.option(
    "--memory", callback=_bytes, metavar="SIZE", help="The most that checking may take. Default: half of what is free."
)
@options.ignore_option
@click.argument("script")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def command(
    is_module: bool,
    report_path: str | None,
    steps: range | None,
    every: int | None,
    memory: int | None,
    ignore: Sequence[str],
    script: str,
    arguments: Sequence[str],
) -> None:
    """Run a program, and name the line and the stage at which torch-xla departs from eager PyTorch.

    The program needs no change. The report goes to standard error. A failing status of the program is passed on.

    \b
    Examples:
      lazyir watch train.py --epochs 1
      lazyir watch --steps 100:103 --report report.json -m trainer.main
    """
    from lazyir.files import write_file
    from lazyir.hook.options import Options
    from lazyir.hook.script import require_program, run_program
    from lazyir.hook.watcher import Watcher
    from lazyir.render.json import dumps, report_json
    from lazyir.render.text import print_report

    require_program(script, is_module)
    destination = report_path and os.path.abspath(report_path)  # The program may change its folder.
    if destination and (os.path.isdir(destination) or not os.path.isdir(os.path.dirname(destination))):
        raise InputError(f"cannot write {report_path}: it is a folder, or its folder does not exist")
    stderr, process = sys.stderr, os.getpid()
    with Watcher(Options(steps, every, memory, ignore), whole_program=True) as watcher:
        status = run_program(script, arguments, is_module)
    if os.getpid() != process:  # The program forked, and this is the child.
        raise SystemExit(status)
    print_report(watcher.report, stderr)
    if destination:
        write_file(destination, dumps(report_json(watcher.report)) + "\n")
    raise SystemExit(status or int(not watcher.report.ok))
