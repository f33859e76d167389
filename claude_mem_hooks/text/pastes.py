"""Tells what a user typed from what they pasted or quoted, and finds the errors in a paste.

`blanked` and `removed` serve those who act on a user's words, and take out only what is surely not
theirs. `split_output` serves search, and also takes out what merely looks like a program's output:
"Note: keep this private" looks like "TypeError: x is null".
"""

import re
from collections.abc import Iterator, Sequence

BLANK = "\0"
_BLOCK = re.compile(
    r"""(?s:(```|~~~).*?(?:\1|\Z)) | (?s:\"\"\".*?(?:\"\"\"|\Z))
    | (?m:^(?:[ ]*[>|$+]|[ ]{4}|\t|[ ]*(?://|/\*|--[ ]|\#)).*)
    | (?m:^\[?(?:\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d).*)""",
    re.VERBOSE,
)
_QUOTATION = re.compile(
    r"""`[^`\n]{1,300}` | "[^"\n]{1,400}" | “[^“”]{1,400}” | 「[^「」]{1,400}」 | 『[^『』]{1,400}』
    | (?<!\w)['‘](?:[^'’\n]|['’](?=\w)){1,200}['’](?!\w)""",
    re.VERBOSE,
)
# A pasted document has no clear end.
_DOCUMENT = re.compile(r"^(?:#{1,6} |---$|<[a-z][\w-]*[ >])", re.MULTILINE)
# After one of these come someone else's words.
_LEAD_IN = re.compile(
    r"(?:\b(?:says?|said|reads?|wrote|writes|prints?|shows?|translate|proofread|rewrite|rephrase"
    r"|summari[sz]e|e-?mail|text|copy|label|banner|tooltip|output|error|comment|docs?|readme|plan)\b"
    r"(?<!i said)(?<!to say)|翻译|翻譯|润色|潤飾|写着|寫著|显示|顯示|提示"
    r"|文案|报错|報錯|邮件|郵件|原文)"
    r"[^\n.。,，:：]{0,30}(?::\s|：)\s*",
    re.IGNORECASE,
)
_LONGEST_CLOSING_REMARK = 300
_MOST_TYPED = 3000  # characters, at either end of a message

_EDGE_LINES = 6  # typed before or after a program's output
_OUTPUT_LINE = re.compile(
    r"""\s{2} | \t | \s?[\[{}<>$+|=#*-]{1,3}[^\w\s] | [\[{}$] | ``` | \s*at\s\S+[.(] | File\s"
    | .{0,12}\d\d:\d\d:\d\d | \s?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|FAIL|FAILED|PASS)\b
    | [\w.$/@-]+(?:\[\w+\])?:(?:[\s\d]|$) | Traceback | Caused\sby | .*[{};]$""",
    re.VERBOSE,
)
_ERROR = re.compile(
    r"error|err!|exception|fail|fatal|panic|denied|refused|not found|no such"
    r"|cannot|can't|could not|unable to|invalid|undefined|timed out|conflict\b"
    r"|[错錯][误誤]|失[败敗]|[异異]常|[无無]法|找不到|拒[绝絕]"
)


def blanked(text: str) -> str:
    """The text with what was pasted or quoted blanked out, and every character in its place."""
    return _after_lead_in(_QUOTATION.sub(_blank, _blocks(text)))


def removed(text: str) -> str:
    """The user's own words, with the names and phrases that they put in quotes."""
    end = found.start() if (found := _DOCUMENT.search(text)) else len(text)
    return _after_lead_in(_blocks(text[:end])).replace(BLANK, "")


def split_output(prompt: str) -> tuple[str, str]:
    """The user's words at the start and the end, and the output that was pasted between them."""
    lines = prompt.split("\n")
    if len(lines) == 1:
        return prompt, ""
    start = _count_typed(lines)
    end = len(lines) - _count_typed(lines[start:][::-1])
    return "\n".join(filter(None, lines[:start] + lines[end:])), "\n".join(lines[start:end])


def error_lines(lines: Sequence[str]) -> Iterator[int]:
    """The indexes of lines that report an error: the first, often the cause, then the last back."""
    first = next((index for index, line in enumerate(lines) if _is_error(line)), None)
    if first is not None:
        yield first
        yield from (index for index in range(len(lines) - 1, first, -1) if _is_error(lines[index]))


def _is_error(line: str) -> bool:
    is_from_pytest = line.startswith("E  ")
    return is_from_pytest or (bool(_ERROR.search(line[:400].lower())) and "PASSED" not in line)


def _count_typed(lines: list[str]) -> int:
    edge = lines[:_EDGE_LINES]
    return next((n for n, line in enumerate(edge) if _OUTPUT_LINE.match(line[:240])), len(edge))


def _blank(found: re.Match[str]) -> str:
    return BLANK * len(found[0])


def _blocks(text: str) -> str:
    typed = _BLOCK.sub(_blank, text)
    middle = len(text) - 2 * _MOST_TYPED
    return typed[:_MOST_TYPED] + BLANK * middle + typed[-_MOST_TYPED:] if middle > 0 else typed


def _after_lead_in(typed: str) -> str:
    lead_in = _LEAD_IN.search(typed) if ":" in typed or "：" in typed else None
    if not lead_in or typed.startswith(BLANK, lead_in.end()):  # quotes say where a paste ends
        return typed
    start, remark = lead_in.end(), typed.rstrip().rfind("\n\n")
    end = remark if start < remark > len(typed) - _LONGEST_CLOSING_REMARK else len(typed)
    return typed[:start] + BLANK * (end - start) + typed[end:]
