"""Adding a card on an agent's word, which counts for less than the user's."""

from msgspec.structs import replace

from claude_mem_hooks import views
from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.curation import remember
from claude_mem_hooks.distill import kin
from claude_mem_hooks.distill.drafts import SHORT_LIVED_TTL
from claude_mem_hooks.distill.tombstones import Tombstones
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.workspace import Workspace

SOURCE = "mcp"


def add(memory: Memory, text: str, fields: Card, supersedes: str = "") -> views.Remembered:
    """Redact and merge as `Memory.remember` does. What only the user may decide is left pending."""
    workspace = memory.workspace
    workspace.register()
    personal = fields.type == "preference" or not workspace.checkout
    fields = replace(fields, source=SOURCE, ttl=SHORT_LIVED_TTL * (fields.type == "todo"))
    with workspace.lock(), memory.browser() as browser:
        card = remember.compose(workspace, text, fields)
        hidden = remember.was_redacted(text, card)
        shelf, folder = remember.destination(workspace, card, personal=personal, bucket="")
        repeated, replaced = _related(memory.index(), card, shelf, folder)
        if supersedes:
            replaced = browser.find(supersedes)
        if repeated and (not replaced or replaced.id in repeated.card.supersedes):
            if not repeated.store.is_pending:
                workspace.usage.repeated(repeated.id)
            return views.Remembered(browser.describe(repeated), known=True, redacted=hidden)
        if replaced:
            card = _successor(card, replaced, personal=personal)
        if _needs_approval(workspace, card, replaced):
            shelf = workspace.stores["personal-pending" if personal else "pending"]
        card_id = remember.write(workspace, card, shelf, folder)
    return views.Remembered(memory.card(card_id), False, list(card.supersedes), hidden)


def _related(
    index: Index, card: Card, shelf: Store, folder: str
) -> tuple[StoredCard | None, StoredCard | None]:
    """As for the user's cards, but saying a pending thing again does not get it past the user."""
    relation, old = kin.relate(index, card, "new", personal=shelf.is_personal)
    if old and old.store.is_pending:
        return (old, None) if relation == "repeats" else (None, old)
    return remember.related(index, card, shelf, folder)


def _successor(card: Card, old: StoredCard, *, personal: bool) -> Card:
    if old.store.is_personal != personal:
        raise CmhError("a personal card and a project's card cannot supersede each other")
    # What a pending card disputes still holds, so its successor disputes that too.
    names = (old.id, *old.card.supersedes) if old.store.is_pending else (old.id,)
    return replace(card, key=old.card.key, scope=old.card.scope, supersedes=names)


def _needs_approval(workspace: Workspace, card: Card, replaced: StoredCard | None) -> bool:
    if replaced and (replaced.card.is_protected or replaced.store.is_pending):
        return True
    # A preference opens every session of every project, and an agent may have read it anywhere.
    return card.type == "preference" or Tombstones(workspace).cover(Statement.of(card.body))
