"""Secrets that run over several lines: `<private>` passages and private keys."""

import re
from collections.abc import Iterator
from itertools import pairwise

from claude_mem_hooks.redaction.rule import Span

_PRIVATE_TAG = re.compile(r"<(/?)private ?>", re.IGNORECASE | re.ASCII)
_KEY_FENCE = re.compile(
    r"(?:-{3,5} ?)?(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?(?: ?-{3,5})?"
)
# The opening bytes of PKCS#1, PKCS#8, EC and OpenSSH keys, and PuTTY's heading.
_UNFENCED_KEY = re.compile(
    r"MII[A-Za-z0-9+/]{3}IBA(?:AK|DAN)|MHcCAQEEI|b3BlbnNzaC1rZXktdjE|Private-Lines: \d+"
    r"|LS0tLS1CRUdJTiB(?:SU0Eg|QUklW|FQyB|PUEVO)"  # a fenced key in base64, as kubectl shows it
)

# Between two lines of a key there may be escapes, quotes, diff marks and line numbers.
_GAP = r"""(?>(?:\\{1,2}[nr]|[nr]\\|[\\\s"',>#*|→:-]|\+(?=\s)|\d{1,5}(?=[\s→:|])){0,80})"""
_LINE = r"[A-Za-z0-9+/=]"
_FIELD = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}"
_SHORT_LINE = rf"""(?:\r?\n|\\n)[ \t]{{0,40}}{_LINE}{{1,19}}(?=$|[\r\n"'\\…]|\.\.\.)"""
_BODY = re.compile(rf"{_LINE}*+(?>(?:{_GAP}(?:{_FIELD}|{_LINE}{{20,}}+))*)(?:{_SHORT_LINE})?")
# Matched against reversed text, where the key's short last line comes first.
_BODY_BACKWARDS = re.compile(
    rf"(?:{_GAP}{_LINE}{{1,19}}+(?!{_LINE}))?(?>(?:{_GAP}{_LINE}{{20,}}+)+)"
)
_KEY_MATERIAL = re.compile(rf"{_LINE}{{20}}|(?:\n|\\n)[ \t]{{0,40}}{_LINE}{{4}}")
_LONGEST_KEY = 16_000


def block_spans(text: str) -> Iterator[Span]:
    if "<" in text:
        yield from _private_passages(text)
    if "PRIVATE KEY" in text:
        yield from _fenced_keys(text)
    yield from _unfenced_keys(text)


def _private_passages(text: str) -> Iterator[Span]:
    depth = start = 0
    for tag, following in pairwise([*_PRIVATE_TAG.finditer(text), None]):
        if not tag or (_is_code(text, tag) and not (following and following[1])):
            continue
        if not tag[1]:
            start = start if depth else tag.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                yield Span(start, tag.end(), "private")
    if depth:
        yield Span(start, len(text), "private")


def _is_code(text: str, tag: re.Match[str]) -> bool:
    """A type's argument, as in `List<Private>`, or the tag's own name in backticks."""
    before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 1]
    is_argument = tag[0] == "<Private>" and before.isascii() and (before.isalnum() or before == ":")
    return is_argument or (before == after == "`" and not tag[1])


def _fenced_keys(text: str) -> Iterator[Span]:
    """Whole keys, and those cut off at either end. A fence that is only mentioned stays."""
    previous = None
    for fence in _KEY_FENCE.finditer(text):
        floor = previous.end() if previous else 0
        if fence[1] == "BEGIN":
            if (end := _end_of_body(text, fence.end())) > fence.end():
                yield Span(fence.start(), end, "private-key")
        elif previous and previous[1] == "BEGIN" and _is_key(text[floor : fence.start()]):
            yield Span(previous.start(), fence.end(), "private-key")
        elif body := _BODY_BACKWARDS.match(text[floor : fence.start()][::-1]):
            yield Span(fence.start() - body.end(), fence.end(), "private-key")
        previous = fence


def _is_key(between_fences: str) -> bool:
    return len(between_fences) < _LONGEST_KEY and bool(_KEY_MATERIAL.search(between_fences))


def _unfenced_keys(text: str) -> Iterator[Span]:
    end = 0
    while opening := _UNFENCED_KEY.search(text, end):
        end = _end_of_body(text, opening.end())
        yield Span(opening.start(), end, "private-key")


def _end_of_body(text: str, start: int) -> int:
    body = _BODY.match(text, start)
    return body.end() if body else start
