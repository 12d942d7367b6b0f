"""`lazyir watch`."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from lazyir.cli import options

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
@click.option(
    "--report", "report_path", metavar="FILE", help="Also write the report as JSON, and each rank's beside it."
)
@click.option("--out", metavar="DIR", help="Save a capture of each error and warning in this folder.")
@click.option(
    "--disk", callback=_bytes, metavar="SIZE", help="The most that the captures in DIR may take. Default: 1G."
)
@click.option("--steps", callback=_steps, metavar="A:B", help="Check exactly the steps from A up to, but without, B.")
@click.option("--every", type=click.IntRange(1), metavar="N", help="Also check every Nth step.")
@click.option(
    "--memory", callback=_bytes, metavar="SIZE", help="The most that checking may take. Default: half of what is free."
)
@click.option("--device", default="xla", metavar="NAME", help="Check this torch device, such as cuda, mps or meta.")
@options.ignore_option
@click.argument("script")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def command(
    is_module: bool,
    report_path: str | None,
    out: str | None,
    disk: int | None,
    steps: range | None,
    every: int | None,
    memory: int | None,
    device: str,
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
      lazyir watch --report reports/run.json -m torch.distributed.run --nproc-per-node 4 train.py
      lazyir watch --device mps train.py
    """
    from lazyir.hook import ranks
    from lazyir.hook.job import Watcher, require_package
    from lazyir.hook.options import Options
    from lazyir.hook.script import require_program, run_program
    from lazyir.render.text import print_report
    from lazyir.verify.merge import of_rank

    require_program(script, is_module)
    chosen = Options(steps, every, memory, ignore, device, out, disk)
    require_package(chosen)
    destination = report_path and os.path.abspath(report_path)  # The program may change its folder.
    rank = ranks.launched_rank() if "LOCAL_RANK" in os.environ else None
    own_path = ranks.beside(destination, f"rank{rank}") if destination and rank is not None else destination
    if own_path and not (Path(own_path).is_fifo() or Path(own_path).is_char_device()):
        with suppress(OSError):
            os.makedirs(os.path.dirname(own_path), exist_ok=True)
        ranks.write_report(own_path, ranks.blank_report(ranks.UNFINISHED))
    stderr, process = os.fdopen(os.dup(2), "w", errors="replace"), os.getpid()  # The program may close its own.
    watcher = Watcher(chosen, whole_program=True, destination=destination)

    def publish() -> None:
        report = watcher.report if rank is None else of_rank(watcher.report, rank)
        try:
            if own_path:
                ranks.write_report(own_path, report)
        finally:
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            print_report(report, stderr)

    def terminated() -> None:
        if watcher.cut_short():
            publish()

    with ExitStack() as ending:
        with watcher:
            ranks.on_sigterm(terminated)
            status = run_program(script, arguments, is_module)
            ending.enter_context(ranks.sigterm_deferred())
        if os.getpid() == process:  # Or else the program forked, and this is the child.
            publish()
            status = status or int(not watcher.report.ok)
    raise SystemExit(status)
