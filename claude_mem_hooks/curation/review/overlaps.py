"""Cards on one topic: doubles and contradictions."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation.review import merging
from claude_mem_hooks.curation.review.arbiter import Arbiter, Pair, Ruling
from claude_mem_hooks.curation.review.proposal import Proposal, set_fields
from claude_mem_hooks.curation.review.singles import active
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.recall.likeness import Statement, compare

_LONGEST_COMPARED = 1500
# Each card meets only a few others, found through its rarest words, so the time stays linear.
_RARE_WORDS, _MOST_MET_PER_WORD = 4, 6
# Shares of two cards' words: enough to tell the user, and enough to ask a model.
_SIMILAR, _RELATED = 0.5, 0.25


def find(index: Index, arbiter: Arbiter | None) -> Iterator[Proposal]:
    rivals = dict.fromkeys(_rival_claims(index))
    for older, newer in rivals:
        if older.card.body == newer.card.body:
            yield merging.of_equals(index, older, newer)
        else:
            yield _contradiction(older, newer, "both claim one subject")
    statements = {
        filed: Statement.of(filed.card.body[:_LONGEST_COMPARED] or filed.card.title)
        for filed in active(index)
        if filed.card.type != "session"
    }
    related: dict[Pair, float] = {}
    for pair in _neighbours(statements):
        old, new = statements[pair[0]], statements[pair[1]]
        if pair in rivals:
            continue
        if proposal := _judge(index, *pair, old, new):
            yield proposal
        elif (shared := _jaccard(old, new)) >= _RELATED or _have_one_title(*pair):
            related[pair] = shared
    rulings = arbiter.rule_on(sorted(related, key=lambda pair: -related[pair])) if arbiter else {}
    trouble = f" (no model: {arbiter.trouble})" if arbiter and arbiter.trouble else ""
    for pair, shared in related.items():
        if ruling := rulings.get(pair):
            yield from _as_ruled(index, *pair, ruling)
        elif shared >= _SIMILAR:
            yield Proposal("similar", list(pair), f"they may say the same, or disagree{trouble}")
        elif _have_one_title(*pair):
            yield merging.by_topic(index, *pair)


def _as_ruled(index: Index, older: Filed, newer: Filed, ruling: Ruling) -> Iterator[Proposal]:
    if ruling.verdict == "contradiction":
        yield _contradiction(older, newer, "the model finds that they disagree")
    elif ruling.verdict == "same topic":
        yield merging.by_topic(index, older, newer, ruling.text)


def _have_one_title(one: Filed, other: Filed) -> bool:
    """In one folder, since each service may well have its own `Deployment`."""
    titles = {(filed.card.title.casefold(), filed.id.rpartition("/")[0]) for filed in (one, other)}
    return bool(one.card.title) and len(titles) == 1


def _age(filed: Filed) -> tuple[float, str]:
    return filed.card.created, filed.id


def _rival_claims(index: Index) -> Iterator[Pair]:
    """As when two teammates each supersede one card, and Git merges both without a word."""
    claims: dict[tuple[object, ...], list[Filed]] = defaultdict(list)
    catalog, now = index.catalog, time.time()
    named = {
        old for filed in catalog if not filed.shelf.is_pending for old in filed.card.supersedes
    }
    for filed in sorted(catalog, key=_age):
        card, standing = filed.card, catalog.standing(filed, now)
        if standing == "active" or (standing == "superseded" and filed.id not in named):
            subjects = [(old,) for old in card.supersedes] + [(card.key, card.scope)] * bool(
                card.key
            )
            for subject in subjects if card.type != "session" else []:
                claims[filed.shelf.is_personal, *subject].append(filed)
    for *earlier, newest in claims.values():
        yield from ((older, newest) for older in earlier)


def _neighbours(statements: dict[Filed, Statement]) -> Iterator[Pair]:
    """Only within a scope and a bucket."""
    frequency = Counter(word for statement in statements.values() for word in statement.topic)
    holders: dict[tuple[object, ...], list[Filed]] = defaultdict(list)
    for filed in sorted(statements, key=_age):
        card = filed.card
        shared = sorted((frequency[w], w) for w in statements[filed].topic if frequency[w] > 1)
        clues = [card.title.casefold(), card.body, *(word for _, word in shared[:_RARE_WORDS])]
        met: dict[Filed, None] = {}
        for clue in dict.fromkeys(filter(None, clues)):
            earlier = holders[card.scope, filed.shelf.is_personal, filed.bucket, clue]
            met |= dict.fromkeys(earlier[-_MOST_MET_PER_WORD:])
            earlier.append(filed)
        yield from ((older, filed) for older in met)


def _jaccard(one: Statement, other: Statement) -> float:
    shared = len(one.words & other.words)
    return shared / (len(one.words) + len(other.words) - shared) if shared else 0


def _judge(
    index: Index, older: Filed, newer: Filed, old: Statement, new: Statement
) -> Proposal | None:
    if older.card.text == newer.card.text:
        return merging.of_equals(index, older, newer)
    too_long = max(len(older.card.body), len(newer.card.body)) > _LONGEST_COMPARED
    if too_long or (shared := _jaccard(old, new)) < _RELATED:
        return None
    ways = compare(new, old), compare(old, new)
    alike = "same" in ways and shared >= _SIMILAR
    if not (alike or "differs" in ways) or _titles_part_them(older, newer, old, new):
        return None
    if "differs" in ways:
        return _contradiction(older, newer, "they differ in one value or a negation")
    if ways == ("same", "same"):
        return merging.of_equals(index, older, newer)
    kept, dropped = (older, newer) if ways[0] == "same" else (newer, older)
    return merging.into(index, kept, dropped)


def _titles_part_them(older: Filed, newer: Filed, old: Statement, new: Statement) -> bool:
    """Whether each title names a subject that the other card lacks."""
    one, other = Statement.of(older.card.title), Statement.of(newer.card.title)
    return bool(one.topic - new.words - other.words and other.topic - old.words - one.words)


def _contradiction(older: Filed, newer: Filed, reason: str) -> Proposal:
    may_yield = not older.card.pinned and (newer.card.is_protected or not older.card.is_protected)
    # A card with no date may be either.
    is_older = 0 < older.card.created < newer.card.created
    changes = set_fields(older, status="archived") if may_yield and is_older else []
    advice = "`cmh edit RIGHT --set supersedes=WRONG` settles it"
    return Proposal("contradiction", [older, newer], f"{reason}; {advice}", changes)
