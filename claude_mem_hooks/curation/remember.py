"""Adding a card on the word of the user or of an agent."""

import re
import time
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from claude_mem_hooks import views
from claude_mem_hooks.cards import markdown
from claude_mem_hooks.cards.card import LABELS, TYPES, Card
from claude_mem_hooks.cards.store import MAX_CARD_BYTES
from claude_mem_hooks.cards.writer import Author, Writer
from claude_mem_hooks.curation.browse import Browser, check_choice
from claude_mem_hooks.db.tombstones import Tombstones
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import MARKER, redact_together
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.related import nearest
from claude_mem_hooks.settings import Settings
from claude_mem_hooks.text import tokens
from claude_mem_hooks.workspace import Workspace

_BUCKET_NAME = re.compile(r"\w[\w .-]{0,60}")


def new_writer(workspace: Workspace, index: Index) -> Writer:
    return Writer(
        workspace.stores,
        index.catalog,
        partial(nearest, index),
        Tombstones.load(workspace.db, workspace.project.id),
        workspace.automatic_cards_go_to,
        partial(automatic_tags, workspace.settings),
    )


def automatic_tags(settings: Settings, card: Card) -> tuple[str, ...]:
    words = tokens.keywords(MARKER.sub(" ", card.text), 3) if settings.auto_tag else []
    return _main_names(settings, words)


def _main_names(settings: Settings, tags: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(settings.names_of(tag)[0] for tag in tags))


def add(
    workspace: Workspace,
    index: Index,
    text: str,
    fields: Card,
    author: Author,
    *,
    personal: bool,
    bucket: str = "",
) -> views.Remembered:
    """`fields` are those that the author set. Hold the project's lock and the index's."""
    browser = Browser(workspace, index.catalog)
    check_choice("type", fields.type, TYPES)
    if bucket and not _BUCKET_NAME.fullmatch(bucket):
        raise CmhError(f"`{bucket}` cannot be a bucket's name: use letters, digits and dashes")
    named = [browser.find(name) for name in fields.supersedes]
    if not personal and any(old.store.is_personal for old in named):
        raise CmhError("a project's card cannot supersede a personal one; make it personal too")
    fields = replace(fields, supersedes=tuple(old.id for old in named))
    card = _redacted(workspace, _compose(text, fields), deliberate=author == "user")
    writer = new_writer(workspace, index)
    bucket = bucket and workspace.settings.names_of(bucket)[0]
    decision = writer.add(card, author, personal=personal, bucket=bucket)
    if decision.action == "skip":
        raise CmhError("a newer card on this subject exists, so nothing was written")
    workspace.apply(writer.plan)
    index.refresh()
    return views.Remembered(
        browser.describe(browser.find(decision.id)),
        known=decision.equal is not None,
        supersedes=[old.id for old in decision.replaced],
        redacted=len(MARKER.findall(card.text)) > len(MARKER.findall(text)),
        similar=[browser.describe(old) for old in decision.similar[:3]],
    )


def _compose(text: str, fields: Card) -> Card:
    data = text.encode(errors="replace")
    if len(data) > MAX_CARD_BYTES:
        raise CmhError("a card cannot be larger than 1 MB")
    if not text.strip():
        raise CmhError("there is nothing to remember: the text is empty")
    whole = markdown.render(replace(fields, body=data.decode(), created=time.time() // 1))
    card, problems = markdown.parse(re.sub(r"\r\n?", "\n", whole))
    if card is None or problems:
        raise CmhError(problems[0].text)
    return card


def _redacted(workspace: Workspace, card: Card, *, deliberate: bool) -> Card:
    settings, lists = workspace.settings, {name: getattr(card, name) for name in LABELS}
    texts = [card.title, card.body, card.key, *(item for items in lists.values() for item in items)]
    title, body, key, *items = redact_together(
        texts, settings.redact_patterns, deliberate=deliberate
    )
    rest = iter(items)
    cleaned = {name: tuple(next(rest) for _ in values) for name, values in lists.items()}
    cleaned["tags"] = _main_names(settings, cleaned["tags"])
    return replace(card, title=title, body=body, key=key, **cleaned)
