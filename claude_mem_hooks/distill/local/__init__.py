"""The `local` distiller. It picks passages out of a session, and is silent unless it is sure."""

from collections.abc import Sequence

from claude_mem_hooks.distill import Fact
from claude_mem_hooks.distill.local import findings, statements
from claude_mem_hooks.distill.local.prose import title_of
from claude_mem_hooks.distill.local.statements import asks_to_remember, orders_in
from claude_mem_hooks.transcripts import Turn

__all__ = ["asks_to_remember", "extract", "orders_in", "title_of"]


def extract(turns: Sequence[Turn]) -> list[Fact]:
    """One session's facts, in the order in which they came up."""
    facts = [*statements.facts_in(turns), *findings.facts_in(turns)]
    return sorted(facts, key=lambda fact: fact.turn)
