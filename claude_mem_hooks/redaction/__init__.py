"""Takes secrets and personal data out of text, before a log, a model or a card gets it."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import code, prose, shapes
from claude_mem_hooks.redaction.shapes import block_spans
from claude_mem_hooks.redaction.values import MASK, Rule, Span, is_wordlike

__all__ = ["MARKER", "Finding", "check_pattern", "find_secrets", "redact", "redact_together"]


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


class _RepeatedSecrets:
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


# Of two rules that find the same stretch, the earlier one names it.
_RULES = (
    *shapes.VENDOR_RULES,
    *code.CONNECTION_RULES,
    *code.ASSIGNMENT_RULES,
    *prose.RULES,
    *shapes.ADDRESS_RULES,
)
_HINTS = {hint for rule in _RULES for hint in rule.hints}
MARKER = re.compile(
    r"\[(redacted:(?:api-key|jwt|token|cookie|password|private-key|private|phone|id-number"
    r"|card-number|address|ip|custom))\]"
)
_UNMASKED = re.compile(rf"[^{MASK}]+")
_SEVEN_DIGITS = re.compile(r"[0-9](?:[ ().-]{0,2}[0-9]){6}")
_FULL_WIDTH_DIGIT = re.compile("[０-９]")

# Removing one secret can lay bare another that touched it. The bound keeps the time linear.
_MAX_PASSES = 6


class Finding(NamedTuple):
    kind: str
    line: int  # counted from 1


def redact(text: str, patterns: Sequence[str] = (), *, deliberate: bool = False) -> str:
    """Replace each secret by `[redacted:kind]`. Raises CmhError when a pattern cannot be run.

    `deliberate` text is what the user puts in a card on purpose: its IP addresses stay.
    """
    return redact_together([text], patterns, deliberate=deliberate)[0]


def redact_together(
    texts: Sequence[str], patterns: Sequence[str] = (), *, deliberate: bool = False
) -> list[str]:
    """Redact each text, and take a password or token found in one out of all the others."""
    custom = [CustomPattern(pattern, sum(map(len, texts))) for pattern in patterns]
    echoes = _RepeatedSecrets()
    found = [list(_secrets(_masked(text), custom, deliberate)) for text in texts]
    for text, spans in zip(texts, found, strict=True):
        for span in spans:
            echoes.learn(text[span.start : span.end], span.kind)
    return [
        _without(text, [*spans, *echoes.spans(_masked(text))], custom, deliberate)
        for text, spans in zip(texts, found, strict=True)
    ]


def find_secrets(
    text: str, patterns: Sequence[str] = (), *, deliberate: bool = False
) -> list[Finding]:
    """Where the secrets are, without repeating them."""
    custom = [CustomPattern(pattern, len(text)) for pattern in patterns]
    findings = []
    line, position = 1, 0
    for span in _merged(_secrets(_masked(text), custom, deliberate)):
        line += text.count("\n", position, span.start)
        position = span.start
        findings.append(Finding(span.kind, line))
    return findings


def replace_spans(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for span in _merged(spans):
        pieces += [text[position : span.start], f"[redacted:{span.kind}]"]
        position = span.end
    return "".join(pieces) + text[position:]


def _without(text: str, spans: list[Span], custom: list[CustomPattern], deliberate: bool) -> str:
    for _ in range(_MAX_PASSES):
        if not spans:
            break
        text = replace_spans(text, spans)
        spans = list(_secrets(_masked(text), custom, deliberate))
    return text


def _masked(text: str) -> str:
    return MARKER.sub(lambda marker: MASK * len(marker[0]), text)


def _folded(text: str) -> str:
    """Lower case with ASCII digits, at the same positions: only İ would grow longer."""
    return _FULL_WIDTH_DIGIT.sub(lambda digit: str(int(digit[0])), text.replace("İ", "I").lower())


def _rules_for(lowered: str) -> list[Rule]:
    present = set(filter(lowered.__contains__, _HINTS))
    rules = [rule for rule in _RULES if not rule.hints or not present.isdisjoint(rule.hints)]
    return [*rules, *shapes.NUMBER_RULES] if _SEVEN_DIGITS.search(lowered) else rules


def _secrets(masked: str, custom: list[CustomPattern], deliberate: bool) -> Iterator[Span]:
    yield from block_spans(masked)
    lowered = _folded(masked)
    for rule in _rules_for(lowered):
        if not (deliberate and rule.kind == "ip"):
            yield from rule.spans(masked, lowered)
    for pattern in custom:
        for span in pattern.spans(masked):
            # A wide pattern such as `\S+` must leave earlier markers as they are.
            for part in _UNMASKED.finditer(masked, span.start, span.end):
                yield Span(*part.span(), span.kind)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not merged or span.start >= merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=span.end)
    return merged
