"""Read what an `XLA_SAVE_TENSORS_FILE` or a tensor report says around a graph."""

import re
from functools import lru_cache

from lazyir.ir import Record, Source

_FRAME = re.compile(r"(\S+) \((.+):(\d{1,9})\)")
_ROOT_HASHES = re.compile(r"(?:Root )?Hashes: \(([0-9a-f, ]*)\)")
_GRAPH_HASH = re.compile(r"Graph Hash: ([0-9a-f]+)")
_TENSOR = re.compile(r"Tensor: id=(\d+), ")


class Heading:
    """Collects the lines that describe one graph."""

    def __init__(self) -> None:
        self._name = ""
        self._tensor = ""
        self._recorded = False
        self._frames: list[Source] = []
        self._root_hashes: tuple[str, ...] | None = None
        self._hash: str | None = None

    def read(self, text: str, terminated: bool = True) -> None:
        """Take a stripped line. One that the file's end may have cut gives no hash."""
        if text.startswith("Graph Name: "):
            self._name, self._recorded = text.removeprefix("Graph Name: "), False
        elif text.startswith("TensorsGraphInfo:"):
            self._recorded, self._frames, self._root_hashes = True, [], None
        elif tensor := _TENSOR.match(text):
            self._tensor, self._recorded = f"tensor {tensor[1]}", False
        elif hashes := _ROOT_HASHES.fullmatch(text):
            self._recorded, self._root_hashes = True, _hashes(hashes[1])
        elif found := _GRAPH_HASH.fullmatch(text):
            if self._hash is None and (terminated or len(found[1]) == 32):
                self._recorded, self._hash = True, found[1]
        elif self._recorded and self._root_hashes is None and (frame := _FRAME.fullmatch(text)):
            self._frames.append(Source(frame[2], int(frame[3]), frame[1]))

    @property
    def name(self) -> str:
        return self._name if self._recorded else self._tensor

    @property
    def record(self) -> Record | None:
        """None for a tensor report, whose graphs were not executed."""
        return _record(self._hash, self._root_hashes or (), tuple(self._frames)) if self._recorded else None


_record = lru_cache(maxsize=256)(Record)


@lru_cache(maxsize=256)
def _hashes(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())
