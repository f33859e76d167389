"""Adding a card on the user's word."""

import os
import re
import time

from msgspec.structs import replace

from claude_mem_hooks import files
from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.cards.shelf import MAX_CARD_BYTES, Shelf, file_name
from claude_mem_hooks.curation.folder import create_memory_folder
from claude_mem_hooks.distill import kin, local
from claude_mem_hooks.distill.notes import Relation
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.recall import tokens
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.transcripts.turn import Turn
from claude_mem_hooks.workspace import Workspace

_BUCKET_NAME = re.compile(r"\w[\w .-]{0,60}")
_LONGEST_TO_MERGE = 600


def compose(workspace: Workspace, text: str, fields: Card) -> Card:
    """The card for this text, redacted throughout. `fields` are those that the user set."""
    data = text.encode(errors="replace")
    if len(data) > MAX_CARD_BYTES:
        raise CmhError("a card cannot be larger than 1 MB")
    if not text.strip():
        raise CmhError("there is nothing to remember: the text is empty")
    whole = markdown.render(replace(fields, body=data.decode(), created=time.time() // 1))
    card, problems = markdown.parse(whole.replace("\r\n", "\n"))
    if card is None or problems:
        raise CmhError(problems[0].text)
    card = redacted(workspace, card)
    automatic = tokens.keywords(card.text, 3) if workspace.settings.auto_tag else []
    tags = [workspace.settings.names_of(tag)[0] for tag in card.tags or automatic]
    return replace(card, tags=tuple(tag for tag in dict.fromkeys(tags) if tag != "redacted"))


def redacted(workspace: Workspace, card: Card) -> Card:
    from claude_mem_hooks.redaction import redact_together

    lists = {name: getattr(card, name) for name in ("tags", "cues", "files", "entities")}
    texts = [card.title, card.body, card.key, *(item for items in lists.values() for item in items)]
    title, body, key, *items = redact_together(texts, workspace.settings.redact_patterns)
    rest = iter(items)
    cleaned = {name: tuple(next(rest) for _ in values) for name, values in lists.items()}
    return replace(card, title=title, body=body, key=key, **cleaned)


def destination(
    workspace: Workspace, card: Card, *, personal: bool, bucket: str
) -> tuple[Shelf, str]:
    """The shelf for a new card, and the folder on it."""
    if bucket and not _BUCKET_NAME.fullmatch(bucket):
        raise CmhError(f"`{bucket}` cannot be a bucket's name: use letters, digits and dashes")
    if personal:
        default = "profile" if card.type == "preference" else f"{card.type}s"
        return workspace.shelves["personal"], workspace.settings.names_of(bucket or default)[0]
    shelf = workspace.shelves[workspace.new_cards_go_to]
    if shelf.in_repo:
        create_memory_folder(shelf.root.parent)
    return shelf, f"{card.type}s"


def related(index: Index, card: Card, shelf: Shelf) -> tuple[Filed | None, Filed | None]:
    """The card that this one repeats, and the card that it replaces."""
    if len(card.text) > _LONGEST_TO_MERGE or card.key or card.supersedes:
        return next((f for f in index.catalog if _is_twin(index, f, card, shelf)), None), None
    said = local.extract([Turn("", "user", card.text)]).facts
    claimed: Relation = "replaces" if any(fact.relation == "replaces" for fact in said) else "new"
    relation, old = kin.relate(index, card, claimed, personal=shelf.is_personal)
    if old is None or old.shelf.is_pending:
        return None, None
    settled = not card.pinned or old.card.pinned
    return (old, None) if relation == "repeats" and settled and not old.ttl else (None, old)


def _is_twin(index: Index, filed: Filed, card: Card, shelf: Shelf) -> bool:
    alike = filed.card.body == card.body and filed.card.key == card.key and not card.supersedes
    return alike and filed.shelf == shelf and kin.is_current(index, filed)


def write(workspace: Workspace, card: Card, shelf: Shelf, folder: str) -> str:
    """Returns the new card's id."""
    name, text = file_name(card, folder, os.urandom(8).hex()), markdown.render(card)
    shelf.write(name, text)
    workspace.marks.wrote(shelf.id_of(name), files.digest(text))
    return shelf.id_of(name)
