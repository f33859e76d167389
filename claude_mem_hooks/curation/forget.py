"""Removing cards, and every trace of them that is ours to remove."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from claude_mem_hooks import dates, files, git, views
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.cards.shelf import Shelf
from claude_mem_hooks.curation import editing, traces
from claude_mem_hooks.curation.browse import Browser
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.paths import MEMORY_FOLDER
from claude_mem_hooks.recall import cache
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.state import sessions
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
        sources = {filed.card.source for filed in self._cards}
        return views.Forgotten(
            cards=[filed.id for filed in self._cards],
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
        every = self._known | {filed.card.source for filed in self._catalog}
        found = [prefix] if prefix in every else sorted(s for s in every if s.startswith(prefix))
        if len(found) != 1:
            raise CmhError(
                f"`{prefix}` fits several sessions" if found else f"no session `{prefix}`"
            )
        return found[0]

    def _is_covered(self, filed: Filed) -> bool:
        """In a project, a personal card goes only if one of the project's sessions wrote it."""
        if self._session:
            return filed.card.source == self._session and editing.is_own(self._workspace, filed)
        if self._in_project:
            ours = not filed.shelf.is_personal or filed.card.source in self._known
        else:
            ours = filed.shelf.is_personal
        return ours and filed.date < self._before

    def _retellings(self, cards: list[Filed]) -> list[Filed]:
        """A session's summary says its facts again."""
        ids = {filed.id for filed in cards}
        summaries = (
            f for f in self._catalog if f.card.type == "session" and not f.card.is_protected
        )
        return [
            filed
            for filed in summaries
            if not ids.isdisjoint(filed.card.links) and editing.is_own(self._workspace, filed)
        ]

    @cached_property
    def _orphans(self) -> dict[Filed | None, list[str]]:
        """The cards that only forgotten ones supersede, by the later card that takes them over."""
        found: dict[Filed | None, list[str]] = defaultdict(list)
        olds = {old: filed for filed in self._cards for old in self._catalog.predecessors(filed)}
        for old, filed in olds.items():
            if old not in self._cards and set(self._catalog.successors(old)) <= self._cards.keys():
                found[self._heir_of(filed)].append(old.id)
        return found

    def _heir_of(self, filed: Filed) -> Filed | None:
        """The first later card that stays. Hand-written cards can name each other in a ring."""
        heir: Filed | None = filed
        passed = set()
        while heir and heir in self._cards:
            passed.add(heir)
            heir = next((f for f in self._catalog.successors(heir) if f not in passed), None)
        return heir

    @cached_property
    def _paths(self) -> list[Path]:
        """With every worktree's copy; for `--all` also withheld files and half-written ones."""
        ids, paths = {filed.id for filed in self._cards}, []
        for shelf in self._shelves():
            whole = self._everything and shelf.is_personal != self._in_project
            paths += [shelf.root / n for n in shelf.scan() if whole or shelf.id_of(n) in ids]
            if whole and shelf.exists():
                paths += shelf.root.rglob(f"{files.TEMPORARY_PREFIX}*")
        return sorted(set(paths))

    def _shelves(self) -> Iterator[Shelf]:
        yield from self._workspace.shelves.values()
        if checkout := self._workspace.checkout:
            yield from (Shelf("project", w.root / MEMORY_FOLDER) for w in checkout.worktrees())

    def _in_git(self) -> list[str]:
        shared = [filed for filed in self._cards if not filed.shelf.is_personal]
        if not (checkout := self._workspace.checkout) or not shared:
            return []
        history = ("--all", "--reflog", "--no-renames", "--format=", "--name-only")
        held = {
            *git.names(checkout.root, "log", *history, "--", MEMORY_FOLDER),
            *git.names(checkout.root, "ls-files", MEMORY_FOLDER),
        }
        return [filed.id for filed in shared if f"{MEMORY_FOLDER}/{filed.name}" in held]
