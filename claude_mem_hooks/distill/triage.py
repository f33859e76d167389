"""The cheap test of whether a session deserves distilling. In doubt, it does."""

import re
from collections.abc import Sequence

from claude_mem_hooks.distill.local import extract, statements
from claude_mem_hooks.distill.progress import changes_the_repo
from claude_mem_hooks.text import tokens
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.wishes import names_a_concept

_MANY_FILES, _MANY_ACTIONS, _MUCH_TEXT = 2, 6, 3000
_ABOUT_THE_PROJECT = re.compile(r"(?i)\b(?:our|we|why|still)\b|我[们們]|咱|[为為]什[么麼]")


def why_not_worth(turns: Sequence[Turn]) -> str:
    """A reason to show the user, or "" when the session is worth distilling."""
    said = [s for turn in turns if turn.kind == "user" for s in statements.sentences_of(turn.text)]
    if _is_substantial(turns) or any(map(_tells_something, said)):
        return ""
    if extract(turns):
        return ""
    if any(turn.kind in ("edit", "command") for turn in turns) or any(s.is_order for s in said):
        return "a trivial request"
    return "a one-off question" if any(s.is_question for s in said) else "small talk"


def _is_substantial(turns: Sequence[Turn]) -> bool:
    return (
        any(turn.kind in ("plan", "subagent", "todos") or turn.correction for turn in turns)
        or any(turn.failed or changes_the_repo(turn) for turn in turns)
        or len({turn.text for turn in turns if turn.kind == "edit"}) >= _MANY_FILES
        or sum(turn.kind in ("edit", "command") for turn in turns) >= _MANY_ACTIONS
        or sum(len(turn.text) for turn in turns) >= _MUCH_TEXT
    )


def _tells_something(sentence: statements.Sentence) -> bool:
    words = len(tokens.topic_words(sentence.plain))
    if sentence.is_question:
        return words > 0 and bool(_ABOUT_THE_PROJECT.search(sentence.plain))
    is_technical = names_a_concept(sentence.text) or re.search(r"\d|[a-z][_./][a-z]", sentence.text)
    return bool(is_technical) and words > (3 if sentence.is_order else 1)
