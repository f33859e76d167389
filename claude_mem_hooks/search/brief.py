"""Cards that are chosen by time or by rule: at a session's start, and for "what did we do?"."""

import math
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice, takewhile, zip_longest

from claude_mem_hooks import dates
from claude_mem_hooks.cards import Card
from claude_mem_hooks.cards.catalog import StoredCard, speaks_for_user
from claude_mem_hooks.search.activities import comes_in_time
from claude_mem_hooks.search.query import Period, Query
from claude_mem_hooks.search.rank import Embed, Hit, Ranking
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.text import split_sentences, tokens

_MOST_PINNED, _MOST_PREFERENCES, _MOST_RULES, _MOST_TODOS = 10, 5, 3, 3
_ALL_WORK = re.compile(r"\b(?:any|every|all|new) (?:\w+ )?(?:change|code|file|function|task)", re.I)
_HANDOFF_DAYS = 14
_NO_BRANCH = ("", "HEAD", ".invalid")  # as recorded without Git, when detached, or with reftable
_MOST_SUMMARIES, _MOST_SUMMARIES_IN_FULL = 8, 3
_LEAST_NEARNESS, _SHARE_OF_BEST = 0.2, 0.6


def for_session(retriever: Retriever, *, with_handoff: bool = True) -> list[Hit]:
    kinds = (
        _last_summary(retriever, _HANDOFF_DAYS) if with_handoff else [],
        _best(retriever, lambda stored: stored.card.pinned, _MOST_PINNED),
        _best(retriever, is_profile, _MOST_PREFERENCES),
        _working_rules(retriever),
        _best(retriever, lambda stored: _is_own_todo(retriever, stored), _MOST_TODOS),
    )
    # In turns, so that no kind uses up the budget.
    cards = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*kinds))))
    return [Hit.by_rule(retriever.index, stored) for stored in cards]


def for_subagent(retriever: Retriever) -> list[Hit]:
    pinned = _best(retriever, lambda stored: stored.card.pinned, _MOST_PINNED)
    return [Hit.by_rule(retriever.index, s) for s in pinned if s.card.type == "constraint"]


def is_profile(stored: StoredCard) -> bool:
    """A lasting preference. A repo's cards never speak for the user, whatever their type."""
    return stored.store.is_personal and stored.card.type == "preference" and stored.bucket != "temp"


def _is_own_todo(retriever: Retriever, stored: StoredCard) -> bool:
    card = stored.card
    return card.type == "todo" and retriever.is_own(stored) and retriever.is_on(card.branch)


def _candidates(retriever: Retriever, wanted: Callable[[StoredCard], bool]) -> list[StoredCard]:
    cards = filter(wanted, retriever.index.catalog.for_the_brief())
    return [s for s in cards if s.ttl_end > retriever.now and retriever.in_scope(s)]


def _best(
    retriever: Retriever, wanted: Callable[[StoredCard], bool], count: int
) -> list[StoredCard]:
    weights = retriever.weights(_candidates(retriever, wanted))
    by_weight = sorted(weights, key=lambda stored: (-weights[stored], stored.id))
    return list(islice(filter(retriever.is_active, by_weight), count))


def _working_rules(retriever: Retriever) -> list[StoredCard]:
    """The user's own rules. Recent use must not count here, or no new rule would ever get in."""
    rules = _candidates(retriever, _is_general_rule)
    usages = dict(zip(rules, retriever.workspace.usage.of_each([s.id for s in rules]), strict=True))
    rules.sort(key=lambda s: (-usages[s].repeats, -s.card.importance, -s.date, s.id))
    own = (s for s in rules if speaks_for_user(s, usages[s]) and retriever.is_active(s))
    chosen = (s for s in own if usages[s].repeats or _is_about_working(s.card))
    return list(islice(chosen, _MOST_RULES))


def _is_general_rule(stored: StoredCard) -> bool:
    """Not one about certain files, or one that `when` brings up in time: those come later."""
    card = stored.card
    if card.type not in ("constraint", "preference") or card.pinned or is_profile(stored):
        return False
    return card.told and not card.files and not any(map(comes_in_time, card.when))


def _is_about_working(card: Card) -> bool:
    """True for "use uv run pytest". A rule on invoices waits for a prompt on invoices."""
    rule = " ".join([card.title, *split_sentences(card.body[:300])[:1]])
    is_for_all = bool(card.when or _ALL_WORK.search(rule))
    return is_for_all or not tokens.workflow_words().isdisjoint(tokens.words(rule))


def about_the_past(
    retriever: Retriever, query: Query, period: Period | None, embed: Embed | None
) -> tuple[list[Hit], list[Hit]]:
    """The summaries to inject and to name: on the subject, else of the period, else the last."""
    start, end = period or (-math.inf, math.inf)
    index, words = retriever.index, len(query.topic_words)
    found = _summaries_on(retriever, query, (start, end), embed) if query.has_topic else []
    # One word may be no subject at all, as in "what did we accomplish yesterday?".
    if not found and words < 2 and period:
        dated = (stored for stored in _own_summaries(retriever) if start <= stored.date < end)
        found = [Hit.by_rule(index, stored) for stored in islice(dated, _MOST_SUMMARIES)]
    if found:
        count = min(_MOST_SUMMARIES_IN_FULL if period else 1, retriever.settings.recall_count)
        return found[:count], found[count:]
    last = [Hit.by_rule(index, s) for s in _last_summary(retriever, math.inf) if words < 2]
    return ([], last) if words or period else (last, [])


def _summaries_on(
    retriever: Retriever, query: Query, period: Period, embed: Embed | None
) -> list[Hit]:
    index, (start, end) = retriever.index, period
    ranking = Ranking(index, query, index.is_summary & index.recallable(retriever.now), embed)
    dated = (h for h in ranking if start <= h.stored.date < end and retriever.is_active(h.stored))
    hits = list(islice(dated, _MOST_SUMMARIES))
    nearness = [max(h.evidence.keywords, (h.evidence.meaning or 0) / 2) for h in hits if h.evidence]
    least = max(_LEAST_NEARNESS, _SHARE_OF_BEST * max(nearness, default=0))
    return [hit for hit, near in zip(hits, nearness, strict=True) if near >= least]


def _last_summary(retriever: Retriever, days: float) -> list[StoredCard]:
    """Of this user's last session on this branch. Where a branch is unknown, any counts."""
    since = retriever.now - days * dates.DAY
    recent = takewhile(lambda stored: stored.date > since, _own_summaries(retriever))
    here = (s for s in recent if s.card.branch in _NO_BRANCH or retriever.is_on(s.card.branch))
    return list(islice(here, 1))


def _own_summaries(retriever: Retriever) -> Iterator[StoredCard]:
    newest = sorted(retriever.index.catalog.summaries(), key=lambda s: (-s.date, -s.modified))
    return (stored for stored in newest if retriever.is_active(stored) and retriever.is_own(stored))
