"""The `local` distiller: it picks sentences out of a session and writes none of its own."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.commands import Remedy, remedies
from claude_mem_hooks.distill.local.facts import edited_in, fact_from, fact_from_remedy
from claude_mem_hooks.distill.local.learned import Encode, aside_judge
from claude_mem_hooks.distill.local.selection import best_passages
from claude_mem_hooks.distill.local.telling import exchanges_of
from claude_mem_hooks.distill.local.titles import headline
from claude_mem_hooks.distill.local.topics import cues_by_exchange
from claude_mem_hooks.distill.notes import Fact, Notes, Summary
from claude_mem_hooks.recall.tokens import keywords
from claude_mem_hooks.transcripts.turn import Turn

MOST_FACTS = 8
_MOST_REMEDIES = 2


def extract(turns: Sequence[Turn], max_length: int = 300, encode: Encode | None = None) -> Notes:
    """A session's facts, best first, and its summary; neither if nothing in it will last."""
    exchanges = exchanges_of(turns, aside_judge(encode) if encode else None)
    cues = cues_by_exchange(exchanges)
    facts = []
    passages = best_passages(turns, exchanges, max_length)
    # A user who lists facts expects every one to be kept.
    most = MOST_FACTS + sum(passage.is_told for passage in passages)
    for passage in passages[:most]:
        edited = edited_in([exchanges[passage.exchange]], turns)
        facts.append(fact_from(passage, cues[passage.exchange], edited, max_length))
    cues_at = {i: each for e, each in zip(exchanges, cues, strict=True) for i in e.actions}
    mended = [
        fact_from_remedy(remedy, turns, cues_at[remedy.turn][-1:], max_length)
        for remedy in _untold_remedies(turns, facts)
    ]
    facts = facts[: most - len(mended)] + mended
    if not facts:
        return Notes([], [])
    return Notes([_summary(facts, next(filter(None, cues), []))], facts)


def _untold_remedies(turns: Sequence[Turn], facts: list[Fact]) -> list[Remedy]:
    told = " ".join(fact.text for fact in facts)
    untold = [r for r in remedies(turns) if not all(word in told for word in r.amendment)]
    return untold[-_MOST_REMEDIES:]


def _summary(facts: list[Fact], opening: list[str]) -> Summary:
    subject = " ".join([*opening, *(fact.text for fact in facts)])
    return Summary(
        turn=facts[0].turn,
        topic=headline(opening[0]) if opening else facts[0].title,
        tags=keywords(subject, 5),
        cues=opening,
    )
