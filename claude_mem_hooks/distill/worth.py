"""The cheap test of whether a session deserves distilling. In doubt, it does."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.commands import remedies
from claude_mem_hooks.distill.local.markers import Mark
from claude_mem_hooks.distill.local.prose import width
from claude_mem_hooks.distill.local.sentences import LASTING, Exchange, Sentence, read_exchanges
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
    exchanges = read_exchanges(turns)
    said = [sentence for exchange in exchanges for sentence in exchange.said]
    acted = any(exchange.actions for exchange in exchanges)
    if any(map(_tells_something, said)):
        return ""
    if (acted or any(map(_is_about_project, said))) and any(map(_finds_something, exchanges)):
        return ""
    if acted:
        return "a trivial request"
    if any(sentence.has(_ASKING) and sentence.topic for sentence in said):
        return "a one-off question"
    return "small talk"


def _is_substantial(turns: Sequence[Turn]) -> bool:
    return (
        len({turn.text for turn in turns if turn.kind == "edit"}) >= _MANY_FILES
        or sum(turn.kind in ("edit", "command") for turn in turns) >= _MANY_ACTIONS
        or sum(len(turn.text) for turn in turns) >= _MUCH_TEXT
    )


def _tells_something(sentence: Sentence) -> bool:
    if sentence.has(Mark.QUESTION):
        return sentence.has(Mark.DOUBT | Mark.REMEMBER)
    if not sentence.topic:
        return sentence.has(Mark.REMEMBER | Mark.PREFERENCE)
    if sentence.has(Mark.REQUEST):
        return sentence.has(LASTING & ~Mark.REVERSAL | _EXPLAINING)
    if sentence.has(LASTING | Mark.DIAGNOSIS):
        return True
    return len(sentence.topic) >= 2 and (sentence.has(Mark.TEAM | Mark.HERE) or sentence.values > 0)


def _is_about_project(sentence: Sentence) -> bool:
    """Reading files leaves no turn, so an answer without actions may still be a finding."""
    if sentence.has(Mark.TEAM | Mark.HERE | Mark.TROUBLE):
        return True
    return any("/" in name for name in identifiers(sentence.text))


def _finds_something(exchange: Exchange) -> bool:
    return any(
        sentence.has(_EXPLAINING | Mark.OPEN | Mark.CHOICE | Mark.RULE)
        and width(sentence.text) > 40
        for sentence in exchange.replies
    )
