"""Removing cards, and every trace of them that is ours to remove."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from claude_mem_hooks import dates, files, views
from claude_mem_hooks.cards import front_matter, writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.cards.writer import Plan, Removal
from claude_mem_hooks.curation import Browser, editing
from claude_mem_hooks.db import cache, purge, sessions
from claude_mem_hooks.db.log import Logged
from claude_mem_hooks.db.tombstones import Tombstones
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.project import git_paths
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.rank import nearest_cards
from claude_mem_hooks.text import legible
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.workspace import Workspace

_CACHE_PATIENCE_SECONDS = 30
_MOST_ON_A_SUBJECT = 200
# The date of a tombstone that only cleans summaries: what is taken back is often said anew.
_UNSAVED = 0


class Forgetting:
    """One of the `select` methods says what goes; then `describe` it, or `carry_out`."""

    def __init__(self, workspace: Workspace, index: Index) -> None:
        self._workspace, self._index, self._catalog = workspace, index, index.catalog
        self._in_project = bool(workspace.checkout) and not workspace.home.is_app_user
        self._cards: list[StoredCard] = []
        self._for_review: list[StoredCard] = []
        self._tombstones = Tombstones(workspace.db)
        self._logs: purge.Logs | None = None
        self._erased: list[Logged] = []  # turns that go whole
        self._everything = self._unattended = False

    def select_cards(self, names: Sequence[str]) -> None:
        browser = Browser(self._workspace, self._catalog)
        self._bury(
            [editing.own(self._workspace, browser.find(name)) for name in names], time.time()
        )

    def select_session(self, prefix: str) -> None:
        every = self._sessions | {stored.card.source for stored in self._catalog}
        found = [prefix] if prefix in every else sorted(s for s in every if s.startswith(prefix))
        if len(found) != 1:
            raise CmhError(
                f"`{prefix}` fits several sessions" if found else f"no session `{prefix}`"
            )
        self._logs = purge.Logs(self._workspace, found[0], math.inf)
        self._bury(
            [stored for stored in self._own_cards() if stored.card.source == found[0]], time.time()
        )

    def select_before(self, date: str = "") -> None:
        """With no date, everything. This makes room, so it keeps nothing from being said again."""
        before = dates.parse_moment(date) if date else math.inf
        self._logs, self._everything = purge.Logs(self._workspace, "", before), not date
        self._cards = [s for s in self._catalog if s.date < before and self._belongs_here(s)]

    def select_subject(self, subject: str, said_at: float = 0, *, unattended: bool) -> None:
        """What was said about a subject up to a moment."""
        if not Statement(subject).words:
            raise CmhError("say what to forget: a card's id, or words from it")
        said_at = said_at or time.time()
        self._tombstones.add(subject, self._workspace.project.id, said_at, is_subject=True)
        near = nearest_cards(self._index, subject, _MOST_ON_A_SUBJECT)
        earlier = (
            s for s in near if s.card.created <= said_at and editing.is_own(self._workspace, s)
        )
        matching = [s for s in earlier if self._tombstones.matching(s.card.text, "")]
        self._take(matching, said_at, unattended=unattended)

    def select_turns(self, turns: Sequence[Logged]) -> None:
        """Turns that the user has taken back, and the cards that came from them."""
        self._erased = [Logged(x.position, x.session, Turn(x.turn.id, "user", "")) for x in turns]
        said = defaultdict(list)
        for logged in turns:
            said[logged.session, dates.time_of(logged.turn.at)].append(Statement(logged.turn.text))
            self._tombstones.add(logged.turn.text, "", _UNSAVED, logged.session)
        self._take(
            [
                stored
                for stored in self._catalog
                if (texts := said.get((stored.card.source, stored.card.created)))
                and Statement(stored.card.text).retells(texts)
            ],
            _UNSAVED,
            unattended=True,
        )

    def _take(self, cards: list[StoredCard], at: float, *, unattended: bool) -> None:
        """With nobody to confirm it, a card that a person wrote or shared only goes to review."""
        self._unattended = unattended
        self._for_review = [stored for stored in cards if not self._may_change(stored)]
        self._bury([stored for stored in cards if self._may_change(stored)], at)

    def _may_change(self, stored: StoredCard) -> bool:
        if not self._unattended or stored.store.is_draft or stored.store.is_pending:
            return editing.is_own(self._workspace, stored)
        is_automatic = bool(stored.card.source)
        return is_automatic and editing.is_replaceable(self._workspace, stored.store, stored.name)

    def _bury(self, cards: list[StoredCard], at: float) -> None:
        for stored in cards:
            if stored.card.type != "session":
                project = "" if stored.store.is_personal else self._workspace.project.id
                card = stored.card
                self._tombstones.add(card.text, project, at, card.source, said_at=card.created)
        named_after = (
            s for s in self._summaries() if self._scrubbed(s.card.title, s) != s.card.title
        )
        self._cards = list(dict.fromkeys([*cards, *named_after]))

    def _own_cards(self) -> Iterator[StoredCard]:
        return (stored for stored in self._catalog if editing.is_own(self._workspace, stored))

    def _summaries(self) -> Iterator[StoredCard]:
        automatic = (s for s in self._catalog if s.card.type == "session" and s.card.source)
        return filter(self._may_change, automatic)

    def _scrubbed(self, text: str, summary: StoredCard) -> str:
        return self._tombstones.removed_from(text, summary.card.source)

    @cached_property
    def _sessions(self) -> set[str]:
        workspace = self._workspace
        return {s.id for s in sessions.of_project(workspace.db, workspace.project.id)}

    def _belongs_here(self, stored: StoredCard) -> bool:
        """In a project, a personal card goes only if one of the project's sessions wrote it."""
        if self._in_project:
            return not stored.store.is_personal or stored.card.source in self._sessions
        return stored.store.is_personal

    def selected(self) -> views.Forgotten:
        """The cards alone, which takes no look at the log."""
        cards = [stored.id for stored in self._cards if stored.card.type != "session"]
        return views.Forgotten(cards, for_review=[stored.id for stored in self._for_review])

    def describe(self) -> views.Forgotten:
        sources = {stored.card.source for stored in self._cards}
        return views.Forgotten(
            cards=[stored.id for stored in self._cards],
            files=sorted(legible(str(store.root / name)) for store, name in self._files),
            turns=len(self._passages) + (self._logs.count() if self._logs else 0),
            edited=[stored.id for stored in self._edits],
            for_review=[stored.id for stored in self._for_review],
            in_git=[] if self._unattended else self._in_git(),
            revived=self._orphans.get(None, []),
            still_logged=purge.logged(
                self._workspace, sources - self._sessions if self._logs else sources
            ),
        )

    def carry_out(self) -> views.Forgotten:
        workspace, gone = self._workspace, self.describe()
        workspace.apply(Plan([writer.edit(stored, text) for stored, text in self._edits.items()]))
        with workspace.db.transaction():
            self._tombstones.since(_UNSAVED).save()
            purge.erase_passages(workspace, self._passages, self._tombstones)
            purge.erase_cards(workspace, self._cards)
            for stored in self._for_review:
                workspace.usage.update(stored.id, muted=True, review="retracted")
            if self._logs:
                self._logs.erase()
            if self._everything:
                purge.erase_the_rest(workspace, workspace.project.id if self._in_project else "")
        for store, name in self._files:
            workspace.apply(Plan([], [Removal(store.kind, name)]), {store.kind: store})
        workspace.db.flush()
        self._index.refresh()  # so that its cache holds the edited cards as they are now
        cache.prune(_CACHE_PATIENCE_SECONDS)
        return gone

    @cached_property
    def _passages(self) -> list[Logged]:
        """The logged turns that hold what goes, as they will be without it."""
        passed_over = self._logs.session if self._logs else ""
        found = purge.without_forgotten(self._workspace, self._tombstones.since(_UNSAVED))
        return self._erased + [logged for logged in found if logged.session != passed_over]

    @cached_property
    def _edits(self) -> dict[StoredCard, str]:
        """The new text of each card that stays, and names or retells one that goes."""
        ids, summaries, edits = {stored.id for stored in self._cards}, set(self._summaries()), {}
        for stored in self._own_cards():
            card, body = stored.card, stored.card.body
            names = [name for name in card.supersedes if name not in ids]
            names += self._orphans.get(stored, [])
            if stored in summaries:
                body = self._scrubbed(_without_links(body, ids), stored).strip()
            is_changed = (tuple(names), body) != (card.supersedes, card.body)
            if is_changed and stored.id not in ids and self._may_change(stored):
                edits[stored] = _rewritten(stored, names, body)
        return edits

    @cached_property
    def _orphans(self) -> dict[StoredCard | None, list[str]]:
        """The cards that only forgotten ones supersede, by the later card that takes them over."""
        found: dict[StoredCard | None, list[str]] = defaultdict(list)
        going = set(self._cards)
        olds = {old: stored for stored in self._cards for old in self._catalog.predecessors(stored)}
        for old, stored in olds.items():
            if old not in going and set(self._catalog.successors(old)) <= going:
                found[self._heir_of(stored, going)].append(old.id)
        return found

    def _heir_of(self, stored: StoredCard, going: set[StoredCard]) -> StoredCard | None:
        """The first later card that stays. Hand-written cards can name each other in a ring."""
        heir: StoredCard | None = stored
        passed = set()
        while heir and heir in going:
            passed.add(heir)
            heir = next((f for f in self._catalog.successors(heir) if f not in passed), None)
        return heir

    @cached_property
    def _files(self) -> list[tuple[Store, str]]:
        """With every worktree's copy; for `--all` also withheld files and half-written ones."""
        if self._unattended:
            return [(stored.store, stored.name) for stored in self._cards]
        ids = {stored.id for stored in self._cards}
        found: dict[Path, tuple[Store, str]] = {}
        for store in self._stores():
            whole = self._everything and store.is_personal != self._in_project
            names = [name for name in store.scan() if whole or store.id_of(name) in ids]
            if whole and store.exists():
                leftovers = store.root.rglob(f"{files.TEMPORARY_PREFIX}*")
                names += (str(path.relative_to(store.root)) for path in leftovers)
            found |= {store.root / name: (store, name) for name in names}
        return list(found.values())

    def _stores(self) -> Iterator[Store]:
        yield from self._workspace.stores.values()
        if checkout := self._workspace.checkout:
            yield from (Store("project", w.root / MEMORY_FOLDER) for w in checkout.worktrees())

    def _in_git(self) -> list[str]:
        shared = [stored for stored in self._cards if not stored.store.is_personal]
        if not (checkout := self._workspace.checkout) or not shared:
            return []
        history = ("--all", "--reflog", "--no-renames", "--format=", "--name-only")
        held = {
            *git_paths(checkout.root, "log", *history, "--", MEMORY_FOLDER),
            *git_paths(checkout.root, "ls-files", MEMORY_FOLDER),
        }
        return [stored.id for stored in shared if f"{MEMORY_FOLDER}/{stored.name}" in held]


def _without_links(body: str, ids: set[str]) -> str:
    return re.sub(r"(?m)^- \[\[(.*)\]\]$\n?", lambda link: "" if link[1] in ids else link[0], body)


def _rewritten(stored: StoredCard, supersedes: list[str], body: str) -> str:
    text = writer.text_of(stored)
    if tuple(supersedes) != stored.card.supersedes:
        text = front_matter.with_field(text, "supersedes", supersedes)
    if body == stored.card.body:
        return text
    labels = (name for name in ("tags", "cues") if getattr(stored.card, name))  # made of the body
    return front_matter.with_body(editing.with_fields(text, dict.fromkeys(labels, ())), body)
