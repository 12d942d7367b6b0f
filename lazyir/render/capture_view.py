"""Draw a capture: its finding, on its graph, with the values that the stored inputs give."""

import warnings
from dataclasses import replace

from lazyir.captures.capture import Capture
from lazyir.captures.recheck import recheck
from lazyir.errors import Assumption, Error
from lazyir.findings import Unchecked
from lazyir.interp.binding import bind, root_refs
from lazyir.interp.evaluate import evaluate
from lazyir.interp.statistics import Statistics
from lazyir.ops.resolve import resolve
from lazyir.render.view import View


def capture_view(capture: Capture, focus: str | None = None, depth: int | None = None) -> View:
    report, statistics = recheck(capture), Statistics()
    if capture.graphs and capture.basis != "rule":
        program = resolve(capture.graphs[0])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Assumption)
                evaluate(program, bind(program, {}), root_refs(program), listeners=[statistics])
        except Error as error:
            report = replace(report, unchecked=(*report.unchecked, Unchecked("values", str(error))))
    return View(report, statistics=statistics.summaries, focus=focus, depth=depth)
