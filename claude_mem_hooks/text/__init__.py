"""Text: made fit to show here; as words, terms and passages in the modules beside this."""

import re
import unicodedata

_UNPRINTABLE = re.compile(
    "[\0-\b\v-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
# Letters and symbols that are drawn as nothing: Hangul fillers and the empty Braille cell.
_BLANKS = "\u115f\u1160\u2800"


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


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
