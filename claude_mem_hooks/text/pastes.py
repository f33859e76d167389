"""Tells what a user typed from what they pasted or quoted."""

import re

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


def blanked(text: str) -> str:
    """The text with what was pasted or quoted blanked out, and every character in its place."""
    return _after_lead_in(_QUOTATION.sub(_blank, _blocks(text)))


def removed(text: str) -> str:
    """The user's own words, with the names and phrases that they put in quotes."""
    end = found.start() if (found := _DOCUMENT.search(text)) else len(text)
    return _after_lead_in(_blocks(text[:end])).replace(BLANK, "")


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
