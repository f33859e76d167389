"""Making one card of two, with nothing lost."""

import re

from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.card import LABELS
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation import editing
from claude_mem_hooks.curation.review.proposal import Change, Proposal, set_fields
from claude_mem_hooks.recall import tokens
from claude_mem_hooks.recall.index import Index

_LASTING_TYPES = ("decision", "constraint")


def of_equals(index: Index, older: Filed, newer: Filed) -> Proposal:
    return into(index, *_stronger_first(older, newer))


def into(index: Index, kept: Filed, dropped: Filed) -> Proposal:
    """`kept` says all that `dropped` does."""
    changes = _changes(index, kept, dropped, "")
    return Proposal("duplicate", [kept, dropped], "they say the same", changes)


def by_topic(index: Index, older: Filed, newer: Filed, wording: str = "") -> Proposal:
    """A model's `wording` is used if it keeps every name and number; else both texts stay."""
    kept, dropped = _stronger_first(older, newer)
    same_title = dropped.card.title.casefold() == kept.card.title.casefold()
    both = f"{kept.card.body}\n\n{dropped.card.body if same_title else dropped.card.text}".strip()
    values = {*re.findall(r"\d+", both), *tokens.identifiers(both)}
    said = f"{kept.card.title} {wording}".casefold()
    faithful = wording and all(value.casefold() in said for value in values)
    changes = _changes(index, kept, dropped, wording if faithful else both)
    return Proposal("similar", [kept, dropped], "one card could cover this topic", changes)


def _stronger_first(older: Filed, newer: Filed) -> list[Filed]:
    return sorted((older, newer), key=_claims, reverse=True)


def _claims(filed: Filed) -> tuple[bool, bool, float]:
    """Why a card should be the one to stay: it is the team's, hand-written, or lasts longer."""
    return filed.shelf.in_repo, filed.card.is_protected, filed.expires


def _changes(index: Index, kept: Filed, dropped: Filed, body: str) -> list[Change]:
    if any(own < other for own, other in zip(_claims(kept), _claims(dropped), strict=True)):
        return []
    if not (changes := set_fields(kept, **_inherited(index, kept, dropped))):
        return []
    text = markdown.with_body(changes[0].text or "", body) if body else changes[0].text
    return [Change(kept, text)] * (text != editing.text_of(kept)) + [Change(dropped, None)]


def _inherited(index: Index, kept: Filed, dropped: Filed) -> dict[str, object]:
    """The card that stays takes over the other's labels, and what that one superseded."""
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
    if dropped.card.type in _LASTING_TYPES and kept.card.type == "fact":
        fields["type"] = dropped.card.type
    return fields
