"""The cheap test of whether a session deserves distilling. In doubt, it does."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.commands import remedies
from claude_mem_hooks.distill.local.markers import LASTING, Mark, marks_of
from claude_mem_hooks.distill.local.prose import width
from claude_mem_hooks.distill.local.sentences import Exchange, Sentence
from claude_mem_hooks.distill.local.telling import exchanges_of, is_told
from claude_mem_hooks.recall.tokens import identifiers
from claude_mem_hooks.transcripts.turn import Turn

_MANY_FILES = 3
_MANY_ACTIONS = 10
_MUCH_TEXT = 8000
_ASKING = Mark.QUESTION | Mark.REQUEST
_EXPLAINING = Mark.CAUSE | Mark.DIAGNOSIS


def why_not_worth(turns: Sequence[Turn]) -> str:
    """A reason to show the user, or "" when the session is worth distilling."""
    if _is_substantial(turns) or any(turn.correction for turn in turns) or any(remedies(turns)):
        return ""
    exchanges = exchanges_of(turns)
    said = [sentence for exchange in exchanges for sentence in exchange.said]
    # What follows a compaction in mid-answer has no prompt of its own.
    acted = any(e.actions for e in exchanges) or any(t.kind != "user" for t in turns[:1])
    chatty = not acted and any(map(_is_chatty, turns))
    if is_told(said):
        return ""
    if any(_tells_something(s) for s in said if not (chatty and _is_about_oneself(s))):
        return ""
    if not chatty and any(_brings_news(e, opening=e is exchanges[0]) for e in exchanges):
        return ""
    if (acted or any(map(_is_about_project, said))) and any(map(_finds_something, exchanges)):
        return ""
    if not acted and any(sentence.has(Mark.QUESTION) for sentence in said):
        return "a one-off question"
    if acted or any(sentence.has(Mark.REQUEST) for sentence in said):
        return "a trivial request"
    return "small talk"


def _is_substantial(turns: Sequence[Turn]) -> bool:
    return (
        len({turn.text for turn in turns if turn.kind == "edit"}) >= _MANY_FILES
        or sum(turn.kind in ("edit", "command") for turn in turns) >= _MANY_ACTIONS
        or sum(len(turn.text) for turn in turns) >= _MUCH_TEXT
    )


def _is_chatty(turn: Turn) -> bool:
    return turn.kind == "user" and Mark.DAILY_LIFE in marks_of(turn.text[:300])


def _brings_news(exchange: Exchange, *, opening: bool) -> bool:
    """Whether the user plainly stated something, other than the reason for a request."""
    if (opening and exchange.actions) or any(s.has(_ASKING) for s in exchange.said):
        return False
    fewest = 1 if exchange.acknowledged else 2
    return any(len(s.topic) >= fewest and not s.has(Mark.ASIDE) for s in exchange.said)


def _is_about_oneself(sentence: Sentence) -> bool:
    at_work = Mark.TEAM | Mark.HERE | Mark.PREFERENCE | Mark.REPLY_STYLE | Mark.TROUBLE
    return sentence.has(Mark.ASIDE) and not sentence.has(at_work) and not sentence.values


def _tells_something(sentence: Sentence) -> bool:
    if sentence.has(Mark.QUESTION):
        return sentence.has(Mark.DOUBT | Mark.REMEMBER)
    if not sentence.topic:
        return sentence.has(Mark.REMEMBER | Mark.PREFERENCE | Mark.REPLY_STYLE)
    if sentence.has(Mark.REQUEST):
        return sentence.has(LASTING | _EXPLAINING | Mark.TEAM)
    if sentence.has(LASTING | Mark.DIAGNOSIS | Mark.REPLY_STYLE):
        return True
    return sentence.has(Mark.TEAM | Mark.HERE) or (len(sentence.topic) >= 2 and sentence.values > 0)


def _is_about_project(sentence: Sentence) -> bool:
    """Reading files leaves no turn, so an answer without actions may still be a finding."""
    if sentence.has(Mark.GENERAL) or not sentence.has(_ASKING | Mark.TROUBLE):
        return False
    if sentence.has(Mark.TEAM | Mark.HERE | Mark.TROUBLE):
        return True
    return any("/" in name for name in identifiers(sentence.text))


def _finds_something(exchange: Exchange) -> bool:
    return any(
        sentence.has(_EXPLAINING | Mark.OPEN | Mark.CHOICE | Mark.RULE)
        and width(sentence.text) > 40
        for sentence in exchange.replies
    )
