"""Read what an `XLA_SAVE_TENSORS_FILE` or a tensor report says around a graph."""

import re
from dataclasses import replace

from lazyir.ir import Record, Source

_FRAME = re.compile(r"(\S+) \((.+):(\d{1,9})\)")
_ROOT_HASHES = re.compile(r"(?:Root )?Hashes: \(([0-9a-f, ]*)\)")
_GRAPH_HASH = re.compile(r"Graph Hash: ([0-9a-f]+)")


class Heading:
    """Collects the lines that stand before a graph."""

    def __init__(self) -> None:
        self.name = ""
        self.recorded = False
        self.frames: list[Source] = []
        self.root_hashes: tuple[str, ...] = ()

    def read(self, text: str) -> None:
        if text.startswith("Graph Name: "):
            self.name = text.removeprefix("Graph Name: ")
        elif text == "TensorsGraphInfo:":
            self.recorded, self.frames = True, []
        elif self.recorded and (frame := _FRAME.fullmatch(text)):
            self.frames.append(Source(frame[2], int(frame[3]), frame[1]))
        elif hashes := _ROOT_HASHES.fullmatch(text):
            self.recorded, self.root_hashes = True, tuple(hashes[1].replace(",", " ").split())

    def record(self) -> Record | None:
        return Record(None, self.root_hashes, tuple(self.frames)) if self.recorded else None


def hashed(record: Record | None, text: str) -> Record | None:
    """`record`, with the hash if `text` is the line that gives it."""
    found = _GRAPH_HASH.fullmatch(text)
    return replace(record or Record(), hash=found[1]) if found else record
