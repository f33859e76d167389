"""Making one card of two, with nothing lost."""

import re
from functools import partial

from claude_mem_hooks.cards import LABELS, Card, front_matter
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.review.proposal import Change, Proposal, deleting, setting
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text import tokens

_LASTING_TYPES = ("decision", "constraint")


def of_equals(index: Index, older: StoredCard, newer: StoredCard) -> Proposal:
    kept, dropped = _stronger_first(older, newer)
    remedy = partial(_changes, index, kept, dropped, "")
    return Proposal("duplicate", [kept, dropped], "they say the same", remedy)


def by_topic(index: Index, older: StoredCard, newer: StoredCard, wording: str = "") -> Proposal:
    kept, dropped = _stronger_first(older, newer)
    remedy = partial(_changes, index, kept, dropped, _joined(kept.card, dropped.card, wording))
    return Proposal("similar", [kept, dropped], "one card could cover this topic", remedy)


def _joined(kept: Card, dropped: Card, wording: str) -> str:
    """A model's `wording` must keep every name, number and operator; else both texts stay."""
    same_title = dropped.title.casefold() == kept.title.casefold()
    both = f"{kept.body}\n\n{dropped.body if same_title else dropped.text}".strip()
    return wording if wording and _values(both) <= _values(f"{kept.title} {wording}") else both


def _values(text: str) -> set[str]:
    return {
        value.casefold()
        for value in (*re.findall(r"[-+]?\d+|[<>!]=?|[+#]+", text), *tokens.identifiers(text))
    }


def _stronger_first(older: StoredCard, newer: StoredCard) -> list[StoredCard]:
    return sorted((older, newer), key=_claims, reverse=True)


def _claims(stored: StoredCard) -> tuple[bool, bool, float]:
    """Why a card should be the one to stay: it is the team's, hand-written, or lasts longer."""
    return stored.store.in_repo, stored.card.is_protected, stored.ttl_end


def _changes(index: Index, kept: StoredCard, dropped: StoredCard, body: str) -> list[Change]:
    if any(own < other for own, other in zip(_claims(kept), _claims(dropped), strict=True)):
        return []
    if not (labelled := setting(kept, **_inherited(index, kept, dropped))()):
        return []
    before, after = labelled[0].before, labelled[0].after or ""
    after = front_matter.with_body(after, body) if body else after
    rewritten = [Change(kept, before, after)] if after != before else []
    deletion = deleting(dropped)()
    return rewritten + deletion if deletion else []


def _inherited(index: Index, kept: StoredCard, dropped: StoredCard) -> dict[str, object]:
    """The card that stays takes over the other's labels, its key and what it superseded."""
    fields: dict[str, object] = {}
    lists = {name: getattr(dropped.card, name) for name in LABELS}
    lists["supersedes"] = [f.id for f in index.catalog.predecessors(dropped) if f is not kept]
    for name, items in lists.items():
        own = getattr(kept.card, name)
        if more := [item for item in items if item not in own]:
            fields[name] = [*own, *more]
    for name in "importance", "pinned":
        if getattr(dropped.card, name) > getattr(kept.card, name):
            fields[name] = getattr(dropped.card, name)
    if dropped.card.key and not kept.card.key:
        fields["key"] = dropped.card.key
    if dropped.card.type in _LASTING_TYPES and kept.card.type == "fact":
        fields["type"] = dropped.card.type
    return fields
