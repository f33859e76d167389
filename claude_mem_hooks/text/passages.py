"""Cutting text to size, in model tokens."""

import math
import re

PASSAGE_TOKENS = 200
_CHARACTERS_PER_TOKEN = 3.5
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n(?=#{1,6} )", r"\n\n+", r"\n", r"[。！？；]|[.!?] ", r"[ ，]")
]

Span = tuple[int, int]


def count_tokens(text: str) -> int:
    """An estimate: one for each Chinese character, and one for every 3.5 others."""
    wide = (len(text.encode(errors="replace")) - len(text)) / 2
    return math.ceil(wide + (len(text) - wide) / _CHARACTERS_PER_TOKEN)


def split(text: str, limit: int = PASSAGE_TOKENS) -> list[Span]:
    """Spans that cover the text, broken at headings or paragraphs where possible."""
    spans, start = [], 0
    while True:
        end = start + _fitting_length(text[start : start + 4 * limit], limit)
        spans.append((start, end))
        if end >= len(text):
            return spans
        start = end


def cut(text: str, limit: int) -> str:
    length = _fitting_length(text[: 4 * max(limit, 1)], max(limit, 1))
    return text if length == len(text) else text[:length].rstrip() + " …"


def _fitting_length(text: str, limit: int) -> int:
    if count_tokens(text) <= limit:
        return len(text)
    while len(text) > 1 and (size := count_tokens(text)) > limit:
        text = text[: max(len(text) * limit // size, 1)]
    for pattern in _BREAKS:
        if breaks := list(pattern.finditer(text, len(text) // 3)):
            return breaks[-1].end()
    return len(text)
