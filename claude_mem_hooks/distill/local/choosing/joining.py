"""Joining passages: one card for one matter, so that a fix is recalled with its cause."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.choosing.passages import APART, WORTH_A_CARD, Passage
from claude_mem_hooks.distill.local.language.markers import LASTING, TASTE, Mark
from claude_mem_hooks.distill.local.language.prose import values_in

_JOINING_BONUS = 0.5
_WORTH_JOINING = WORTH_A_CARD - _JOINING_BONUS
_UNSURE = Mark.DOUBT | Mark.HEDGE | Mark.RELAYED


def with_answers(
    said: list[Passage], replies: list[Passage], before: list[Passage], length: int
) -> list[Passage]:
    """The user tends to give the reason and the assistant the names. Half a fact may be too
    slight for a card, so these are joined before the worthy ones are chosen."""
    passages = [passage for passage in said if passage.score >= _WORTH_JOINING]
    for reply in replies:
        # With nothing new from the user, a change is the fix for the cause found just before.
        causes = [p for p in before if not p.by_user and p.exchange in reply.exchange.before()]
        if leads := [p for p in passages[-3:] or causes if _completes(reply, p, length)]:
            lead = max(leads, key=lambda passage: len(passage.topic & reply.topic))
            _absorb(lead, reply)
            lead.score += _JOINING_BONUS
        elif reply.score >= _WORTH_JOINING:
            passages.append(reply)
    return passages


def _completes(reply: Passage, lead: Passage, length: int) -> bool:
    if reply.has(Mark.RELAYED | Mark.HEDGE | Mark.OPEN) or lead.has(TASTE | Mark.OPEN):
        return False
    if not _fit_one_card(lead, reply, length) or not _adds_something(reply, lead):
        return False
    if not lead.by_user:
        return reply.is_report and reply.sentences[0].values > 0
    if lead.has(Mark.RULE):
        # Inside the user's rule the assistant may say what it did, never add rules of its own.
        return reply.has(Mark.REPORT) and not reply.has(Mark.RULE)
    return reply.sentences[0].has(Mark.REPORT | Mark.ANAPHOR) or bool(reply.topic & lead.topic)


def _adds_something(reply: Passage, lead: Passage) -> bool:
    """A report with no new name or number only repeats the request, unless it is very short."""
    if reply.topic <= lead.topic:
        return False
    if not reply.is_report or len(reply.text) < 20:
        return True
    return any(value.lower() not in lead.text.lower() for value in values_in(reply.text))


def by_matter(passages: Sequence[Passage], length: int) -> list[Passage]:
    """Worthy passages, each joined to one just before it if it goes on with the same matter."""
    wholes: list[Passage] = []
    for passage in sorted(passages, key=lambda passage: passage.sentences[0].turn):
        leads = (p for p in reversed(wholes[-2:]) if _goes_on(p, passage, length))
        if lead := next(leads, None):
            _absorb(lead, passage)
        else:
            wholes.append(passage)
    return wholes


def _goes_on(lead: Passage, passage: Passage, length: int) -> bool:
    is_apart = lead.has(APART | _UNSURE) or passage.has(APART | _UNSURE) or passage.question
    # The user's rule or choice must not be stored as part of something else.
    is_users_own = passage.by_user and passage.has(LASTING)
    if is_apart or is_users_own or not _fit_one_card(lead, passage, length):
        return False
    if passage.exchange is lead.exchange:
        return _goes_on_at_once(lead, passage)
    return lead.exchange in passage.exchange.before() and _goes_on_later(lead, passage)


def _goes_on_at_once(lead: Passage, passage: Passage) -> bool:
    if passage.by_user:
        return lead.by_user and not lead.has(Mark.RULE) and bool(passage.exchange.actions)
    return not _is_users_rule(lead) or (passage.is_report and not passage.has(Mark.RULE))


def _goes_on_later(lead: Passage, passage: Passage) -> bool:
    shares_words = bool(lead.topic & passage.topic)
    if not lead.by_user:
        return shares_words or not passage.by_user
    return not passage.by_user and not _is_users_rule(lead) and (shares_words or passage.is_report)


def _is_users_rule(passage: Passage) -> bool:
    return passage.by_user and passage.has(Mark.RULE | Mark.CONVENTION)


def _fit_one_card(lead: Passage, passage: Passage, length: int) -> bool:
    return len(lead.text) + len(passage.text) < length


def _absorb(lead: Passage, passage: Passage) -> None:
    lead.sentences = sorted(lead.sentences + passage.sentences, key=lambda sentence: sentence.turn)
    lead.rejected += passage.rejected
    lead.score = max(lead.score, passage.score)
