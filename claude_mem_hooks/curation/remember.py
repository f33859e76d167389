"""Adding a card on the user's word."""

import os
import re
import time

from msgspec.structs import replace

from claude_mem_hooks import files, views
from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.card import LABELS, TYPES, Card
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.store import MAX_CARD_BYTES, Store, file_name
from claude_mem_hooks.curation.browse import Browser, check_choice
from claude_mem_hooks.curation.folder import check_memory_folder
from claude_mem_hooks.distill import kin, local
from claude_mem_hooks.distill.notes import Relation
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import MARKER, redact_together
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.settings import Settings
from claude_mem_hooks.text import tokens
from claude_mem_hooks.transcripts.turn import Turn
from claude_mem_hooks.workspace import Workspace

_BUCKET_NAME = re.compile(r"\w[\w .-]{0,60}")
_LONGEST_TO_MERGE = 600


def add(
    workspace: Workspace, index: Index, text: str, fields: Card, *, personal: bool, bucket: str
) -> views.Remembered:
    """`fields` are those that the user set. Hold the project's lock and the index's."""
    browser = Browser(workspace, index.catalog)
    check_choice("type", fields.type, TYPES)
    named = [browser.find(name) for name in fields.supersedes]
    store, folder = destination(workspace, fields, personal=personal, bucket=bucket)
    if not store.is_personal and any(old.store.is_personal for old in named):
        raise CmhError("a project's card cannot supersede a personal one; add --personal")
    card = compose(workspace, text, replace(fields, supersedes=tuple(old.id for old in named)))
    hidden = was_redacted(text, card)
    repeated, replaced = related(index, card, store, folder)
    if repeated and _covers(repeated, fields):
        workspace.usage.repeated(repeated.id)
        return views.Remembered(browser.describe(repeated), known=True, redacted=hidden)
    # An old card that says more must not give way to one that only adds a field.
    if repeated and repeated.card.body == card.body:
        card = _succeeding(_with_labels_of(card, repeated.card), repeated)
    elif replaced:
        card = _succeeding(card, replaced)
    card_id = write(workspace, card, store, folder)
    index.refresh()
    written = browser.describe(browser.find(card_id))
    return views.Remembered(written, supersedes=list(card.supersedes), redacted=hidden)


def compose(workspace: Workspace, text: str, fields: Card) -> Card:
    """The card for this text, redacted throughout."""
    data = text.encode(errors="replace")
    if len(data) > MAX_CARD_BYTES:
        raise CmhError("a card cannot be larger than 1 MB")
    if not text.strip():
        raise CmhError("there is nothing to remember: the text is empty")
    whole = markdown.render(replace(fields, body=data.decode(), created=time.time() // 1))
    card, problems = markdown.parse(re.sub(r"\r\n?", "\n", whole))
    if card is None or problems:
        raise CmhError(problems[0].text)
    card = _redacted(workspace, card)
    return replace(card, tags=_tags(workspace.settings, card))


def _tags(settings: Settings, card: Card) -> tuple[str, ...]:
    """Each under its main name."""
    automatic = tokens.keywords(MARKER.sub(" ", card.text), 3) if settings.auto_tag else []
    return tuple(dict.fromkeys(settings.names_of(tag)[0] for tag in card.tags or automatic))


def was_redacted(text: str, card: Card) -> bool:
    return len(MARKER.findall(card.text)) > len(MARKER.findall(text))


def _redacted(workspace: Workspace, card: Card) -> Card:
    lists = {name: getattr(card, name) for name in LABELS}
    texts = [card.title, card.body, card.key, *(item for items in lists.values() for item in items)]
    title, body, key, *items = redact_together(texts, workspace.settings.redact_patterns)
    rest = iter(items)
    cleaned = {name: tuple(next(rest) for _ in values) for name, values in lists.items()}
    return replace(card, title=title, body=body, key=key, **cleaned)


def destination(
    workspace: Workspace, card: Card, *, personal: bool, bucket: str
) -> tuple[Store, str]:
    """The store for a new card, and the folder on it."""
    if bucket and not _BUCKET_NAME.fullmatch(bucket):
        raise CmhError(f"`{bucket}` cannot be a bucket's name: use letters, digits and dashes")
    if personal:
        default = "profile" if card.type == "preference" else f"{card.type}s"
        return workspace.stores["personal"], workspace.settings.names_of(bucket or default)[0]
    store = workspace.stores[workspace.new_cards_go_to]
    if store.in_repo:
        check_memory_folder(store.root)
    return store, f"{card.type}s"


def related(
    index: Index, card: Card, store: Store, folder: str = ""
) -> tuple[StoredCard | None, StoredCard | None]:
    """The card that this one repeats, and the card that it replaces."""
    catalog = index.catalog

    def is_peer(stored: StoredCard) -> bool:
        # A key names one subject in all buckets; a likeness of words holds in one only.
        near = card.key or not folder or stored.bucket.casefold() in ("", folder.casefold())
        same_place = (stored.store.is_personal, stored.card.scope) == (
            store.is_personal,
            card.scope,
        )
        return bool(near) and same_place and catalog.status(stored, time.time()) == "active"

    rivals = catalog.on_subject(card.key, card.scope) if card.key else catalog
    twins = (f for f in rivals if f.card.body == card.body and card.title in ("", f.card.title))
    if twin := next(filter(is_peer, twins), None):
        return twin, None
    if card.key:
        return None, next(filter(is_peer, rivals), None)
    if card.supersedes or len(card.text) > _LONGEST_TO_MERGE:
        return None, None
    said = local.extract([Turn("", "user", card.text)]).facts
    claimed: Relation = "replaces" if any(fact.relation == "replaces" for fact in said) else "new"
    relation, old = kin.relate(index, card, claimed, personal=store.is_personal)
    old = old if old and is_peer(old) else None
    return (old, None) if relation == "repeats" else (None, old)


def _succeeding(card: Card, old: StoredCard) -> Card:
    return replace(
        card,
        key=card.key or old.card.key,
        pinned=card.pinned or old.card.pinned,
        supersedes=tuple(dict.fromkeys([*card.supersedes, old.id])),
    )


def _with_labels_of(card: Card, old: Card) -> Card:
    lists = {
        name: tuple(dict.fromkeys(getattr(old, name) + getattr(card, name))) for name in LABELS
    }
    kind = old.type if card.type == "fact" else card.type
    return replace(card, title=old.title, type=kind, **lists)


def _covers(old: StoredCard, fields: Card) -> bool:
    """Whether the old card lasts, and has all that the user set."""
    plain = Card()
    lists = (*LABELS, "supersedes")
    return (
        not old.ttl
        and all(set(getattr(fields, name)) <= set(getattr(old.card, name)) for name in lists)
        and all(
            getattr(fields, name) in (getattr(plain, name), getattr(old.card, name))
            for name in ("type", "importance", "pinned", "ttl")
        )
    )


def write(workspace: Workspace, card: Card, store: Store, folder: str) -> str:
    """Returns the new card's id."""
    name, text = file_name(card, folder, os.urandom(8).hex()), markdown.render(card)
    store.write(name, text)
    workspace.usage.wrote(store.id_of(name), files.digest(text))
    return store.id_of(name)
