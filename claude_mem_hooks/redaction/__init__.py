"""Takes secrets and personal data out of text, before a log, a model or a card gets it."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import code, prose, shapes
from claude_mem_hooks.redaction.values import MASK, Span, is_wordlike

if TYPE_CHECKING:
    import regex

MARKER = re.compile(
    r"\[(redacted:(?:api-key|jwt|token|cookie|password|private-key|private|phone|id-number"
    r"|card-number|address|ip|custom))\]"
)
# When two rules find the same text, the earlier one gives the kind.
_RULES = shapes.VENDOR_RULES + code.RULES + prose.RULES + shapes.ADDRESS_RULES
_HINTS = {hint for rule in _RULES for hint in rule.hints}
_SEVEN_DIGITS = re.compile(r"[0-9](?:[ ().-]{0,2}[0-9]){6}")
_MAX_PASSES = 6  # removing a secret can reveal one that touched it; a bound keeps the time linear

# A secret is looked for again wherever it stands, if its length is in this range.
_SHORTEST, _LONGEST = 6, 512
_UNMISTAKABLE = 12  # from this length on, even inside a longer word

# Limits for each of the user's patterns. A cloned repo can supply them, so they are not trusted.
_SECONDS = 1.0  # in one call, and as much again for each million characters
_MAX_LENGTH = 1000
_MAX_REPEATS = 20_000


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
    scanner = _Scanner(patterns, sum(map(len, texts)), deliberate)
    found = [(text, list(scanner.spans(text))) for text in texts]
    repeated = _RepeatedSecrets(found)
    return [scanner.remove(text, [*spans, *repeated.spans(text)]) for text, spans in found]


def redact_blocks(text: str) -> str:
    """Redact only the secrets of several lines: private keys and `<private>` passages."""
    return _replaced(text, shapes.block_spans(text))


def find_secrets(
    text: str, patterns: Sequence[str] = (), *, deliberate: bool = False
) -> list[Finding]:
    """Where the secrets are, without repeating them."""
    findings = []
    line, position = 1, 0
    for span in _merged(_Scanner(patterns, len(text), deliberate).spans(text)):
        line += text.count("\n", position, span.start)
        position = span.start
        findings.append(Finding(span.kind, line))
    return findings


def check_pattern(pattern: str) -> None:
    """Raise CmhError, naming the fault, unless a pattern from the settings is fit to use."""
    if _CustomPattern(pattern, 0).matches(""):
        raise CmhError(f"The redaction pattern '{pattern}' matches the empty text.")


class _Scanner:
    """Runs the built-in rules and the user's patterns."""

    def __init__(self, patterns: Sequence[str], characters: int, deliberate: bool) -> None:
        self._custom = [_CustomPattern(pattern, characters) for pattern in patterns]
        self._spares_ips = deliberate

    def spans(self, text: str) -> Iterator[Span]:
        masked = _masked(text)
        yield from shapes.block_spans(masked)
        lowered = _lowered(masked)
        hints = set(filter(lowered.__contains__, _HINTS))
        number_rules = shapes.NUMBER_RULES if _SEVEN_DIGITS.search(lowered) else ()
        for rule in _RULES + number_rules:
            is_spared = self._spares_ips and rule.kind == "ip"
            if (not rule.hints or rule.hints & hints) and not is_spared:
                yield from rule.spans(masked, lowered)
        for pattern in self._custom:
            for start, end in pattern.matches(masked):
                # A wide pattern such as `\S+` must leave earlier markers as they are.
                parts = re.compile(f"[^{MASK}]+").finditer(masked, start, end)
                yield from (Span(*part.span(), "custom") for part in parts)

    def remove(self, text: str, spans: list[Span]) -> str:
        for _ in range(_MAX_PASSES):
            if not spans:
                break
            text = _replaced(text, spans)
            spans = list(self.spans(text))
        return text


def _masked(text: str) -> str:
    return MARKER.sub(lambda marker: MASK * len(marker[0]), text)


def _lowered(text: str) -> str:
    """Lower case with ASCII digits, at the same positions: only İ would grow longer."""
    return re.sub("[０-９]", lambda digit: str(int(digit[0])), text.replace("İ", "I").lower())


def _replaced(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for span in _merged(spans):
        pieces += [text[position : span.start], f"[redacted:{span.kind}]"]
        position = span.end
    return "".join(pieces) + text[position:]


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not merged or span.start >= merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=span.end)
    return merged


class _RepeatedSecrets:
    """Finds a known secret again where nothing marks it as one.

    Secrets are looked up by their first characters, so the time does not grow with their number.
    """

    def __init__(self, found: list[tuple[str, list[Span]]]) -> None:
        self._kinds: dict[str, str] = {}
        self._lengths: dict[str, set[int]] = {}
        for text, spans in found:
            for start, end, kind in spans:
                if kind in {"password", "token", "api-key"}:
                    self._add(text[start:end], kind)

    def _add(self, secret: str, kind: str) -> None:
        for form in filter(_is_distinctive, {secret, unquote(secret)}):
            self._kinds.setdefault(form, kind)
            self._lengths.setdefault(form[:_SHORTEST], set()).add(len(form))

    def spans(self, text: str) -> Iterator[Span]:
        if not self._kinds:
            return
        text, covered = _masked(text), 0
        for start in range(len(text) - _SHORTEST + 1):
            if text[start : start + _SHORTEST] not in self._lengths or start < covered:
                continue
            for length in self._lengths[text[start : start + _SHORTEST]]:
                end = start + length
                kind = self._kinds.get(text[start:end]) if end <= len(text) else None
                if kind and (length >= _UNMISTAKABLE or _stands_alone(text, start, end)):
                    covered = max(covered, end)
                    yield Span(start, end, kind)


def _is_distinctive(secret: str) -> bool:
    """False for "postgres" or "order-service": wiping them everywhere would ruin the text."""
    words = re.split("[-_/ ]", secret)
    is_long = len(words) > 2 or max(map(len, words)) > 14
    is_ordinary = is_wordlike(secret.replace(" ", "-")) and not is_long
    return _SHORTEST <= len(secret) <= _LONGEST and not is_ordinary


def _stands_alone(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - 2) : start], text[end : end + 1]
    neighbours = after if before in {"-p", "\\n"} else before[-1:] + after
    return not re.search("[A-Za-z0-9]", neighbours)


class _CustomPattern:
    """A pattern from the settings, with one time allowance for all the texts of a call."""

    def __init__(self, pattern: str, characters: int) -> None:
        self._compiled = _compile(pattern)
        self._seconds_left = _SECONDS * (1 + characters / 1e6)

    def matches(self, text: str) -> list[tuple[int, int]]:
        spans = []

        def note(match: "regex.Match[str]") -> str:
            spans.append(match.span())
            return ""

        started = time.thread_time()
        try:
            # Only `sub` has one time-out for all matches together. A negative one means none.
            self._compiled.sub(note, text, timeout=max(self._seconds_left, 1e-6))
        except (TimeoutError, MemoryError) as error:
            raise CmhError(
                f"The redaction pattern '{self._compiled.pattern}' ran out of time or memory, so "
                "the text was not used. Simplify it in redact_patterns."
            ) from error
        self._seconds_left -= time.thread_time() - started
        return spans


def _compile(pattern: str) -> "regex.Pattern[str]":
    import regex  # slow to import, and most users have no patterns

    if len(pattern) > _MAX_LENGTH:
        raise CmhError(
            f"The redaction pattern '{pattern[:40]}...' is longer than {_MAX_LENGTH} characters."
        )
    if _unrolled_size(pattern) > _MAX_REPEATS:
        raise CmhError(f"The redaction pattern '{pattern}' repeats too many times.")
    # Recursion can take 600 MB within the time limit.
    if re.search(r"\(\?(?:R|[-+]?\d|&|P[>&])", re.sub(r"(?s)\\.", "_", pattern)):
        raise CmhError(f"The redaction pattern '{pattern}' calls itself or a group; write it out.")
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise CmhError(f"The redaction pattern '{pattern}' is not valid: {error}.") from error


def _unrolled_size(pattern: str) -> int:
    """An upper estimate. Compiling writes out counted repeats, and has no time limit."""
    of_groups, of_characters = [1], [1]
    for previous, digits, closed in re.findall(r"(?s)(?<=(.))\{\s*(\d[\d\s]*+)([,}]?)", pattern):
        # In verbose mode a comment can hide further digits.
        count = int("".join(digits.split())) if closed else _MAX_REPEATS + 1
        may_be_group = previous in ")}" or previous.isspace()
        (of_groups if may_be_group else of_characters).append(max(count, 1))
    return math.prod(of_groups) * sum(of_characters)
