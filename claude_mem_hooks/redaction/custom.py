"""The patterns from the settings. A cloned repo can supply them, so they are not trusted."""

import math
import re
import time
from typing import TYPE_CHECKING

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction.rule import Span

if TYPE_CHECKING:
    import regex

_SECONDS = 1.0  # for each pattern in one call, and as much again for each million characters
_MAX_LENGTH = 1000
_MAX_REPEATS = 20_000
_COUNTED_REPEAT = re.compile(r"(?<=(.))\{\s*(\d[\d\s]*+)([,}]?)", re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_CALL = re.compile(r"\(\?(?:R|[-+]?\d|&|P[>&])")


def check_pattern(pattern: str) -> None:
    """Raise CmhError, naming the fault, unless the pattern is fit to use."""
    if CustomPattern(pattern, 0).matches_empty_text():
        raise CmhError(f"The redaction pattern '{pattern}' matches the empty text.")


class CustomPattern:
    """A pattern with one time allowance for all the texts of a call."""

    def __init__(self, pattern: str, characters: int) -> None:
        self._source = pattern
        self._compiled = _compile(pattern)
        self._seconds_left = _SECONDS * (1 + characters / 1e6)

    def spans(self, text: str) -> list[Span]:
        return [span for span in self._matches(text) if span.end > span.start]

    def matches_empty_text(self) -> bool:
        return bool(self._matches(""))

    def _matches(self, text: str) -> list[Span]:
        found: list[Span] = []

        def note(match: "regex.Match[str]") -> str:
            found.append(Span(*match.span(), "custom"))
            return ""

        started = time.thread_time()
        try:
            # The time-out of `sub` covers all its matches together. A negative one means none.
            self._compiled.sub(note, text, timeout=max(self._seconds_left, 1e-6))
        except (TimeoutError, MemoryError) as error:
            raise CmhError(
                f"The redaction pattern '{self._source}' ran out of time or memory, so the text "
                "was not used. Simplify it in redact_patterns."
            ) from error
        self._seconds_left -= time.thread_time() - started
        return found


def _compile(pattern: str) -> "regex.Pattern[str]":
    import regex  # slow to import, and most users have no patterns

    if len(pattern) > _MAX_LENGTH:
        raise CmhError(
            f"The redaction pattern '{pattern[:40]}...' is longer than {_MAX_LENGTH} characters."
        )
    if _unrolled_size(pattern) > _MAX_REPEATS:
        raise CmhError(f"The redaction pattern '{pattern}' repeats too many times.")
    if _CALL.search(_ESCAPE.sub("_", pattern)):  # recursion can take 600 MB within the time limit
        raise CmhError(f"The redaction pattern '{pattern}' calls itself or a group; write it out.")
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise CmhError(f"The redaction pattern '{pattern}' is not valid: {error}.") from error


def _unrolled_size(pattern: str) -> int:
    """An upper estimate. Compiling writes out counted repeats, and has no time limit."""
    of_groups, of_characters = [1], [1]
    for previous, digits, closed in _COUNTED_REPEAT.findall(pattern):
        # In verbose mode a comment can hide further digits.
        count = int("".join(digits.split())) if closed else _MAX_REPEATS + 1
        may_be_group = previous in ")}" or previous.isspace()
        (of_groups if may_be_group else of_characters).append(max(count, 1))
    return math.prod(of_groups) * sum(of_characters)
