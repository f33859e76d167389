"""Taking over an edited text so that only the edit changes: no line end, and no old secret."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from claude_mem_hooks.redaction import MARKER

_LINE_END = re.compile(r"\r\n?|\n")
_WORD = re.compile(r"[A-Za-z0-9]+|\S")


def patched(old: str, new: str, redact: Callable[[str], str]) -> str:
    old_lines, new_lines = _LINE_END.split(old), _LINE_END.split(new)
    lines = list(_redacted(old_lines, new_lines, redact))
    ends = list(_line_ends(old_lines, _LINE_END.findall(old), lines))
    return "".join(line + end for line, end in zip(lines, [*ends[:-1], ""], strict=True))


def _redacted(old: list[str], new: list[str], redact: Callable[[str], str]) -> Iterator[str]:
    """The whole text is redacted, since a line may be a secret only for the one above it."""
    clean_old, clean_new = (redact("\n".join(lines)).split("\n") for lines in (old, new))
    untouched, old_secrets = set(old), _taken(old, clean_old)
    # Compared in their redacted form, old lines with a secret pair off apart from new ones.
    forms = {line: redact(line) for line in untouched.difference(clean_old)}
    for ours, theirs in _pairs([forms.get(line, line) for line in new], clean_new):
        typed, clean = new[ours], clean_new[theirs]
        is_old = untouched.issuperset(typed) or _taken(typed, clean) <= old_secrets
        yield from typed if is_old else clean


def _taken(lines: list[str], clean: list[str]) -> Counter[str]:
    """The words that redaction took out."""
    before, after = (_WORD.findall(MARKER.sub(" ", "\n".join(each))) for each in (lines, clean))
    return Counter(before) - Counter(after)


def _pairs(one: list[str], other: list[str]) -> Iterator[tuple[slice, slice]]:
    """The lines that stand for each other; singly, where there are as many on both sides."""
    for _, start, end, first, last in SequenceMatcher(None, one, other).get_opcodes():
        if end - start == last - first:
            for ours, theirs in zip(range(start, end), range(first, last), strict=True):
                yield slice(ours, ours + 1), slice(theirs, theirs + 1)
        else:
            yield slice(start, end), slice(first, last)


def _line_ends(old: list[str], ends: list[str], new: list[str]) -> Iterator[str]:
    """For each new line, the end of the old line in its place."""
    ends = ends or ["\n"]
    for _, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        for place in range(start, start + last - first):
            yield ends[max(min(place, end - 1, len(ends) - 1), 0)]
