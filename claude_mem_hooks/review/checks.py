"""What can be wrong with a single card, and the change that fixes it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from claude_mem_hooks import dates, views
from claude_mem_hooks.cards import writer
from claude_mem_hooks.cards.catalog import Catalog, StoredCard, freshness
from claude_mem_hooks.curation.editing import redacted, with_fields
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import find_secrets
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.staleness import Staleness, names_in_code
from claude_mem_hooks.text import legible
from claude_mem_hooks.workspace import Workspace

_UNUSED_BELOW = 1 / 64  # freshness after six half-lives
# For each file to change, a function from its text to the new text. None deletes the file.
Fix = dict[StoredCard, Callable[[str], str | None]]


@dataclass
class Problem:
    kind: views.FindingKind
    cards: list[StoredCard]
    text: str
    fix: Fix = field(default_factory=dict)  # empty when only the user can decide


def archive(stored: StoredCard) -> Fix:
    return {stored: partial(with_fields, fields={"status": "archived"})}


def delete(stored: StoredCard) -> Fix:
    return {stored: lambda text: None}


def active_cards(catalog: Catalog) -> list[StoredCard]:
    """By id, without the summaries."""
    now = time.time()
    cards = (s for s in catalog if s.card.type != "session" and catalog.status(s, now) == "active")
    return sorted(cards, key=lambda stored: stored.id)


def broken_files(index: Index) -> Iterator[views.Finding]:
    for store, name, problem in index.problems():
        text = f"{legible(str(store.root / name))}: line {problem.line}: {problem.text}"
        yield views.Finding("broken", [], text, "", blocking=store.in_repo)


def secrets(workspace: Workspace, catalog: Catalog) -> Iterator[Problem]:
    patterns = workspace.settings.redact_patterns
    for stored in catalog:
        try:
            file = writer.text_of(stored)
        except (CmhError, FileNotFoundError):  # a job or an editor has just changed it
            continue
        if found := find_secrets(file, patterns, deliberate=True):
            places = ", ".join(f"{secret.kind} on line {secret.line}" for secret in found[:5])
            text = f"{places}. If it was ever committed, replace the secret too."
            yield Problem("secret", [stored], text, {stored: partial(redacted, workspace)})


def stale(workspace: Workspace, active: list[StoredCard]) -> Iterator[Problem]:
    staleness = Staleness(workspace)
    for stored in active:
        card = stored.card
        if renames := staleness.renames(stored):
            text = "; ".join(f"{old} was renamed to {new}" for old, new in renames.items())
            fields = {"files": [renames.get(path, path) for path in card.files]}
            yield Problem("stale", [stored], text, {stored: partial(with_fields, fields=fields)})
        elif lost := staleness.losses(stored):
            all_lost = len(lost) == len(card.files) + len(names_in_code(card))
            fix = archive(stored) if all_lost and not card.pinned else {}
            yield Problem("stale", [stored], f"no longer in this checkout: {', '.join(lost)}", fix)


def expired(catalog: Catalog) -> Iterator[Problem]:
    now = time.time()
    for stored in sorted((s for s in catalog if s.ttl_end <= now), key=lambda stored: stored.id):
        day = dates.day(stored.ttl_end)
        if catalog.status(stored, now) == "active":
            text = f"was due for a check on {day}; raise its `ttl` to keep it"
            yield Problem("expired", [stored], text, archive(stored))
        # Deleting it brings back the cards that it supersedes, so they must have expired too.
        elif all(each.expires_at <= now for each in (stored, *catalog.predecessors(stored))):
            yield Problem("expired", [stored], f"ended on {day}", delete(stored))


def unused(workspace: Workspace, active: list[StoredCard]) -> Iterator[Problem]:
    now, usages = time.time(), workspace.usage.every()
    half_life = workspace.settings.half_life_days
    for stored in active:
        card, usage = stored.card, usages.get(stored.id)
        # Use is counted for each user, so only the one whose session wrote the card is asked.
        if not (usage and usage.written) or card.is_protected or stored.ttl_end <= now:
            continue
        is_idle = freshness(stored, usage, now, half_life) < _UNUSED_BELOW
        if is_idle and card.type in ("fact", "goal", "gotcha"):
            text = f"not recalled since {dates.day(max(stored.date, usage.used))}"
            yield Problem("unused", [stored], text, archive(stored))


def pending(catalog: Catalog) -> Iterator[Problem]:
    for stored in (stored for stored in catalog if stored.store.is_pending):
        advice = f"`cmh approve {stored.id}` or `cmh forget {stored.id}`"
        challenged = filter(None, map(catalog.get, stored.card.supersedes))
        if protected := [old for old in challenged if old.card.is_protected]:
            text = f"a session contradicts a hand-written or pinned card: {advice}"
            yield Problem("contradiction", [stored, *protected], text)
        else:
            yield Problem("pending", [stored], f"{stored.card.headline}: {advice}")


def retracted(workspace: Workspace, catalog: Catalog) -> Iterator[Problem]:
    for stored in filter(None, map(catalog.get, workspace.usage.in_review("retracted"))):
        if stored.card.status == "active":
            advice = f"`cmh forget {stored.id}` deletes it, and `cmh mute --undo` keeps it"
            text = f"you asked to forget this, so it is muted for you; {advice}"
            yield Problem("retracted", [stored], text, archive(stored))
