"""Runs the rules over a text and replaces what they find."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from claude_mem_hooks.redaction import assignments, connections, personal, prose, vendors
from claude_mem_hooks.redaction.blocks import block_spans
from claude_mem_hooks.redaction.custom import CustomPattern
from claude_mem_hooks.redaction.echoes import Echoes
from claude_mem_hooks.redaction.rule import MASK, Rule, Span

# Of two rules that find the same stretch, the earlier one names it.
_RULES = (*vendors.RULES, *connections.RULES, *assignments.RULES, *prose.RULES, *personal.RULES)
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
    echoes = Echoes()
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
    return [*rules, *personal.NUMBER_RULES] if _SEVEN_DIGITS.search(lowered) else rules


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
