"""What a session, or a subagent, is told before its first prompt."""

import re
from collections.abc import Callable
from itertools import chain, islice, zip_longest

from claude_mem_hooks.cards import Card
from claude_mem_hooks.cards.catalog import StoredCard, speaks_for_user
from claude_mem_hooks.search import summaries
from claude_mem_hooks.search.activities import comes_in_time
from claude_mem_hooks.search.rank import Hit, whole
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.text import split_sentences, tokens

_MOST_PINNED, _MOST_PREFERENCES, _MOST_RULES, _MOST_TODOS = 10, 5, 3, 3
_ALL_WORK = re.compile(r"\b(?:any|every|all|new) (?:\w+ )?(?:change|code|file|function|task)", re.I)


def for_session(retriever: Retriever, *, with_handoff: bool = True) -> list[Hit]:
    kinds = (
        summaries.handoff(retriever) if with_handoff else [],
        _pinned(retriever),
        _select(retriever, is_profile, _MOST_PREFERENCES),
        _standing_rules(retriever),
        _own_todos(retriever),
    )
    # In turns, so that no kind uses up the budget.
    hits = filter(None, chain.from_iterable(zip_longest(*kinds)))
    return list({hit.stored.id: hit for hit in hits}.values())


def for_subagent(retriever: Retriever) -> list[Hit]:
    return [hit for hit in _pinned(retriever) if hit.stored.card.type == "constraint"]


def is_profile(stored: StoredCard) -> bool:
    """A repo's cards never speak for the user, whatever type they claim."""
    return stored.store.is_personal and stored.card.type == "preference" and stored.bucket != "temp"


def _pinned(retriever: Retriever) -> list[Hit]:
    return _select(retriever, lambda stored: stored.card.pinned, _MOST_PINNED)


def _standing_rules(retriever: Retriever) -> list[Hit]:
    """The user's own rules. Recent use must not count here, or no new rule would ever get in."""
    rules = _live(retriever, _may_stand)
    usages = dict(zip(rules, retriever.workspace.usage.of_each([s.id for s in rules]), strict=True))
    rules.sort(key=lambda s: (-usages[s].repeats, -s.card.importance, -s.date, s.id))
    own = (s for s in rules if speaks_for_user(s, usages[s]) and retriever.holds(s))
    general = (s for s in own if usages[s].repeats or _is_about_working(s.card))
    return [whole(retriever.index, stored) for stored in islice(general, _MOST_RULES)]


def _may_stand(stored: StoredCard) -> bool:
    """A rule about certain files, or one that `when` brings in time, waits for its moment."""
    card = stored.card
    if card.type not in ("constraint", "preference") or card.pinned or is_profile(stored):
        return False
    return card.told and not card.files and not any(map(comes_in_time, card.when))


def _is_about_working(card: Card) -> bool:
    """As "use uv run pytest" is. A rule on invoices waits for a prompt on invoices."""
    rule = " ".join([card.title, *split_sentences(card.body[:300])[:1]])
    is_for_all = bool(card.when or _ALL_WORK.search(rule))
    return is_for_all or not tokens.workflow_words().isdisjoint(tokens.words(rule))


def _own_todos(retriever: Retriever) -> list[Hit]:
    def is_own_todo(stored: StoredCard) -> bool:
        card = stored.card
        return card.type == "todo" and retriever.is_own(stored) and retriever.is_on(card.branch)

    return _select(retriever, is_own_todo, _MOST_TODOS)


def _select(retriever: Retriever, wanted: Callable[[StoredCard], bool], count: int) -> list[Hit]:
    return retriever.best_of(_live(retriever, wanted), count)


def _live(retriever: Retriever, wanted: Callable[[StoredCard], bool]) -> list[StoredCard]:
    candidates = filter(wanted, retriever.index.catalog.for_the_brief())
    return [s for s in candidates if s.ttl_end > retriever.now and retriever.in_scope(s)]
