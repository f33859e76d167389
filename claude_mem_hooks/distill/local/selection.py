"""Which passages still hold at the end of a session, and which of those are kept."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.markers import Mark
from claude_mem_hooks.distill.local.passages import (
    WORTH_A_CARD,
    Passage,
    assistant_passages,
    marks_in,
    user_passages,
)
from claude_mem_hooks.distill.local.sentences import Exchange
from claude_mem_hooks.transcripts.turn import Turn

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
        found += _joined(said, replies, length)
    worthy = [passage for passage in found if passage.score >= WORTH_A_CARD]
    ranked = sorted(worthy, key=lambda passage: -passage.score)[:_CANDIDATES]
    return _distinct([passage for passage in ranked if not _reversed(passage, exchanges)])


def _joined(said: list[Passage], replies: list[Passage], length: int) -> list[Passage]:
    """The user tends to give the reason and the assistant the names: a fact needs both."""
    passages = [passage for passage in said if passage.score >= WORTH_A_CARD - 0.5]
    for reply in replies:
        leads = [passage for passage in passages[-3:] if _completes(reply, passage, length)]
        if leads:
            lead = max(leads, key=lambda passage: len(passage.topic & reply.topic))
            lead.sentences += reply.sentences
            lead.score = max(lead.score, reply.score) + 0.5
        elif reply.score >= WORTH_A_CARD - 0.5:
            passages.append(reply)
    return passages


def _completes(reply: Passage, lead: Passage, length: int) -> bool:
    if len(lead.text) + len(reply.text) >= length or Mark.RELAYED in reply.marks:
        return False
    if lead.marks & (Mark.PREFERENCE | Mark.REPLY_STYLE | Mark.OPEN) or Mark.OPEN in reply.marks:
        return False
    if not reply.topic - lead.topic:
        return False
    first = reply.sentences[0]
    if lead.by_user and Mark.RULE in lead.marks:
        # Inside the user's rule the assistant may say what it did, never add rules of its own.
        return Mark.REPORT in reply.marks and Mark.RULE not in reply.marks
    if lead.by_user:
        return first.has(Mark.REPORT | Mark.ANAPHOR) or bool(reply.topic & lead.topic)
    return first.has(Mark.REPORT) and first.turn != lead.sentences[-1].turn and first.values > 0


def _disproved(reply: Passage, exchanges: Sequence[Exchange]) -> bool:
    """Whether the next thing said is that this explanation or remedy was wrong."""
    turn = reply.sentences[0].turn
    following = exchanges[reply.exchange + 1 : reply.exchange + 2]
    later = [s for s in exchanges[reply.exchange].replies[-20:] if s.turn > turn]
    if not later and following:
        if any(s.has(Mark.UNSOLVED) and not s.has(Mark.OPEN) for s in following[0].said[:2]):
            return True
        later = following[0].replies
    return any(s.has(Mark.RETRACTION) for s in later[:3] if s.turn == later[0].turn)


def _reversed(passage: Passage, exchanges: Sequence[Exchange]) -> bool:
    """Whether the user later turned against what it says was chosen or done."""
    settled = Mark.CHOICE | Mark.REVERSAL | Mark.REPORT | Mark.RULE | Mark.REQUEST
    topic = passage.topic
    for number in range(passage.exchange + 1, len(exchanges)):
        said = exchanges[number].said
        for sentence in said:
            shared = len(sentence.topic & topic)
            if Mark.OPEN in passage.marks and sentence.has(Mark.FINISHED) and shared >= 2:
                return True
            if not sentence.has(Mark.REVERSAL) or sentence.has(Mark.QUESTION):
                continue
            at_once = number == passage.exchange + 1
            needed = min(1, len(sentence.topic)) if at_once else 2
            if shared >= needed and marks_in(passage.sentences[:1]) & settled:
                return True
    return False


def _distinct(ranked: list[Passage]) -> list[Passage]:
    kept: list[Passage] = []
    for passage in ranked:
        topic = passage.topic
        if all(len(topic & other.topic) < 0.6 * len(topic) for other in kept):
            kept.append(passage)
    return kept
