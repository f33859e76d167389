"""Which passages still hold at the end of a session, and which of those are kept."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.assistant_side import (
    adopted_proposals,
    assistant_passages,
    is_lengthy,
)
from claude_mem_hooks.distill.local.gathering import gathered
from claude_mem_hooks.distill.local.markers import Mark
from claude_mem_hooks.distill.local.passages import REASONED, WORTH_A_CARD, Passage
from claude_mem_hooks.distill.local.prose import values_in
from claude_mem_hooks.distill.local.sentences import Exchange, Sentence
from claude_mem_hooks.distill.local.user_side import user_passages
from claude_mem_hooks.transcripts.turn import Turn

_WORTH_COMPLETING = WORTH_A_CARD - 0.5
_CANDIDATES = 40  # comparing passages is quadratic, so only the best are compared


def best_passages(
    turns: Sequence[Turn], exchanges: Sequence[Exchange], length: int
) -> list[Passage]:
    """Best first, with nothing that was taken back and nothing twice."""
    found: list[Passage] = []
    for number in range(len(exchanges)):
        said = list(user_passages(exchanges, number, length))
        replies = list(assistant_passages(turns, exchanges, number, length))
        replies = [reply for reply in replies if not _disproved(reply, exchanges)]
        if is_lengthy(exchanges[number]):
            # A long report has a line about everything: none of them is the answer to the user.
            found += [*said, *adopted_proposals(exchanges, number), *replies]
            continue
        said += adopted_proposals(exchanges, number)
        found += _joined(said, replies, found[-1:], length)
    worthy = [passage for passage in found if passage.score >= WORTH_A_CARD]
    if not any(_stands_alone(passage, exchanges[passage.exchange]) for passage in worthy):
        return []
    ranked = sorted(worthy, key=lambda passage: -passage.score)[:_CANDIDATES]
    return gathered(_distinct(_still_holding(ranked, exchanges)), exchanges, length)


def _stands_alone(passage: Passage, exchange: Exchange) -> bool:
    """Whether a session with nothing else in it would deserve a card."""
    own = [s for s in passage.sentences if s.by_user == passage.by_user]
    if passage.question or passage.adopted or any(sentence.is_meant for sentence in own):
        return True
    if passage.by_user:
        is_stated = exchange.correction or passage.is_told or bool(passage.marks & REASONED)
        return is_stated or any(s.lasting > 0 or (s.values and not s.has(Mark.ASIDE)) for s in own)
    if passage.is_report and not passage.marks & (REASONED | Mark.OPEN):
        return False
    return bool(exchange.actions) or passage.exchange == 0 or any(s.seems_lasting for s in own)


def _joined(
    said: list[Passage], replies: list[Passage], before: list[Passage], length: int
) -> list[Passage]:
    """The user tends to give the reason and the assistant the names: a fact needs both."""
    passages = [passage for passage in said if passage.score >= _WORTH_COMPLETING]
    for reply in replies:
        # With nothing new from the user, a change is the fix for the cause found just before.
        causes = [p for p in before if not p.by_user and p.exchange == reply.exchange - 1]
        leads = [p for p in passages[-3:] or causes if _completes(reply, p, length)]
        if leads:
            lead = max(leads, key=lambda passage: len(passage.topic & reply.topic))
            lead.sentences += reply.sentences
            lead.score = max(lead.score, reply.score) + 0.5
        elif reply.score >= _WORTH_COMPLETING:
            passages.append(reply)
    return passages


def _completes(reply: Passage, lead: Passage, length: int) -> bool:
    if len(lead.text) + len(reply.text) >= length or reply.marks & (Mark.RELAYED | Mark.HEDGE):
        return False
    if lead.marks & (Mark.PREFERENCE | Mark.REPLY_STYLE | Mark.OPEN) or Mark.OPEN in reply.marks:
        return False
    if not reply.topic - lead.topic:
        return False
    first = reply.sentences[0]
    if first.has(Mark.REPORT) and not _names_more(reply, lead):
        return False
    if lead.by_user and Mark.RULE in lead.marks:
        # Inside the user's rule the assistant may say what it did, never add rules of its own.
        return Mark.REPORT in reply.marks and Mark.RULE not in reply.marks
    if lead.by_user:
        return first.has(Mark.REPORT | Mark.ANAPHOR) or bool(reply.topic & lead.topic)
    return first.has(Mark.REPORT) and first.turn != lead.sentences[-1].turn and first.values > 0


def _names_more(reply: Passage, lead: Passage) -> bool:
    known = lead.text.lower()
    if len(reply.text) < 20 and len(reply.sentences) == 1 and reply.topic - lead.topic:
        return True
    return any(value.lower() not in known for value in values_in(reply.text))


def _disproved(reply: Passage, exchanges: Sequence[Exchange]) -> bool:
    """Whether the next thing said is that this explanation or remedy was wrong."""
    turn = reply.sentences[0].turn
    following = exchanges[reply.exchange + 1 : reply.exchange + 2]
    later = [s for s in exchanges[reply.exchange].replies[-20:] if s.turn > turn]
    if not later and following:
        if any(s.has(Mark.UNSOLVED) and not s.has(Mark.OPEN) for s in following[0].said[:2]):
            return True
        later = [] if reply.sentences[0].has(Mark.REPORT) else following[0].replies
    next_words = [sentence for sentence in later[:3] if sentence.turn == later[0].turn]
    return any(s.has(Mark.RETRACTION) and not s.has(Mark.HEDGE) for s in next_words)


def _still_holding(passages: list[Passage], exchanges: Sequence[Exchange]) -> list[Passage]:
    holding = []
    for passage in passages:
        if (ending := _ended_by(passage, exchanges)) is None:
            holding.append(passage)
            continue
        names = sorted(name for name in values_in(passage.text) if name[:1].isalpha())
        for successor in passages:
            if ending in successor.sentences:
                successor.rejected += names
    return holding


def _ended_by(passage: Passage, exchanges: Sequence[Exchange]) -> Sentence | None:
    """The user's later words that closed it, or turned against what it says was chosen."""
    is_open = Mark.OPEN in passage.marks
    for distance, exchange in enumerate(exchanges[passage.exchange + 1 :]):
        for sentence in exchange.said:
            if sentence.has(Mark.QUESTION):
                continue
            if is_open and sentence.has(Mark.FINISHED) and len(sentence.topic & passage.topic) > 1:
                return sentence
            changes = sentence.has(Mark.REVERSAL | Mark.CHANGE)
            if changes and _overturns(sentence, exchange, passage, distance):
                return sentence
    return None


def _overturns(reversal: Sentence, exchange: Exchange, passage: Passage, distance: int) -> bool:
    marks, topic = passage.marks, passage.topic
    shared = len(reversal.topic & topic)
    if marks & (Mark.CHOICE | Mark.REVERSAL) or passage.adopted or passage.is_report:
        if distance <= 2 and (shared or Mark.REVERSAL | Mark.EARLIER in reversal.marks):
            return True
        return shared > 0 and len({word for s in exchange.said for word in s.topic} & topic) >= 2
    return passage.by_user and bool(marks & (Mark.RULE | Mark.REQUEST)) and shared >= 2


def _distinct(ranked: list[Passage]) -> list[Passage]:
    kept: list[Passage] = []
    for passage in ranked:
        topic = passage.topic
        # Two plain statements may differ in one word: staging's port, and production's.
        share = 1.0 if passage.is_told else 0.6
        if all(len(topic & other.topic) < share * len(topic) for other in kept):
            kept.append(passage)
    return kept
