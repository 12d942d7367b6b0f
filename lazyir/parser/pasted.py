"""Undo what terminals, web pages and string literals do to text."""

import html
import re
from collections.abc import Iterator

from lazyir.parser.marks import MARK

_COLOUR = re.compile(
    r"(?:\x1b|\\u001[bB]|\\x1b|\\033|\^\[|␛)\[[\d;?]{0,40}[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
)
_PAGE = re.compile(r"\n<(?:!DOCTYPE|html|body|pre|code|div|p|span|t[rd])\b|IR \{</?(?:br|span|div|p|td)\b")
_BREAK = re.compile(r"<br ?/?>|</(?:p|div|tr|li)>")
_TAG = re.compile(r"</?(?:html|body|pre|code|div|p|span|font|table|tbody|t[rd]|li|a|b|i|em|strong)(?: [^<>\n]*)?>")
_ENTITY = re.compile(r"&(?:[a-z]{2,6}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")
_WIDE_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u3000]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
_MARKDOWN_ESCAPE = re.compile(r"\\([_*\[\]{}()<>#])")
_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([\\"'/ntr]))""")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_QUOTE = re.compile("[\"']")
_CLOSING = {
    '"': re.compile(r'\\.|""|(")'),
    "'": re.compile(r"\\.|(')"),
    "`": re.compile("(`)"),
    "*": re.compile(r"(\*\*)"),
}
_MOST_ESCAPINGS = 4


def clean(text: str) -> str:
    """`text` without colours, markup and unusual spaces. Lines keep their numbers: a break in one becomes `\\r`."""
    if "\r" in text:
        text = text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
    if "\x1b" in text or "\\" in text or "^" in text or "␛" in text:
        text = _COLOUR.sub("", text)
    if "<" in text and _PAGE.search("\n" + text):
        text = _TAG.sub("", _BREAK.sub("\r", text))
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]).replace("\n", "\r"), text)
    if "\\" in text and "device\\_data" in text:
        text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    if "#" in text and "#012 " in text:  # How syslog writes a line break.
        text = text.replace("#012", "\r")
    return text if text.isascii() else _INVISIBLE.sub("", _WIDE_SPACE.sub(" ", text))


def unfold(line: str, depth: int = 0) -> Iterator[str]:
    """The lines that one line of a file holds: it may be redrawn by a terminal, or be a string with `\\n` in it."""
    for part in line.split("\r"):
        if depth == _MOST_ESCAPINGS or not _holds_escaped_lines(part):
            yield part
            continue
        *inner, last = _unescape(part).split("\n")
        if inner and not _holds_escaped_lines(last):
            last = _QUOTE.split(last, maxsplit=1)[0]
        for piece in (*inner, last):
            yield from unfold(piece, depth + 1)


def unquote(prefix: str, text: str) -> tuple[str, str]:
    """`text` up to the end of a quotation that `prefix` leaves open, and what follows that."""
    quote = '"' if prefix.count('"') % 2 else prefix.rstrip()[-1:]
    if quote not in _CLOSING or (quote == '"' and not prefix.count('"') % 2):
        return text, ""
    end = next((found for found in _CLOSING[quote].finditer(text) if found[1]), None)
    if end is None:
        return text, ""
    inside = text[: end.start()]
    if quote == '"' and '""' in inside:  # A field of a CSV file.
        inside = inside.replace('""', '"')
    elif quote in "\"'":
        inside = _unescape(inside).rstrip("\r\n")
    return inside.replace("\n", " "), text[end.end() :]


def _holds_escaped_lines(line: str) -> bool:
    escape = line.find("\\n")
    if escape < 0 or not (MARK.search(line, escape) or "\\n}" in line):
        return False
    first = MARK.search(line)
    in_own_string = first and first.start() < line.find('"') < escape and not _QUOTE.search(line, 0, first.start())
    return not in_own_string


def _unescape(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return _ESCAPED.get(escape[3], escape[3]) if escape[3] else chr(int(escape[1] or escape[2], 16))

    if "\\" not in text:
        return text
    plain = _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _WIDE_SPACE.sub(" ", plain)
