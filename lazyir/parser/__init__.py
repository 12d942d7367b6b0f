"""Text to graphs, exactly as written."""

import os
from dataclasses import replace
from pathlib import Path

from lazyir.errors import InputError
from lazyir.ir import Dump, Graph
from lazyir.parser.lazy import read_lazy

__all__ = ["load", "parse"]


def parse(text: str, file: str | None = None) -> Dump:
    """Every graph in `text`. `file` names the text in messages and findings."""
    graphs: list[Graph] = []
    body: list[tuple[int, str]] | None = None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line == "IR {":
            body = []
        elif body is not None and line == "}":
            graphs.append(replace(read_lazy(body), file=file, position=len(graphs), line=number - len(body) - 1))
            body = None
        elif body is not None:
            body.append((number, line))
    if not graphs:
        raise InputError(f"{file or 'the text'} holds no graph")
    return Dump(tuple(graphs), file)


def load(path: str | os.PathLike[str]) -> Dump:
    """Every graph in the file at `path`."""
    return parse(Path(path).read_text(encoding="utf-8-sig"), os.fspath(path))
