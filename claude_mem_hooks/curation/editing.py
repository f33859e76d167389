"""Changing a card's file on the user's command. Only the named field changes."""

import codecs
from collections.abc import Mapping, Sequence

from claude_mem_hooks import files, git
from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.catalog import Catalog, Filed
from claude_mem_hooks.cards.lifecycle import PENDING_BELOW
from claude_mem_hooks.cards.shelf import Shelf
from claude_mem_hooks.curation.folder import check_memory_folder
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.workspace import Workspace


def is_own(workspace: Workspace, filed: Filed) -> bool:
    """A project's cards are shared by all of an application's users, so none may change them."""
    return filed.shelf.is_personal or not workspace.home.is_app_user


def own(workspace: Workspace, filed: Filed) -> Filed:
    if not is_own(workspace, filed):
        raise CmhError(f"{filed.id} is the project's, not this user's; `mute` hides it from them")
    return filed


def current_bytes(filed: Filed, digest: str = "") -> bytes:
    """The file as the user last saw it, or an error if it has changed since."""
    data = filed.shelf.read(filed.name)
    if files.digest(data) != (digest or filed.digest):
        raise CmhError(f"{filed.id} has changed on disk meanwhile, so nothing was written")
    return data


def text_of(filed: Filed) -> str:
    return files.decode_exactly(current_bytes(filed))[0]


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


def save(filed: Filed, text: str, digest: str = "") -> None:
    """In the encoding that the file has, unless that cannot hold the text."""
    old = current_bytes(filed, digest)
    filed.shelf.write(filed.name, _encoded_like(old, text))


def _encoded_like(old: bytes, text: str) -> bytes:
    if old.startswith(codecs.BOM_UTF16_BE):
        return codecs.BOM_UTF16_BE + text.encode("utf_16_be")
    try:
        return text.encode(files.decode_exactly(old)[1])
    except UnicodeEncodeError:
        return text.encode()


def approve(workspace: Workspace, catalog: Catalog, filed: Filed) -> None:
    """Put a pending card into recall. A hand-written card that it contradicts is archived."""
    if not filed.shelf.is_pending:
        raise CmhError(f"{filed.id} is not pending")
    shelves = workspace.shelves
    shelf = shelves["personal" if filed.shelf.is_personal else workspace.new_cards_go_to]
    text = text_of(filed)
    if filed.card.confidence < PENDING_BELOW:
        text = with_fields(text, {"confidence": 1})
    challenged = filter(None, map(catalog.get, filed.card.supersedes))
    archived = {
        old: with_fields(text_of(old), {"status": "archived"})
        for old in challenged
        if old.card.is_protected and is_own(workspace, old)
    }
    _move(filed, shelf, text)
    for old, changed in archived.items():
        save(old, changed)


def share(workspace: Workspace, cards: Sequence[Filed]) -> None:
    """A worktree may also take uncommitted cards from the main checkout, for its pull request."""
    for filed in cards:
        loose = filed.shelf.kind == "main" and not git.may_track(filed.path.parent, filed.path)
        if filed.shelf.kind != "private" and not loose:
            raise CmhError(f"{filed.id} is not one of this project's private cards")
    for filed in dict.fromkeys(cards):
        _move(filed, workspace.shelves["project"], current_bytes(filed))


def _move(filed: Filed, shelf: Shelf, text: str | bytes) -> None:
    if shelf.in_repo:
        check_memory_folder(shelf.root)
    if (shelf.root / filed.name).exists():
        raise CmhError(f"{shelf.root / filed.name} exists already")
    shelf.write(filed.name, text)
    filed.path.unlink()
