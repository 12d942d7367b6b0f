"""Text to graphs, exactly as written."""

import os
from dataclasses import replace
from pathlib import Path

from lazyir.errors import InputError
from lazyir.ir import Dump, Graph
from lazyir.parser.hlo import read_hlo
from lazyir.parser.lazy import read_lazy
from lazyir.parser.record import Heading, hashed

__all__ = ["load", "parse"]


def parse(text: str, file: str | None = None) -> Dump:
    """Every graph in `text`. `file` names the text in messages and findings."""
    graphs: list[Graph] = []
    heading = Heading()
    lines = list(enumerate(map(str.strip, text.split("\n")), 1))
    start = 0
    while start < len(lines):
        number, line = lines[start]
        end = start + 1
        if line == "IR {" or line.startswith("HloModule "):
            entered = line == "IR {"
            while end < len(lines) and not (entered and lines[end][1] == "}"):
                entered = entered or lines[end][1].startswith("ENTRY ")
                end += 1
            graph = read_lazy(lines[start + 1 : end]) if line == "IR {" else read_hlo(lines[start : end + 1], file)
            name, record = heading.name or graph.name, heading.record()
            graphs.append(replace(graph, file=file, position=len(graphs), line=number, name=name, record=record))
            heading = Heading()
        elif graphs and line.startswith("Graph Hash: "):
            graphs[-1] = replace(graphs[-1], record=hashed(graphs[-1].record, line))
        else:
            heading.read(line)
        start = end
    if not graphs:
        raise InputError(f"{file or 'the text'} holds no graph")
    return Dump(tuple(graphs), file)


def load(path: str | os.PathLike[str]) -> Dump:
    """Every graph in the file at `path`."""
    return parse(Path(path).read_text(encoding="utf-8-sig"), os.fspath(path))
