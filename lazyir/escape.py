"""Keep text from a dump as text."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` with the characters that would steer a terminal, or break XML, spelt as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
