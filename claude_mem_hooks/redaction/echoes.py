"""Finds a recognised secret again where it stands bare, with nothing to mark it as one."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from claude_mem_hooks.redaction.randomness import is_wordlike
from claude_mem_hooks.redaction.rule import Span

_KINDS = frozenset({"password", "token", "api-key"})
_SHORTEST = 6
_LONGEST = 512
_UNMISTAKABLE = 12  # from this length on, it is no accident inside a longer word
_WORD_BREAK = re.compile(r"[-_/ ]")


def _is_distinctive(value: str) -> bool:
    """False for "postgres" or "order-service": wiping them everywhere would ruin the text."""
    if not _SHORTEST <= len(value) <= _LONGEST:
        return False
    if not is_wordlike(value.replace(" ", "-")):
        return True
    words = _WORD_BREAK.split(value)
    return len(words) > 2 or max(map(len, words)) > 14


def _is_alphanumeric(character: str) -> bool:
    return character.isascii() and character.isalnum()


def _stands_alone(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - 2) : start], text[end : end + 1]
    joins_before = _is_alphanumeric(before[-1:]) and before not in {"-p", "\\n"}
    return not joins_before and not _is_alphanumeric(after)


class Echoes:
    """Secrets are looked up by their opening, so the time does not grow with their number."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._lengths: dict[str, set[int]] = {}

    def learn(self, value: str, kind: str) -> None:
        if kind not in _KINDS:
            return
        for form in filter(_is_distinctive, {value, unquote(value)}):
            self._kinds.setdefault(form, kind)
            self._lengths.setdefault(form[:_SHORTEST], set()).add(len(form))

    def spans(self, text: str) -> Iterator[Span]:
        if not self._kinds:
            return
        covered = 0
        for start in range(len(text) - _SHORTEST + 1):
            if text[start : start + _SHORTEST] not in self._lengths or start < covered:
                continue
            for length in self._lengths[text[start : start + _SHORTEST]]:
                end = start + length
                kind = self._kinds.get(text[start:end]) if end <= len(text) else None
                if kind and (length >= _UNMISTAKABLE or _stands_alone(text, start, end)):
                    covered = max(covered, end)
                    yield Span(start, end, kind)
