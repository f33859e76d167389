"""Removing cards, and every trace of them that is ours to remove."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from claude_mem_hooks import dates, files, git, views
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.curation import editing, traces
from claude_mem_hooks.curation.browse import Browser
from claude_mem_hooks.db import sessions
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.paths import MEMORY_FOLDER
from claude_mem_hooks.search import cache
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.text import legible
from claude_mem_hooks.workspace import Workspace

_CACHE_PATIENCE_SECONDS = 30


class Forgetting:
    """Exactly one of `ids`, `session`, `before` and `everything` says what goes."""

    def __init__(
        self,
        workspace: Workspace,
        index: Index,
        ids: Sequence[str],
        session: str,
        before: str,
        everything: bool,
    ) -> None:
        if sum(map(bool, (ids, session, before, everything))) != 1:
            raise CmhError("name cards, or give one of --session, --before and --all")
        self._workspace, self._catalog, self._everything = workspace, index.catalog, everything
        self._in_project = bool(workspace.checkout) and not workspace.home.is_app_user
        self._known = {
            s.id for s in sessions.where(workspace.db, "project = ?", workspace.project.id)
        }
        self._session = self._session_id(session) if session else ""
        self._before = dates.parse_moment(before) if before else math.inf
        self._logs = None if ids else traces.Logs(workspace, self._session, self._before)
        browser = Browser(workspace, index.catalog)
        named = [editing.own(workspace, browser.find(name)) for name in ids]
        named = named or list(filter(self._is_covered, index.catalog))
        self._cards = dict.fromkeys([*named, *self._retellings(named)])

    def describe(self) -> views.Forgotten:
        sources = {stored.card.source for stored in self._cards}
        return views.Forgotten(
            cards=[stored.id for stored in self._cards],
            files=[legible(str(path)) for path in self._paths],
            turns=self._logs.count() if self._logs else 0,
            in_git=self._in_git(),
            revived=self._orphans.get(None, []),
            still_logged=traces.logged(
                self._workspace, sources - self._known if self._logs else sources
            ),
        )

    def carry_out(self) -> views.Forgotten:
        workspace, gone = self._workspace, self.describe()
        self._hand_on_orphans()
        with workspace.db.transaction():
            traces.erase_cards(workspace, list(self._cards), for_good=not self._everything)
            if self._logs:
                self._logs.erase()
            if self._everything:
                traces.erase_the_rest(workspace, workspace.project.id if self._in_project else "")
        for path in self._paths:
            path.unlink(missing_ok=True)
        workspace.db.flush()
        cache.prune(_CACHE_PATIENCE_SECONDS)
        return gone

    def _hand_on_orphans(self) -> None:
        for heir, orphans in self._orphans.items():
            if heir:
                fields = {"supersedes": [*heir.card.supersedes, *orphans]}
                editing.save(heir, editing.with_fields(editing.text_of(heir), fields))

    def _session_id(self, prefix: str) -> str:
        every = self._known | {stored.card.source for stored in self._catalog}
        found = [prefix] if prefix in every else sorted(s for s in every if s.startswith(prefix))
        if len(found) != 1:
            raise CmhError(
                f"`{prefix}` fits several sessions" if found else f"no session `{prefix}`"
            )
        return found[0]

    def _is_covered(self, stored: StoredCard) -> bool:
        """In a project, a personal card goes only if one of the project's sessions wrote it."""
        if self._session:
            return stored.card.source == self._session and editing.is_own(self._workspace, stored)
        if self._in_project:
            ours = not stored.store.is_personal or stored.card.source in self._known
        else:
            ours = stored.store.is_personal
        return ours and stored.date < self._before

    def _retellings(self, cards: list[StoredCard]) -> list[StoredCard]:
        """A session's summary says its facts again."""
        ids = {stored.id for stored in cards}
        summaries = (
            f for f in self._catalog if f.card.type == "session" and not f.card.is_protected
        )
        return [
            stored
            for stored in summaries
            if not ids.isdisjoint(stored.card.links) and editing.is_own(self._workspace, stored)
        ]

    @cached_property
    def _orphans(self) -> dict[StoredCard | None, list[str]]:
        """The cards that only forgotten ones supersede, by the later card that takes them over."""
        found: dict[StoredCard | None, list[str]] = defaultdict(list)
        olds = {old: stored for stored in self._cards for old in self._catalog.predecessors(stored)}
        for old, stored in olds.items():
            if old not in self._cards and set(self._catalog.successors(old)) <= self._cards.keys():
                found[self._heir_of(stored)].append(old.id)
        return found

    def _heir_of(self, stored: StoredCard) -> StoredCard | None:
        """The first later card that stays. Hand-written cards can name each other in a ring."""
        heir: StoredCard | None = stored
        passed = set()
        while heir and heir in self._cards:
            passed.add(heir)
            heir = next((f for f in self._catalog.successors(heir) if f not in passed), None)
        return heir

    @cached_property
    def _paths(self) -> list[Path]:
        """With every worktree's copy; for `--all` also withheld files and half-written ones."""
        ids, paths = {stored.id for stored in self._cards}, []
        for store in self._shelves():
            whole = self._everything and store.is_personal != self._in_project
            paths += [store.root / n for n in store.scan() if whole or store.id_of(n) in ids]
            if whole and store.exists():
                paths += store.root.rglob(f"{files.TEMPORARY_PREFIX}*")
        return sorted(set(paths))

    def _shelves(self) -> Iterator[Store]:
        yield from self._workspace.stores.values()
        if checkout := self._workspace.checkout:
            yield from (Store("project", w.root / MEMORY_FOLDER) for w in checkout.worktrees())

    def _in_git(self) -> list[str]:
        shared = [stored for stored in self._cards if not stored.store.is_personal]
        if not (checkout := self._workspace.checkout) or not shared:
            return []
        history = ("--all", "--reflog", "--no-renames", "--format=", "--name-only")
        held = {
            *git.names(checkout.root, "log", *history, "--", MEMORY_FOLDER),
            *git.names(checkout.root, "ls-files", MEMORY_FOLDER),
        }
        return [stored.id for stored in shared if f"{MEMORY_FOLDER}/{stored.name}" in held]
