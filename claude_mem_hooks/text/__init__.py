"""Text made fit to show, and cut into sentences and passages. Cheap to import."""

import math
import re
import unicodedata

_UNPRINTABLE = re.compile(
    "[\0-\b\v-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
# Letters and symbols that are drawn as nothing: Hangul fillers and the empty Braille cell.
_BLANKS = "\u115f\u1160\u2800"
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?]+[)\"']*[ \t]+|[。！？]+[）”」]*|\n+"
)
PASSAGE_TOKENS = 200
_CHARACTERS_PER_TOKEN = 3.5
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n(?=#{1,6} )", r"\n\n+", r"\n", r"[。！？；]|[.!?] ", r"[ ，]")
]


Span = tuple[int, int]


def printable(text: str) -> str:
    """Without terminal escapes, and without characters that a reviewer of the card cannot see."""
    return _UNPRINTABLE.sub("", text)


def visible(text: str) -> str:
    """What the eye reads, for matching only: it breaks up emoji and drops accents."""
    return "".join(
        character
        for character in unicodedata.normalize("NFKD", text)
        if unicodedata.category(character)[0] not in "CM" and character not in _BLANKS
    )


def legible(path: str) -> str:
    """A file's name, with escapes for the bytes that are not UTF-8."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def shorten(text: str, length: int) -> str:
    """One line of at most `length` characters."""
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def both_ends(text: str, length: int) -> str:
    """The first and the last characters of a text that is longer than `length`."""
    return text if len(text) <= length else f"{text[: length // 2]}\n…\n{text[-length // 2 :]}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def split_sentences(text: str) -> list[str]:
    """Each sentence or line with the space that follows it, so that they join back to the text."""
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    return [text[a:b] for a, b in zip([0, *ends], [*ends, len(text)], strict=True) if a < b]


def count_tokens(text: str) -> int:
    """An estimate: one for each Chinese character, and one for every 3.5 others."""
    wide = (len(text.encode(errors="replace")) - len(text)) / 2
    return math.ceil(wide + (len(text) - wide) / _CHARACTERS_PER_TOKEN)


def split_passages(text: str, limit: int = PASSAGE_TOKENS) -> list[Span]:
    """Spans that cover the text, broken at headings or paragraphs where possible."""
    spans, start = [], 0
    while True:
        end = start + _fitting_length(text[start : start + 4 * limit], limit)
        spans.append((start, end))
        if end >= len(text):
            return spans
        start = end


def cut_to_tokens(text: str, limit: int) -> str:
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
