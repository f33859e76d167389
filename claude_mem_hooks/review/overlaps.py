"""Cards on one topic: doubles and contradictions."""

from collections.abc import Iterator

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.review import merging
from claude_mem_hooks.review.arbiter import Arbiter, Ruling
from claude_mem_hooks.review.pairs import (
    LONGEST_COMPARED,
    RELATED,
    Neighbours,
    Pair,
    have_one_title,
    neighbours,
    rival_claims,
)
from claude_mem_hooks.review.proposal import Proposal, archiving
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text.similarity import Statement, compare

_SIMILAR = 0.5  # the share of two cards' words that is enough to tell the user


def find(index: Index, arbiter: Arbiter | None) -> Iterator[Proposal]:
    rivals = dict.fromkeys(rival_claims(index))
    for older, newer in rivals:
        if older.card.body == newer.card.body:
            yield merging.of_equals(index, older, newer)
        else:
            yield _contradiction(older, newer, "both claim one subject")
    undecided: dict[Pair, float] = {}
    for near in neighbours(index):
        if near.pair in rivals:
            continue
        if proposal := _judge(index, near):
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
        elif shared >= _SIMILAR:
            yield Proposal("similar", list(pair), f"they may say the same, or disagree{trouble}")
        elif have_one_title(*pair):
            yield merging.by_topic(index, *pair)


def _as_ruled(
    index: Index, older: StoredCard, newer: StoredCard, ruling: Ruling
) -> Iterator[Proposal]:
    if ruling.verdict == "contradiction":
        yield _contradiction(older, newer, "the model finds that they disagree")
    elif ruling.verdict == "same topic":
        yield merging.by_topic(index, older, newer, ruling.text)


def _judge(index: Index, near: Neighbours) -> Proposal | None:
    (older, newer), old, new = near.pair, near.old, near.new
    if older.card.text == newer.card.text:
        return merging.of_equals(index, older, newer)
    if max(len(older.card.body), len(newer.card.body)) > LONGEST_COMPARED or near.shared < RELATED:
        return None
    ways = compare(new, old), compare(old, new)
    alike = "same" in ways and near.shared >= _SIMILAR
    if not (alike or "differs" in ways) or _titles_part_them(older, newer, old, new):
        return None
    if "differs" in ways:
        return _contradiction(older, newer, "they differ in one value or a negation")
    if ways == ("same", "same"):
        return merging.of_equals(index, older, newer)
    kept, dropped = (older, newer) if ways[0] == "same" else (newer, older)
    return merging.into(index, kept, dropped)


def _titles_part_them(older: StoredCard, newer: StoredCard, old: Statement, new: Statement) -> bool:
    """Whether each title names a subject that the other card lacks."""
    one, other = Statement.of(older.card.title), Statement.of(newer.card.title)
    return bool(one.topic - new.words - other.words and other.topic - old.words - one.words)


def _contradiction(older: StoredCard, newer: StoredCard, reason: str) -> Proposal:
    may_yield = not older.card.pinned and (newer.card.is_protected or not older.card.is_protected)
    # A card with no date may be either.
    is_older = 0 < older.card.created < newer.card.created
    remedy = archiving(older) if may_yield and is_older else list
    advice = "`cmh edit RIGHT --set supersedes=WRONG` settles it"
    return Proposal("contradiction", [older, newer], f"{reason}; {advice}", remedy)
