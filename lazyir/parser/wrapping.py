"""Join the lines that a terminal, an editor or a mail program wrapped."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lazyir.parser.marks import GAP

_FREE_TEXT = re.compile(r'scope=[^,]*|"[^"\\]*(?:\\.[^"\\]*)*"?')
_CALL = re.compile(r" [\w\-]+(?:\(|::)|^node\d+ (?:\[|-> node\d)|^HloModule|\{$|^\}")
_LOOSE_END = re.compile(r"(?:[,:]|, \w+|(?<!dim)=|::\w*|->|location=[^,:]*)$")
_TAIL = re.compile(r"[^\s=]*(?: -?\d+)*(?:,(?: \w.*)?)?")
_NO_MESSAGE = re.compile(r".*, \w+[=:].*|[-+.\de ]*\d|[A-Z]*:\d+|\d*(?:\[[\d,]*\])?(?:\{[\d,]*\})?")
_NEXT_ITEM = re.compile(r"\w+[=:\[]|%|/\*")
_ALWAYS_SPACED = re.compile(r"(?:[( ]-?\d+,|value=\{[^ ]*,|dynamic_dims:| ->)$")
_AFTER_SHAPE = re.compile(r"\w+::|[a-z\-]+\(|%")
_USUAL_WIDTHS = (80, 100, 120)
_MOST_PIECES = 1_000
_LONGEST = 1 << 16


class Line(NamedTuple):
    """A line that stands inside a graph."""

    number: int
    text: str
    """Without its prefix."""
    width: int
    """With its prefix."""
    stray: bool = False
    """It does not start as the lines of a graph do."""


def open_brackets(text: str, kinds: str = "()[]{}") -> int:
    """How many brackets `text` leaves open, outside scopes and strings."""
    plain = _FREE_TEXT.sub("_=_", text)
    return sum(map(plain.count, kinds[::2])) - sum(map(plain.count, kinds[1::2]))


def unwrap(lines: Sequence[Line]) -> list[Line]:
    """`lines` with each stray line that continues the one before it joined to that."""
    width = max((line.width for line in lines if not line.stray), default=0)
    breaks = [a.width for a, b in pairwise(lines) if b.stray and not a.stray and _unfinished(a.text)]
    at_words = 2 * sum(length < width - 1 for length in breaks) > len(breaks)
    joined = []
    position = 0
    while position < len(lines):
        line = lines[position]
        text, end = line.text, position + 1
        position = end
        while not line.stray and end < len(lines) and lines[end].stray:
            before, after = lines[end - 1], lines[end]
            if end - position > _MOST_PIECES or len(text) > _LONGEST or GAP.match(after.text.strip()):
                break
            if not (_unfinished(text) or _overflows(before, after, width, wrapped=bool(breaks))):
                break
            text = _glue(text, after.text, in_word=before.width == width and not at_words)
            end += 1
            if not _unfinished(text):
                line, position = line._replace(text=text), end
        joined.append(line)
    return joined


def _unfinished(text: str) -> bool:
    text = text.strip()
    if text.endswith(("...", "…")):
        return False
    still_open = open_brackets(text) - (text.endswith("{") and " = " not in text)
    return still_open > 0 or bool(_LOOSE_END.search(text[-200:])) or not _CALL.search(text)


def _overflows(before: Line, after: Line, width: int, wrapped: bool) -> bool:
    """Whether `after` is the rest of `before`, although that could be a whole line."""
    text = after.text.strip()
    if text.startswith(","):
        return True
    if not _TAIL.fullmatch(text):
        return False
    if wrapped or (width in _USUAL_WIDTHS and text.isalpha()):
        return before.width + 1 + len(text.split(maxsplit=1)[0]) > width
    return before.width == width and bool(_NO_MESSAGE.fullmatch(text))


def _glue(head: str, tail: str, in_word: bool) -> str:
    if tail.lstrip().startswith(","):
        return head.rstrip() + tail.lstrip()
    between_items = (head.endswith(",") and _NEXT_ITEM.match(tail)) or _ALWAYS_SPACED.search(head[-40:])
    after_shape = head.endswith(("]", "}", ")")) and _AFTER_SHAPE.match(tail)
    if in_word and not (between_items or after_shape or head[-1].isspace() or tail[0].isspace()):
        return head + tail
    return f"{head.rstrip()} {tail.lstrip()}"
