"""Changing a card's file on the user's command. Only the named field changes."""

import codecs
from collections.abc import Mapping, Sequence

from claude_mem_hooks import files, git
from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.cards.lifecycle import PENDING_BELOW
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.curation.folder import check_memory_folder
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.workspace import Workspace


def is_own(workspace: Workspace, stored: StoredCard) -> bool:
    """A project's cards are shared by all of an application's users, so none may change them."""
    return stored.store.is_personal or not workspace.home.is_app_user


def own(workspace: Workspace, stored: StoredCard) -> StoredCard:
    if not is_own(workspace, stored):
        raise CmhError(f"{stored.id} is the project's, not this user's; `mute` hides it from them")
    return stored


def current_bytes(stored: StoredCard, digest: str = "") -> bytes:
    """The file as the user last saw it, or an error if it has changed since."""
    data = stored.store.read(stored.name)
    if files.digest(data) != (digest or stored.digest):
        raise CmhError(f"{stored.id} has changed on disk meanwhile, so nothing was written")
    return data


def text_of(stored: StoredCard) -> str:
    return files.decode_exactly(current_bytes(stored))[0]


def with_fields(text: str, fields: Mapping[str, object]) -> str:
    for name, value in fields.items():
        text = markdown.with_field(text, name, value)
    return text


def redacted(workspace: Workspace, text: str) -> str:
    """A whole file. Inside a YAML list the brackets of a marker would be read as another list."""
    from claude_mem_hooks.redaction import MARKER  # every command imports this module

    clean = workspace.redact(text)
    if len(markdown.problems_of(clean)) <= len(markdown.problems_of(text)):
        return clean
    front = markdown.front_matter_of(clean)
    return MARKER.sub(r"<\1>", front) + clean[len(front) :]


def checked(text: str) -> str:
    if problems := markdown.problems_of(text):
        raise CmhError(f"line {problems[0].line}: {problems[0].text}")
    return text


def save(stored: StoredCard, text: str, digest: str = "") -> None:
    """In the encoding that the file has, unless that cannot hold the text."""
    old = current_bytes(stored, digest)
    stored.store.write(stored.name, _encoded_like(old, text))


def _encoded_like(old: bytes, text: str) -> bytes:
    if old.startswith(codecs.BOM_UTF16_BE):
        return codecs.BOM_UTF16_BE + text.encode("utf_16_be")
    try:
        return text.encode(files.decode_exactly(old)[1])
    except UnicodeEncodeError:
        return text.encode()


def approve(workspace: Workspace, catalog: Catalog, stored: StoredCard) -> None:
    """Put a pending card into recall. A hand-written card that it contradicts is archived."""
    if not stored.store.is_pending:
        raise CmhError(f"{stored.id} is not pending")
    stores = workspace.stores
    store = stores["personal" if stored.store.is_personal else workspace.new_cards_go_to]
    text = text_of(stored)
    if stored.card.confidence < PENDING_BELOW:
        text = with_fields(text, {"confidence": 1})
    challenged = filter(None, map(catalog.get, stored.card.supersedes))
    archived = {
        old: with_fields(text_of(old), {"status": "archived"})
        for old in challenged
        if old.card.is_protected and is_own(workspace, old)
    }
    _move(stored, store, text)
    for old, changed in archived.items():
        save(old, changed)


def share(workspace: Workspace, cards: Sequence[StoredCard]) -> None:
    """A worktree may also take uncommitted cards from the main checkout, for its pull request."""
    for stored in cards:
        loose = stored.store.kind == "main" and not git.may_track(stored.path.parent, stored.path)
        if stored.store.kind != "private" and not loose:
            raise CmhError(f"{stored.id} is not one of this project's private cards")
    for stored in dict.fromkeys(cards):
        _move(stored, workspace.stores["project"], current_bytes(stored))


def _move(stored: StoredCard, store: Store, text: str | bytes) -> None:
    if store.in_repo:
        check_memory_folder(store.root)
    if (store.root / stored.name).exists():
        raise CmhError(f"{store.root / stored.name} exists already")
    store.write(stored.name, text)
    stored.path.unlink()
