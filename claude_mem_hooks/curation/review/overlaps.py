"""Cards on one topic: doubles and contradictions."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation import editing
from claude_mem_hooks.curation.review import arbiter
from claude_mem_hooks.curation.review.proposal import Change, Proposal, set_fields
from claude_mem_hooks.curation.review.singles import active
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.recall.likeness import Statement, compare
from claude_mem_hooks.workspace import Workspace

Pair = tuple[Filed, Filed]  # the older, then the newer
_LONGEST_COMPARED = 1500
# Each card meets only a few others, found through its rarest words, so the time stays linear.
_RARE_WORDS, _MOST_MET_PER_WORD = 4, 6
_SIMILAR = 0.55


def find(workspace: Workspace, index: Index, *, use_model: bool) -> Iterator[Proposal]:
    cards = [filed for filed in active(index) if filed.card.type != "session"]
    reported: set[Pair] = set()
    for older, newer in _rival_claims(index):
        if (older, newer) not in reported and older.card.body != newer.card.body:
            reported.add((older, newer))
            yield _contradiction(
                older, newer, "they claim one subject, and neither names the other"
            )
    statements = {
        filed: Statement.of(filed.card.body[:_LONGEST_COMPARED] or filed.card.title)
        for filed in cards
    }
    similar = []
    for older, newer in _neighbours(statements):
        if (older, newer) in reported or not _share_a_place(older, newer):
            continue
        if proposal := _judge(older, newer, statements[older], statements[newer]):
            yield proposal
        elif _jaccard(statements[older], statements[newer]) >= _SIMILAR:
            similar.append((older, newer))
    rulings = arbiter.rule_on(workspace, similar) if use_model else {}
    for older, newer in similar:
        ruling = rulings.get((older, newer))
        if ruling is None:
            yield Proposal("similar", [older, newer], "they may say the same, or disagree")
        elif ruling.verdict == "contradiction":
            yield _contradiction(older, newer, "the model finds that they disagree")
        elif ruling.verdict == "same topic" and ruling.text:
            kept, dropped = sorted((newer, older), key=lambda filed: not filed.card.is_protected)
            yield _merger(kept, dropped, ruling.text)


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
    frequency = Counter(word for statement in statements.values() for word in statement.topic)
    holders: dict[str, list[Filed]] = defaultdict(list)
    for filed in sorted(statements, key=_age):
        shared = sorted((frequency[w], w) for w in statements[filed].topic if frequency[w] > 1)
        met: dict[Filed, None] = {}
        for _, word in shared[:_RARE_WORDS]:
            met |= dict.fromkeys(holders[word][-_MOST_MET_PER_WORD:])
            holders[word].append(filed)
        yield from ((older, filed) for older in met)


def _share_a_place(one: Filed, other: Filed) -> bool:
    return (one.card.scope, one.shelf.is_personal) == (other.card.scope, other.shelf.is_personal)


def _jaccard(one: Statement, other: Statement) -> float:
    return len(one.words & other.words) / len(one.words | other.words)


def _judge(older: Filed, newer: Filed, old: Statement, new: Statement) -> Proposal | None:
    if max(len(older.card.body), len(newer.card.body)) > _LONGEST_COMPARED:
        return _merger(older, newer) if older.card.text == newer.card.text else None
    if _jaccard(old, new) < _SIMILAR and compare(new, old) != "differs":
        return None
    if older.card.title and newer.card.title:
        titles = Statement.of(older.card.title), Statement.of(newer.card.title)
        if (
            titles[0].topic - new.words - titles[1].words
            and titles[1].topic - old.words - titles[0].words
        ):
            return None  # alike in text, but each title names a subject of its own
    ways = compare(new, old), compare(old, new)
    if "differs" in ways:
        return _contradiction(older, newer, "they differ in one value or a negation")
    if ways == ("same", "same"):
        kept, dropped = sorted((older, newer), key=lambda filed: not filed.card.is_protected)
        return _merger(kept, dropped)
    if "same" in ways:
        return _merger(older, newer) if ways[0] == "same" else _merger(newer, older)
    return None


def _contradiction(older: Filed, newer: Filed, reason: str) -> Proposal:
    may_yield = not older.card.pinned and (newer.card.is_protected or not older.card.is_protected)
    is_older = older.card.created < newer.card.created
    changes = set_fields(older, status="archived") if may_yield and is_older else []
    return Proposal("contradiction", [older, newer], reason, changes)


def _merger(kept: Filed, dropped: Filed, body: str = "") -> Proposal:
    """The card that stays takes over the other's labels, and what that one superseded."""
    fields: dict[str, object] = {}
    for name in "tags", "cues", "files", "entities", "supersedes":
        own = getattr(kept.card, name)
        if more := [item for item in getattr(dropped.card, name) if item not in own]:
            fields[name] = [*own, *more]
    for name in "importance", "pinned":
        if getattr(dropped.card, name) > getattr(kept.card, name):
            fields[name] = getattr(dropped.card, name)
    changes = set_fields(kept, **fields)
    # The one that goes must not be the only one that lasts, or the only one that the team has.
    loses = kept.expires < dropped.expires or (dropped.shelf.in_repo and not kept.shelf.in_repo)
    if changes and not loses:
        text = markdown.with_body(changes[0].text or "", body) if body else changes[0].text
        changes = [Change(kept, text)] * (text != editing.text_of(kept)) + [Change(dropped, None)]
    return Proposal("duplicate", [kept, dropped], "they say the same", [] if loses else changes)
