"""Cards on one topic: doubles and contradictions."""

from collections.abc import Iterator
from dataclasses import replace

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.writer import relate
from claude_mem_hooks.review import merging
from claude_mem_hooks.review.arbiter import Arbiter, Ruling
from claude_mem_hooks.review.pairs import (
    Pair,
    have_one_title,
    neighbours,
    rival_claims,
)
from claude_mem_hooks.review.proposal import Proposal, archiving
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text.similarity import SIMILAR, disagree, statement


def find(index: Index, arbiter: Arbiter | None) -> Iterator[Proposal]:
    rivals = dict.fromkeys(rival_claims(index))
    for older, newer in rivals:
        if relate(newer.card, older.card) == "equal":
            yield merging.of_equals(index, older, newer)
        else:
            yield _contradiction(older, newer, "both claim one subject")
    undecided: dict[Pair, float] = {}
    for near in neighbours(index):
        if near.pair in rivals:
            continue
        if proposal := _judge(index, *near.pair):
            yield proposal
        else:
            undecided[near.pair] = near.shared
    yield from _doubtful(index, undecided, arbiter)


def _doubtful(
    index: Index, pairs: dict[Pair, float], arbiter: Arbiter | None
) -> Iterator[Proposal]:
    rulings = arbiter.rule_on(sorted(pairs, key=lambda pair: -pairs[pair])) if arbiter else {}
    trouble = f" (no model: {arbiter.trouble})" if arbiter and arbiter.trouble else ""
    for pair, shared in pairs.items():
        if ruling := rulings.get(pair):
            yield from _as_ruled(index, *pair, ruling)
        elif shared >= SIMILAR:
            yield Proposal("similar", list(pair), f"they may say the same, or disagree{trouble}")
        elif have_one_title(*pair):
            yield merging.by_topic(index, *pair)


def _as_ruled(
    index: Index, older: StoredCard, newer: StoredCard, ruling: Ruling
) -> Iterator[Proposal]:
    if ruling.verdict == "contradiction":
        yield _contradiction(older, newer, "the model finds that they disagree")
    elif ruling.verdict == "same topic" and disagree(
        *map(statement, (older.card.body, newer.card.body))
    ):
        yield Proposal("similar", [older, newer], "they give one subject two values")
    elif ruling.verdict == "same topic":
        yield merging.by_topic(index, older, newer, ruling.text)


def _judge(index: Index, older: StoredCard, newer: StoredCard) -> Proposal | None:
    relation = relate(newer.card, older.card)
    if relation == "equal":
        return merging.of_equals(index, older, newer)
    if relation == "replaces":
        return _contradiction(older, newer, "they differ in one value or a negation")
    if relation == "conflicts" or relate(older.card, newer.card) in ("replaces", "conflicts"):
        return replace(_contradiction(older, newer, "they disagree"), remedy=list)
    return None


def _contradiction(older: StoredCard, newer: StoredCard, reason: str) -> Proposal:
    may_yield = not older.card.pinned and (newer.card.is_protected or not older.card.is_protected)
    # A card with no date may be either.
    is_older = 0 < older.card.created < newer.card.created
    remedy = archiving(older) if may_yield and is_older else list
    advice = "`cmh edit RIGHT --set supersedes=WRONG` settles it"
    return Proposal("contradiction", [older, newer], f"{reason}; {advice}", remedy)
