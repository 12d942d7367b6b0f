"""Text to graphs, exactly as written."""

import os

from lazyir.errors import InputError
from lazyir.ir import Dump
from lazyir.parser.collect import read_dump
from lazyir.parser.limits import MIB
from lazyir.parser.source import read_chunks

__all__ = ["load", "parse"]


def parse(text: str, file: str | None = None) -> Dump:
    """Every graph in `text`. `file` names the text in messages and findings."""
    if not isinstance(text, str):
        raise InputError(f"parse takes the text of a dump, not {type(text).__name__}; load reads a file")
    return read_dump((text[start : start + MIB] for start in range(0, len(text), MIB)), file)


def load(path: str | os.PathLike[str]) -> Dump:
    """Every graph in the file at `path`, which may be gzipped; `-` is standard input."""
    name = os.fspath(path)
    file = "<stdin>" if name == "-" else name
    return read_dump(read_chunks(name, file), file)
