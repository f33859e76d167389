"""What can be wrong with a single card, and the change that fixes it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from claude_mem_hooks import dates
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import StoredCard, freshness
from claude_mem_hooks.curation import editing
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import find_secrets
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.staleness import Staleness, names_in_code
from claude_mem_hooks.text import legible
from claude_mem_hooks.views import FindingKind
from claude_mem_hooks.workspace import Workspace

# The others come with the passing of time or are one user's, and must not fail a team's CI.
_BLOCKING = ("broken", "secret", "contradiction", "duplicate", "stale")


@dataclass(frozen=True)
class Change:
    stored: StoredCard
    before: str
    after: str | None  # None deletes the file


Remedy = Callable[[], list[Change]]


@dataclass
class Proposal:
    kind: FindingKind
    cards: list[StoredCard]
    text: str
    remedy: Remedy = list  # gives no change when only the user can decide
    in_repo: bool = True

    @cached_property
    def changes(self) -> list[Change]:
        """Made on demand, as they cost more than the finding and many must wait their turn."""
        return self.remedy()

    @property
    def is_blocking(self) -> bool:
        shared = self.in_repo and all(stored.store.in_repo for stored in self.cards)
        return shared and self.kind in _BLOCKING


def text_as_indexed(stored: StoredCard) -> str:
    """Empty once the file has changed or gone, which a job or an editor may do at any time."""
    try:
        return writer.text_of(stored)
    except (CmhError, FileNotFoundError):
        return ""


def setting(stored: StoredCard, **fields: object) -> Remedy:
    def changes() -> list[Change]:
        text = text_as_indexed(stored)
        try:
            return [Change(stored, text, editing.with_fields(text, fields))] if text else []
        except CmhError:  # broken front matter, which has a finding of its own
            return []

    return changes


def archiving(stored: StoredCard) -> Remedy:
    return setting(stored, status="archived")


def deleting(stored: StoredCard) -> Remedy:
    return lambda: [Change(stored, text, None)] if (text := text_as_indexed(stored)) else []


_UNUSED_BELOW = 1 / 64  # six half-lives


def active(index: Index) -> list[StoredCard]:
    now = time.time()
    cards = (stored for stored in index.catalog if index.catalog.status(stored, now) == "active")
    return sorted(cards, key=lambda stored: stored.id)


def broken(index: Index) -> Iterator[Proposal]:
    for store, name, problem in index.problems():
        text = f"{legible(str(store.root / name))}: line {problem.line}: {problem.text}"
        yield Proposal("broken", [], text, in_repo=store.in_repo)


def secrets(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    patterns = workspace.settings.redact_patterns
    for stored in index.catalog:
        text = text_as_indexed(stored)
        if found := find_secrets(text, patterns, deliberate=True):
            places = ", ".join(f"{finding.kind} on line {finding.line}" for finding in found[:5])
            advice = "If it was ever committed, replace the secret too."
            remedy = partial(_redaction, workspace, stored, text)
            yield Proposal("secret", [stored], f"{places}. {advice}", remedy)


def _redaction(workspace: Workspace, stored: StoredCard, text: str) -> list[Change]:
    return [Change(stored, text, editing.redacted(workspace, text))]


def stale(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    drift = Staleness(workspace)
    for stored in active(index):
        card = stored.card
        if card.type == "session":
            continue
        if renames := drift.renames(stored):
            text = "; ".join(f"{old} was renamed to {new}" for old, new in renames.items())
            cited = [renames.get(path, path) for path in card.files]
            yield Proposal("stale", [stored], text, setting(stored, files=cited))
        elif lost := drift.losses(stored):
            all_lost = len(lost) == len(card.files) + len(names_in_code(card)) and not card.pinned
            text = f"no longer in this checkout: {', '.join(lost)}"
            yield Proposal("stale", [stored], text, archiving(stored) if all_lost else list)


def expired(index: Index) -> Iterator[Proposal]:
    now, catalog = time.time(), index.catalog
    for stored in sorted((f for f in catalog if f.ttl_end <= now), key=lambda stored: stored.id):
        day = dates.day(stored.ttl_end)
        if catalog.status(stored, now) == "active":
            text = f"was due for a check on {day}; raise its `ttl` to keep it"
            yield Proposal("expired", [stored], text, archiving(stored))
        # Deleting it would bring back whatever it supersedes.
        elif all(each.expires_at <= now for each in (stored, *catalog.predecessors(stored))):
            yield Proposal("expired", [stored], f"ended on {day}", deleting(stored))


def unused(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    now, marks = time.time(), workspace.usage.every()
    half_life = workspace.settings.half_life_days
    for stored in active(index):
        mark = marks.get(stored.id)
        # Use is counted for each user, so only the one whose session wrote it is asked.
        if not (mark and mark.written and _may_be_archived(stored) and now < stored.ttl_end):
            continue
        if freshness(stored, mark, now, half_life) < _UNUSED_BELOW:
            text = f"not recalled since {dates.day(max(stored.date, mark.used))}"
            yield Proposal("unused", [stored], text, archiving(stored))


def _may_be_archived(stored: StoredCard) -> bool:
    return not stored.card.is_protected and stored.card.type in ("fact", "goal", "gotcha")


def retracted(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    for stored in filter(None, map(index.catalog.get, workspace.usage.in_review("retracted"))):
        if stored.card.status == "active":
            advice = f"`cmh forget {stored.id}` deletes it, and `cmh mute --undo` keeps it"
            text = f"you asked to forget this, so it is muted for you; {advice}"
            yield Proposal("retracted", [stored], text, archiving(stored))


def pending(index: Index) -> Iterator[Proposal]:
    for stored in index.catalog:
        if not stored.store.is_pending:
            continue
        advice = f"`cmh approve {stored.id}` or `cmh forget {stored.id}`"
        challenged = filter(None, map(index.catalog.get, stored.card.supersedes))
        if protected := [old for old in challenged if old.card.is_protected]:
            text = f"a session says otherwise than a hand-written or pinned card: {advice}"
            yield Proposal("contradiction", [stored, *protected], text)
        else:
            yield Proposal("pending", [stored], f"{stored.card.headline}: {advice}")
