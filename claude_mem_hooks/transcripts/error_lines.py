"""Picks the lines of a failed command's output that say what went wrong."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from claude_mem_hooks.redaction import find_secrets, redact
from claude_mem_hooks.redaction.blocks import block_spans
from claude_mem_hooks.redaction.engine import replace_spans

MAX_ERROR_CHARS = 600
_MAX_LINE_CHARS = 400
_HEAD_LINES, _TAIL_LINES = 100, 200  # where tools put their errors and summaries
_MAX_LINES = 12

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code -?\d+")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# The client cuts long output anywhere, so a line that touches the cut may hold half a secret.
_CLIENT_CUT = re.compile(r"\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{60,}={0,2}")
_TELLING = re.compile(
    r"error\b|err!|exception\b|fail(?:ed|ure|s)?\b|fatal|panic|denied|refused|not found|no such"
    r"|cannot|can't|could not|unable to|invalid|undefined|timed out|conflict\b"
    r"|[错錯][误誤]|失[败敗]|[异異]常|[无無]法|找不到|拒[绝絕]"
)
_WORD_CHARACTERS = "".join(set(map(chr, range(33, 127))) - {'"'})


def telling_lines(output: str) -> str:
    """Whole lines in their order. The caller redacts them, so each secret keeps its context."""
    lines = _lines(output)
    if len(lines) > 1 and _EXIT_CODE.fullmatch(lines[0]):
        del lines[0]
    if sum(map(len, lines)) + len(lines) <= MAX_ERROR_CHARS:
        return "\n".join(line for line in lines if not _KEY_LINE.fullmatch(line.strip()))
    chosen = _choose(lines)
    return "\n".join(chosen[index] for index in sorted(chosen))


def _lines(output: str) -> list[str]:
    output = _TERMINAL_CODE.sub("", output)
    # No choice of lines leaves these recognisable, so they cannot wait for the caller.
    output = replace_spans(output, block_spans(output))
    parts = _CLIENT_CUT.split(output)
    lines: list[str] = []
    for number, part in enumerate(parts):
        whole = list(filter(None, map(str.rstrip, part.split("\n"))))
        lines += whole[number > 0 : len(whole) - (number < len(parts) - 1)]
    return lines


def _choose(lines: list[str]) -> dict[int, str]:
    chosen: dict[int, str] = {}
    room = MAX_ERROR_CHARS
    for index in islice(_by_interest(lines), _MAX_LINES):
        if index in chosen or min(len(lines[index]), _MAX_LINE_CHARS) >= room:
            continue
        line = _shortened(lines[index])
        if line and line not in chosen.values() and _is_safe_alone(lines, index):
            chosen[index] = line
            room -= len(line) + 1
    return chosen


def _by_interest(lines: list[str]) -> Iterator[int]:
    """The first error, often the cause; the errors from the end back; then the last lines."""
    head = range(min(len(lines), _HEAD_LINES))
    tail = range(max(len(head), len(lines) - _TAIL_LINES), len(lines))
    telling = [index for index in chain(head, tail) if _is_telling(lines[index])]
    return chain(telling[:1], reversed(telling), reversed(range(len(lines))))


def _is_telling(line: str) -> bool:
    return line.startswith("E  ") or (
        _TELLING.search(line[:_MAX_LINE_CHARS].lower()) is not None and "PASSED" not in line
    )


def _is_safe_alone(lines: list[str], index: int) -> bool:
    """False for a secret that only the line above gives away, as `password:` does."""
    line = lines[index][:_MAX_LINE_CHARS]
    if _KEY_LINE.fullmatch(line.strip()):
        return False
    above = lines[index - 1][-_MAX_LINE_CHARS:] if index else ""
    if not above.endswith((":", "：", "|", ">", "-", "\\")) and "value" not in line[:48]:
        return True
    return all(found.line == 1 for found in find_secrets(f"{above}\n{line}")) or bool(
        find_secrets(line)
    )


def _shortened(line: str) -> str:
    """A line too long to keep is redacted before it is cut, and is cut between words."""
    if len(line) <= _MAX_LINE_CHARS:
        return line
    start = redact(line[: 3 * _MAX_LINE_CHARS].rstrip(_WORD_CHARACTERS))
    kept = start[: _MAX_LINE_CHARS - 1].rstrip(_WORD_CHARACTERS).rstrip()
    return kept and f"{kept}…"
