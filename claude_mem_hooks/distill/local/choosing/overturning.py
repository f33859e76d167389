"""Passages that no longer hold at the session's end: disproved, reversed or done."""

from claude_mem_hooks.distill.local.choosing.passages import Passage
from claude_mem_hooks.distill.local.language.markers import Mark
from claude_mem_hooks.distill.local.language.prose import values_in
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.reading.sentences import Sentence, topic_of


def is_disproved(reply: Passage) -> bool:
    """Whether the next thing said is that this explanation or remedy was wrong."""
    turn = reply.sentences[0].turn
    if later := [s for s in reply.exchange.replies[-20:] if s.turn > turn]:
        return _retracts(later)
    return any(
        _did_not_help(following) or (not reply.is_report and _retracts(following.replies))
        for following in reply.exchange.after()
    )


def _retracts(replies: list[Sentence]) -> bool:
    opening = [sentence for sentence in replies[:3] if sentence.turn == replies[0].turn]
    return any(s.has(Mark.RETRACTION) and not s.has(Mark.HEDGE) for s in opening)


def _did_not_help(exchange: Exchange) -> bool:
    return any(s.has(Mark.UNSOLVED) and not s.has(Mark.OPEN) for s in exchange.said[:2])


def still_holding(passages: list[Passage]) -> list[Passage]:
    """The names in a reversed choice pass to its successor, which is then found by them too."""
    endings = {passage: _ending(passage) for passage in passages}
    for ended, ending in endings.items():
        for successor in (passage for passage in passages if ending in passage.sentences):
            successor.rejected += sorted(n for n in values_in(ended.text) if n[:1].isalpha())
    return [passage for passage in passages if not endings[passage]]


def _ending(passage: Passage) -> Sentence | None:
    """The user's later words that closed it, or turned against it."""
    for exchange in passage.exchange.session[passage.exchange.number + 1 :]:
        for sentence in exchange.said:
            ends_it = _closes(sentence, passage) or _reverses(sentence, exchange, passage)
            if ends_it and not sentence.has(Mark.QUESTION):
                return sentence
    return None


def _closes(sentence: Sentence, passage: Passage) -> bool:
    is_done = sentence.has(Mark.FINISHED) and passage.has(Mark.OPEN)
    return is_done and len(sentence.topic & passage.topic) >= 2


def _reverses(sentence: Sentence, exchange: Exchange, passage: Passage) -> bool:
    if not sentence.has(Mark.REVERSAL | Mark.CHANGE):
        return False
    shared = sentence.topic & passage.topic
    if not (passage.has(Mark.CHOICE | Mark.REVERSAL) or passage.adopted or passage.is_report):
        return passage.by_user and passage.has(Mark.RULE | Mark.REQUEST) and len(shared) >= 2
    if passage.exchange in exchange.before(3):
        return bool(shared) or Mark.REVERSAL | Mark.EARLIER in sentence.marks
    return bool(shared) and len(topic_of(exchange.said) & passage.topic) >= 2
