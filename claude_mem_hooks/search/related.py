"""The cards that a new statement may bear on. The writer decides whether they do."""

import time
from itertools import islice

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.search import query, rank
from claude_mem_hooks.search.index import Index


def nearest(index: Index, text: str, count: int = 12) -> list[StoredCard]:
    """By keywords, among the cards that are active or pending. Summaries are left out."""
    hits = rank.Ranking(index, query.parse(text), index.current(time.time()) & ~index.summary_rows)
    return [hit.stored for hit in islice(hits, count)]
