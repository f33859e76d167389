"""A message's running text, apart from its code, tables and logs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from claude_mem_hooks.text.tokens import HAN, HAN_RUN, identifiers

_LONGEST_LINE = 2000
_FENCE = re.compile(r"\s*(?:```|~~~)")
HEADING = re.compile(r"#{1,6} +(.*)|\*\*([^*]{1,80})\*\*[:：]?$")
_BULLET = re.compile(r"(?:[-*+•] +(?:\[[ x]\] )?|\d{1,2}(?:[.)] +|、))")
_NOT_PROSE = re.compile(
    r"""[|><{}$#@+│├└]|\[(?!redacted)|//|--|==|___
    |\d[\d/-]{3,9}[ T]\d\d:|\d\d:\d\d:\d\d|at\ \S+\ ?\(
    |File\ "|Traceback|[\w.]*(?:Error|Exception|Warning)\b:|(?:ERROR|WARN\w*|INFO|DEBUG|FAIL\w*)\b
    |(?:error|warning|fatal|npm\ ERR)[:\[!]|\S+:\d+[: ]|[\w.-]+\ ?=\ ?\S+$""",
    re.VERBOSE,
)
# Code and quotations are matched too, so that a full stop inside them ends nothing.
_SENTENCE_END = re.compile(
    r"""`[^`]{0,200}`|"[^"]{0,200}"|“[^”]{0,200}”|「[^」]{0,200}」|\b(?:e\.g|i\.e|vs|etc)\.
    |(?P<end>[。！？]+|(?<![=<>(,+-]\ )[.!?]{1,3}\**(?=\s|$)|(?<=["""
    + HAN
    + "])[!?]{1,3})",
    re.VERBOSE,
)
_CLAUSE_END = re.compile(r"`[^`]{0,200}`|\([^()]{0,200}\)|(?P<end>[，；：]|[,;:] | [—–-] |——?)")
_VALUE = re.compile(r"`[^`]+`|\d+(?:[.:]\d+)*|\b[A-Z]{2,}\b|(?<=[a-z,] )[A-Z][a-z]+", re.ASCII)
_LATIN_IN_CHINESE = re.compile(r"(?<=[\u3400-\u9fff]) ?([A-Za-z]{3,})")
_DECORATION = re.compile(r"\*\*|[\u2600-\u27bf\U0001f300-\U0001faff\ufe0f]")
_LINK = re.compile(r"\[([^\[\]]{1,200})\]\([^()\s]{1,300}\)")


class Line(NamedTuple):
    text: str
    heading: str  # the heading or lead-in that it stands under
    listed: bool


def prose_lines(message: str) -> Iterator[Line]:
    heading = ""
    for line in unfenced(message):
        text = line.strip()[:_LONGEST_LINE]
        bullet = _BULLET.match(text)
        if title := HEADING.match(text):
            heading = plain(title[1] or title[2])
        elif bullet:
            yield Line(text[bullet.end() :], heading, listed=True)
        elif text and not is_code(line):
            yield Line(text, heading, listed=False)
            if text.endswith((":", "：")):
                heading = plain(text)


def unfenced(message: str) -> Iterator[str]:
    fenced = False
    for line in message.split("\n"):
        if _FENCE.match(line):
            fenced = not fenced
        elif not fenced:
            yield line


def is_code(line: str) -> bool:
    return (
        line.startswith(("    ", "\t"))
        or _NOT_PROSE.match(line.strip()[:200]) is not None
        or line.rstrip().endswith(("{", "}", ");"))
    )


def split_sentences(line: str) -> list[str]:
    return [piece.strip() for piece in _split(line, _SENTENCE_END) if piece.strip()]


def split_clauses(sentence: str) -> list[str]:
    """Pieces that keep their punctuation, so that they join back into the sentence."""
    return _split(sentence, _CLAUSE_END)


def _split(text: str, boundary: re.Pattern[str]) -> list[str]:
    ends = [match.end() for match in boundary.finditer(text) if match["end"]]
    pieces = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for piece in pieces if piece]


def plain(markdown: str) -> str:
    return " ".join(_DECORATION.sub("", _LINK.sub(r"\1", markdown)).split())


def values_in(text: str) -> set[str]:
    """Names and numbers."""
    found = {*_VALUE.findall(text), *_LATIN_IN_CHINESE.findall(text), *identifiers(text)}
    return {value.strip("`") for value in found}


def width(text: str) -> int:
    """Length in letters, a Chinese character saying about as much as three."""
    return len(text) + 2 * sum(map(len, HAN_RUN.findall(text)))


def shorten(text: str, length: int) -> str:
    """At most `length` characters, ending at a clause or failing that a word."""
    if len(text) <= length:
        return text
    clauses = split_clauses(text[:length])
    whole = bare("".join(clauses[:-1]))
    if len(whole) >= length / 2:
        return whole
    cut = text[: length - 1]
    words = cut.rpartition(" ")[0]
    return (words if len(words) >= length / 2 else cut) + "…"


def bare(text: str) -> str:
    return text.strip().rstrip(" ,;:.!，；：。！—–\\")


def join_sentences(sentences: list[str]) -> str:
    text = ""
    for sentence in filter(None, map(bare, sentences)):
        chinese = HAN_RUN.search(sentence) is not None
        stop = "。" if chinese else ". "
        text += sentence + (" " if sentence.endswith(("?", "？")) else stop)
    return text.strip()
