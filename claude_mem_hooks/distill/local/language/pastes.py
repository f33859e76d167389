"""Telling what a user typed from what they pasted."""

import re

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.language.markers import Mark, marks_of

_LEAD_IN_TO_FENCE = re.compile(r"[:：]\s{1,4}(?=```|~~~)")  # the fence says where that paste ends
_DOCUMENT = re.compile(r'<[a-z][\w-]*[ >]|---|"""')
_COLON = re.compile(": |：")


def without_pastes(message: str) -> str:
    """Where a paste has no clear end, all that follows it goes too."""
    kept: list[str] = []
    in_output = False
    for line in prose.unfenced(_LEAD_IN_TO_FENCE.sub(".\n", message)):
        text = line.strip()
        if prose.HEADING.match(text) or _DOCUMENT.match(text):
            break
        in_output = bool(text) and (in_output or prose.is_code(line))
        if in_output:
            continue
        lead_in = _lead_in_to_quotation(line)
        kept.append(lead_in or line)
        if lead_in or _opens_paste(text):
            break
    return "\n".join(kept)


def _lead_in_to_quotation(line: str) -> str:
    """`Translate this` out of `Translate this: never do that`."""
    colon = _COLON.search(line[:300])
    lead_in = line[: colon.start()] if colon else ""
    last_sentence = "".join(prose.split_sentences(lead_in)[-1:])
    return lead_in if marks_of(last_sentence) & (Mark.RELAYED | Mark.GENERAL) else ""


def _opens_paste(line: str) -> bool:
    marks = marks_of(line[-200:])
    if not line.endswith((":", "：")):
        return Mark.POINTING in marks and bool(marks & (Mark.REQUEST | Mark.QUESTION))
    own_list = Mark.REMEMBER | Mark.RULE | Mark.OPEN | Mark.CHOICE | Mark.PREFERENCE
    return bool(marks & (Mark.RELAYED | Mark.QUESTION)) or not marks & own_list
