"""A session's card sums up facts that may have cards of their own. A prompt gets each fact once."""

from collections.abc import Container
from dataclasses import replace

from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.search.ranking import Hit


def retold(card: Card) -> list[str]:
    """The ids of the facts that an automatic summary stands and falls with."""
    return card.links if card.type == "session" and not card.is_protected else []


def pass_on_scores(hits: list[Hit], ruled_out: Container[str]) -> list[Hit]:
    """A summary only links to its facts, so the nearest of them takes over its score."""
    by_id = {hit.stored.id: hit for hit in hits}
    for hit in hits:
        if hit.stored.card.type != "session" or hit.stored.id in ruled_out:
            continue
        linked = (by_id[link] for link in hit.stored.card.links if link in by_id)
        if (nearest := max(linked, key=lambda fact: fact.odds, default=hit)).odds < hit.odds:
            by_id[nearest.stored.id] = replace(nearest, odds=hit.odds)
    return list(by_id.values())


def is_told_by(stored: StoredCard, others: list[StoredCard]) -> bool:
    """Whether it is a summary, and one of its facts is among the others."""
    card = stored.card
    return card.type == "session" and any(
        other.card.type != "session"
        and (other.id in card.links or (card.source and other.card.source == card.source))
        for other in others
    )
