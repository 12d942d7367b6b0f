"""`lazyir reduce`."""

import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lazyir.cli import options
from lazyir.errors import InputError
from lazyir.escape import printable

if TYPE_CHECKING:
    from lazyir.captures.capture import Capture

_OWN_BUGS = {"nan": "NaN", "index-out-of-range": "index"}
_INTERRUPTED = 130


@click.command("reduce")
@click.argument("file")
@click.argument("words", nargs=-1, metavar="[-- COMMAND... {}]")
@click.option("-o", "--out", metavar="DIR", help="The folder to write to. Default: that of FILE.")
@click.option(
    "--timeout",
    type=float,
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="The limit for each run of COMMAND.",
)
@click.option("--match", metavar="REGEX", help="Count a failure as the same if it has the same status and prints this.")
@options.graph_option
@options.input_options
@options.device_option
def command(
    file: str,
    words: Sequence[str],
    out: str | None,
    timeout: float,
    match: str | None,
    position: int | None,
    files: Sequence[str],
    values: Sequence[str],
    device: str | None,
) -> None:
    """Shrink a module that makes a command fail, or a capture.

    With a COMMAND, FILE is HLO or StableHLO. lazyir removes ops for as long as COMMAND still fails in the same way:
    with the same status or signal and the same error, or by a hang. Write {} where the path of the module goes; no
    shell is run. The result for NAME.EXT is NAME.reduced.EXT, and an interrupt keeps the smallest one so far. If you
    give inputs, the reduced module's inputs go to NAME.reduced.npz, and {inputs} in COMMAND is the path of such a file.

    Without a COMMAND, FILE is a capture, and is cut to the fewest nodes that keep its finding. This needs neither torch
    nor JAX. The results for NAME.lazyir are NAME.reduced.lazyir, a script NAME.reduced.py that shows the fault without
    lazyir, and a bug report NAME.reduced.md. A NaN from the program's own arithmetic gets no bug report.

    \b
    Examples:
      lazyir reduce step.hlo -o small -- hlo-opt --platform=cpu {}
      lazyir reduce step.mlir --inputs in.npz -o small -- python run.py {} {inputs}
      lazyir reduce samples/elu_gradient.lazyir -o report
    """
    from lazyir.api import load_spelled_out
    from lazyir.captures.capture import Capture
    from lazyir.crashes.command import Command
    from lazyir.crashes.reduce import reduce_module
    from lazyir.crashes.wiring import size_of
    from lazyir.ops.producers import on_device
    from lazyir.render.reports.text import counted

    dump, folder = load_spelled_out(file), Path(out or Path(file).parent)
    if not words:
        if not isinstance(dump, Capture):
            raise InputError(
                f"{file} is a dump, and reduce takes a capture unless you add a command that fails on the dump: "
                "-- COMMAND {}. `lazyir watch --out DIR` saves captures"
            )
        if files or values or match or device or position is not None:
            raise InputError("--inputs, --input, --match, --device and --graph go with a command: -- COMMAND {}")
        return _reduce_capture(dump, folder, "capture" if file == "-" else Path(file).stem)
    failing, module = Command(words, timeout, match), on_device(options.pick_graph(dump, position), device)
    inputs = options.read_inputs(module, files, values)
    sources = [*files, *(value.partition("=")[2].strip() for value in values)]
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        reduction = reduce_module(
            module,
            failing,
            is_alone=len(dump) == 1,
            inputs=inputs,
            out=folder,
            sources=sources,
            progress=options.notice,
        )
    except KeyboardInterrupt:
        options.notice("interrupted before the failure was known; nothing was written")
        raise click.exceptions.Exit(_INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, previous)
    for note in reduction.notes:
        options.notice(f"note: {note}")
    summary = f"from {counted(size_of(module), 'op')} to {size_of(reduction.module):,} in {reduction.tries:,} tries"
    click.echo(f"interrupted; so far {summary}" if reduction.interrupted else summary)
    for path in reduction.written:
        click.echo(printable(f"wrote {path}"))
    if reduction.interrupted:
        raise click.exceptions.Exit(_INTERRUPTED)


def _reduce_capture(capture: "Capture", folder: Path, stem: str) -> None:
    from lazyir.captures.reduce import reduce, size_of
    from lazyir.captures.store import prepare
    from lazyir.captures.writer import to_bytes
    from lazyir.files import write_file
    from lazyir.render.reports.bug_report import bug_report
    from lazyir.render.reports.script import script
    from lazyir.render.reports.text import counted

    prepare(folder)
    paths = {kind: folder / f"{stem.removesuffix('.reduced')}.reduced.{kind}" for kind in ("lazyir", "py", "md")}
    reduced, name, code = reduce(capture), paths["lazyir"].name, None
    try:
        code = script(reduced, name)
    except InputError as reason:
        options.notice(f"note: there is no script, since {reason}")
    own_bug = _OWN_BUGS.get(capture.finding.rule)
    if own_bug:
        options.notice(f"note: there is no bug report, since this {own_bug} comes from the program's own arithmetic")
    contents: dict[str, str | bytes | None] = {
        "lazyir": to_bytes(reduced),
        "py": code,
        "md": None if own_bug else bug_report(reduced, name, code, capture.excerpts),
    }
    click.echo(printable(f"{capture.finding.rule}: from {counted(size_of(capture), 'node')} to {size_of(reduced):,}"))
    for kind, content in contents.items():
        if content is not None:
            write_file(paths[kind], content)
            click.echo(printable(f"wrote {paths[kind]}"))
