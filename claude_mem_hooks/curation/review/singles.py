"""What can be wrong with a card by itself."""

import time
from collections.abc import Iterator
from functools import partial

from claude_mem_hooks import dates
from claude_mem_hooks.cards import lifecycle
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation import editing
from claude_mem_hooks.curation.review.proposal import (
    Change,
    Proposal,
    archiving,
    deleting,
    setting,
    text_as_indexed,
)
from claude_mem_hooks.recall.drift import Drift, names_in_code
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.redaction import find_secrets
from claude_mem_hooks.text import legible
from claude_mem_hooks.workspace import Workspace

_UNUSED_BELOW = 1 / 64  # six half-lives


def active(index: Index) -> list[Filed]:
    now = time.time()
    cards = (filed for filed in index.catalog if index.catalog.standing(filed, now) == "active")
    return sorted(cards, key=lambda filed: filed.id)


def broken(index: Index) -> Iterator[Proposal]:
    for shelf, name, problem in index.problems():
        text = f"{legible(str(shelf.root / name))}: line {problem.line}: {problem.text}"
        yield Proposal("broken", [], text, in_repo=shelf.in_repo)


def secrets(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    patterns = workspace.settings.redact_patterns
    for filed in index.catalog:
        text = text_as_indexed(filed)
        if found := find_secrets(text, patterns):
            places = ", ".join(f"{finding.kind} on line {finding.line}" for finding in found[:5])
            advice = "If it was ever committed, replace the secret too."
            remedy = partial(_redaction, workspace, filed, text)
            yield Proposal("secret", [filed], f"{places}. {advice}", remedy)


def _redaction(workspace: Workspace, filed: Filed, text: str) -> list[Change]:
    return [Change(filed, text, editing.redacted(workspace, text))]


def stale(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    drift = Drift(workspace)
    for filed in active(index):
        card = filed.card
        if card.type == "session":
            continue
        if renames := drift.renames(filed):
            text = "; ".join(f"{old} was renamed to {new}" for old, new in renames.items())
            cited = [renames.get(path, path) for path in card.files]
            yield Proposal("stale", [filed], text, setting(filed, files=cited))
        elif lost := drift.losses(filed):
            all_lost = len(lost) == len(card.files) + len(names_in_code(card)) and not card.pinned
            text = f"no longer in this checkout: {', '.join(lost)}"
            yield Proposal("stale", [filed], text, archiving(filed) if all_lost else list)


def expired(index: Index) -> Iterator[Proposal]:
    now, catalog = time.time(), index.catalog
    for filed in sorted((f for f in catalog if f.expires <= now), key=lambda filed: filed.id):
        day = dates.day(filed.expires)
        if catalog.standing(filed, now) == "active":
            text = f"was due for a check on {day}; raise its `ttl` to keep it"
            yield Proposal("expired", [filed], text, archiving(filed))
        # Deleting it would bring back whatever it supersedes.
        elif all(each.lapses <= now for each in (filed, *catalog.predecessors(filed))):
            yield Proposal("expired", [filed], f"ended on {day}", deleting(filed))


def unused(workspace: Workspace, index: Index) -> Iterator[Proposal]:
    now, marks = time.time(), workspace.marks.every()
    half_life = workspace.settings.half_life_days
    for filed in active(index):
        mark = marks.get(filed.id)
        # Use is counted for each user, so only the one whose session wrote it is asked.
        if not (mark and mark.written and _may_be_archived(filed) and now < filed.expires):
            continue
        if lifecycle.freshness(filed, mark, now, half_life) < _UNUSED_BELOW:
            text = f"not recalled since {dates.day(max(filed.date, mark.used))}"
            yield Proposal("unused", [filed], text, archiving(filed))


def _may_be_archived(filed: Filed) -> bool:
    return not filed.card.is_protected and filed.card.type in ("fact", "goal", "gotcha")


def pending(index: Index) -> Iterator[Proposal]:
    for filed in index.catalog:
        if not filed.shelf.is_pending:
            continue
        advice = f"`cmh approve {filed.id}` or `cmh forget {filed.id}`"
        challenged = filter(None, map(index.catalog.get, filed.card.supersedes))
        if protected := [old for old in challenged if old.card.is_protected]:
            text = f"a session says otherwise than a hand-written or pinned card: {advice}"
            yield Proposal("contradiction", [filed, *protected], text)
        else:
            yield Proposal("pending", [filed], f"{filed.card.headline}: {advice}")
