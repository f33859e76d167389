"""Changing a card's file on the user's command. Only the named field changes."""

from collections.abc import Mapping

from claude_mem_hooks import files
from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.catalog import Catalog, Filed
from claude_mem_hooks.cards.shelf import Shelf
from claude_mem_hooks.curation.folder import create_memory_folder
from claude_mem_hooks.distill.support import PENDING_BELOW
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.workspace import Workspace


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


def checked(text: str) -> str:
    card, problems = markdown.parse(text.replace("\r\n", "\n"))
    if problems:
        raise CmhError(f"line {problems[0].line}: {problems[0].text}")
    if card is None:
        raise CmhError("the card would be empty")
    return text


def save(filed: Filed, text: str, digest: str = "") -> None:
    """In the encoding that the file has, unless that cannot hold the text."""
    old = current_bytes(filed, digest)
    encoding = files.decode_exactly(old)[1]
    try:
        data = (
            f"\ufeff{text}".encode("utf_16_be") if old[:2] == b"\xfe\xff" else text.encode(encoding)
        )
    except UnicodeEncodeError:
        data = text.encode()
    filed.shelf.write(filed.name, data)


def approve(workspace: Workspace, catalog: Catalog, filed: Filed) -> None:
    """Put a pending card into recall. A hand-written card that it contradicts is archived."""
    if not filed.shelf.is_pending:
        raise CmhError(f"{filed.id} is not pending")
    shelves = workspace.shelves
    shelf = shelves["personal" if filed.shelf.is_personal else workspace.new_cards_go_to]
    text = text_of(filed)
    if filed.card.confidence < PENDING_BELOW:
        text = with_fields(text, {"confidence": 1})
    for old in filter(None, map(catalog.get, filed.card.supersedes)):
        if old.card.is_protected:
            save(old, with_fields(text_of(old), {"status": "archived"}))
    _move(workspace, filed, shelf, text)


def share(workspace: Workspace, filed: Filed) -> None:
    if filed.shelf.kind != "private":
        raise CmhError(f"{filed.id} is not one of this project's private cards")
    _move(workspace, filed, workspace.shelves["project"], text_of(filed))


def _move(workspace: Workspace, filed: Filed, shelf: Shelf, text: str) -> None:
    if shelf.in_repo:
        create_memory_folder(shelf.root.parent)
    if (shelf.root / filed.name).exists():
        raise CmhError(f"{shelf.root / filed.name} exists already")
    shelf.write(filed.name, text)
    filed.path.unlink()
