"""A pattern, and the judgement of what it found."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

# Stands in for each character of an earlier `[redacted:...]`, so that no rule sees it as text.
MASK = "\0"

# A refused match may hold a secret of its own, as `auth=login(password="...")` does. Only this
# much of it is searched again, which keeps the time linear.
_SEARCHED_AGAIN = 120


class Span(NamedTuple):
    start: int
    end: int
    kind: str


class Candidate(NamedTuple):
    """What a pattern found, in its setting."""

    text: str
    match: re.Match[str]
    start: int
    end: int

    @property
    def value(self) -> str:
        return self.text[self.start : self.end]

    @property
    def before(self) -> str:
        """The end of what precedes the whole match on its line."""
        start = self.match.start()
        return self.text[max(0, start - 40) : start].rpartition("\n")[2]

    @property
    def after(self) -> str:
        return self.text[self.end : self.end + 40]


class Rule:
    """The last group that matched is the secret; without groups, the whole match is.

    Patterns see the text in lower case, unless `cased`. One runs only when the text holds one of
    its `hints`, if it has any. Word boundaries are ASCII ones, so Chinese next to a word ends it.
    """

    def __init__(
        self,
        kind: str,
        pattern: str,
        accept: Callable[[Candidate], object] = lambda _: True,
        *,
        hints: str = "",
        cased: bool = False,
    ) -> None:
        self.kind = kind
        self._source = pattern
        self._accept = accept
        self.hints = frozenset(hints.split())
        self._cased = cased

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """Compiling all rules takes a tenth of a second, and a command needs few of them."""
        return re.compile(self._source, re.ASCII)

    def spans(self, text: str, lowered: str) -> Iterator[Span]:
        position = 0
        while match := self._pattern.search(text if self._cased else lowered, position):
            start, end = match.span(match.lastindex or 0)
            if self._accept(Candidate(text, match, start, end)):
                yield Span(start, end, self.kind)
                position = match.end()
            else:
                position = max(start, match.start() + 1, match.end() - _SEARCHED_AGAIN)
