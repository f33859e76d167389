"""Step 3: passages and remedies as notes."""

from collections.abc import Sequence

from claude_mem_hooks.distill.local.choosing.passages import Passage
from claude_mem_hooks.distill.local.language.markers import Mark
from claude_mem_hooks.distill.local.reading.exchanges import Exchange
from claude_mem_hooks.distill.local.remedies import Remedy
from claude_mem_hooks.distill.local.writing.cues import ways_to_ask
from claude_mem_hooks.distill.local.writing.facts import fact_from, fact_from_remedy
from claude_mem_hooks.distill.notes import Fact, Notes, Summary

MOST_FACTS = 8
_MOST_REMEDIES = 2


def notes_from(
    exchanges: Sequence[Exchange], passages: list[Passage], remedies: list[Remedy], length: int
) -> Notes:
    asked = ways_to_ask(exchanges)
    asked_at = {turn: asked[exchange] for exchange in exchanges for turn in exchange.actions}
    # A user who lists facts expects every one to be kept.
    most = MOST_FACTS + sum(passage.has(Mark.TOLD) for passage in passages)
    told = [fact_from(passage, asked[passage.exchange], length) for passage in passages[:most]]
    mended = [fact_from_remedy(r, asked_at[r.turn][-1:], length) for r in _untold(remedies, told)]
    facts = told[: most - len(mended)] + mended
    return Notes([_summary(facts)] if facts else [], facts)


def _untold(remedies: list[Remedy], facts: list[Fact]) -> list[Remedy]:
    told = " ".join(fact.text for fact in facts)
    untold = [r for r in remedies if not all(word in told for word in r.amendment)]
    return untold[-_MOST_REMEDIES:]


def _summary(facts: list[Fact]) -> Summary:
    return Summary(turn=facts[0].turn, title=facts[0].title)
