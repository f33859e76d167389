"""The cards that a new statement may bear on. The writer decides whether they do."""

import time
from itertools import islice

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.search import query, ranking
from claude_mem_hooks.search.index import Index


def nearest(index: Index, text: str, count: int = 12) -> list[StoredCard]:
    """By keywords, among the cards that are active or pending. Summaries are left out."""
    hits = ranking.rank(index, query.parse(text), None, index.current(time.time()))
    return list(islice((hit.stored for hit in hits if hit.stored.card.type != "session"), count))
