"""The cheap test of whether a session deserves distilling. In doubt, it does."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.language.markers import (
    ABOUT_WORK,
    LASTING,
    REASONED,
    TASTE,
    Mark,
)
from claude_mem_hooks.distill.local.language.prose import width
from claude_mem_hooks.distill.local.reading import read
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence, marks_in
from claude_mem_hooks.distill.local.reading.statements import speaks_of_daily_life
from claude_mem_hooks.distill.local.remedies import find_remedies
from claude_mem_hooks.text.tokens import identifiers
from claude_mem_hooks.transcripts.turn import Turn

_MANY_FILES = 3
_MANY_ACTIONS = 10
_MUCH_TEXT = 8000
_ASKING = Mark.QUESTION | Mark.REQUEST


def why_not_worth(turns: Sequence[Turn]) -> str:
    """A reason to show the user, or "" when the session is worth distilling."""
    if _is_substantial(turns) or any(turn.correction for turn in turns) or find_remedies(turns):
        return ""
    exchanges = read(turns)
    said = [sentence for exchange in exchanges for sentence in exchange.said]
    # What follows a compaction in mid-answer has no prompt of its own.
    acted = any(e.actions for e in exchanges) or any(t.kind != "user" for t in turns[:1])
    if _user_tells(exchanges, said, is_chat=not acted and speaks_of_daily_life(turns)):
        return ""
    if (acted or any(map(_is_about_project, said))) and any(map(_finds_something, exchanges)):
        return ""
    if not acted and Mark.QUESTION in marks_in(said):
        return "a one-off question"
    return "a trivial request" if acted or Mark.REQUEST in marks_in(said) else "small talk"


def _is_substantial(turns: Sequence[Turn]) -> bool:
    return (
        len({turn.text for turn in turns if turn.kind == "edit"}) >= _MANY_FILES
        or sum(turn.kind in ("edit", "command") for turn in turns) >= _MANY_ACTIONS
        or sum(len(turn.text) for turn in turns) >= _MUCH_TEXT
    )


def _user_tells(exchanges: list[Exchange], said: list[Sentence], *, is_chat: bool) -> bool:
    if Mark.TOLD in marks_in(said):
        return True
    if is_chat:
        return any(_tells_something(s) and not _is_about_oneself(s) for s in said)
    return any(map(_tells_something, said)) or any(map(_brings_news, exchanges))


def _brings_news(exchange: Exchange) -> bool:
    """Whether the user plainly stated something, other than the reason for a request."""
    if (exchange.is_first and exchange.actions) or marks_in(exchange.said) & _ASKING:
        return False
    fewest = 1 if exchange.acknowledged else 2
    return any(len(s.topic) >= fewest and not s.has(Mark.ASIDE) for s in exchange.said)


def _is_about_oneself(sentence: Sentence) -> bool:
    at_work = ABOUT_WORK | TASTE | Mark.TROUBLE
    return sentence.has(Mark.ASIDE) and not sentence.has(at_work) and not sentence.values


def _tells_something(sentence: Sentence) -> bool:
    if sentence.has(Mark.QUESTION):
        return sentence.has(Mark.DOUBT | Mark.REMEMBER)
    if not sentence.topic:
        return sentence.has(Mark.REMEMBER | TASTE)
    if sentence.has(Mark.REQUEST):
        return sentence.has(LASTING | REASONED | Mark.TEAM)
    if sentence.has(LASTING | Mark.DIAGNOSIS | Mark.REPLY_STYLE):
        return True
    return sentence.has(ABOUT_WORK) or (len(sentence.topic) >= 2 and sentence.values > 0)


def _is_about_project(sentence: Sentence) -> bool:
    """Reading files leaves no turn, so an answer without actions may still be a finding."""
    if sentence.has(Mark.GENERAL) or not sentence.has(_ASKING | Mark.TROUBLE):
        return False
    if sentence.has(ABOUT_WORK | Mark.TROUBLE):
        return True
    return any("/" in name for name in identifiers(sentence.text))


def _finds_something(exchange: Exchange) -> bool:
    return any(
        sentence.has(REASONED | Mark.OPEN | Mark.CHOICE | Mark.RULE)
        or (sentence.seems_lasting and not sentence.has(Mark.REPORT))
        for sentence in exchange.replies
        if width(sentence.text) > 40
    )
