"""Removing cards, and every trace of them that is ours to remove."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from claude_mem_hooks import dates, git, views
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation.browse import Browser
from claude_mem_hooks.distill.tombstones import Tombstones
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.paths import MEMORY_FOLDER
from claude_mem_hooks.recall import cache
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.state import sessions
from claude_mem_hooks.transcripts.log import Log
from claude_mem_hooks.transcripts.reader import read_transcript
from claude_mem_hooks.workspace import Workspace

_CACHE_PATIENCE_SECONDS = 30
_TURN_TIME = "coalesce(strftime('%s', json_extract(turn, '$.at')) + 0, logged)"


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
        self._workspace, self._index, self._everything = workspace, index, everything
        self._db, self._project = workspace.db, workspace.project.id
        self._known = {s.id for s in sessions.where(self._db, "project = ?", self._project)}
        self._session = self._session_id(session) if session else ""
        self._before = dates.parse_moment(before) if before else float("inf")
        self._erases_logs = not ids and not workspace.home.is_app_user
        browser = Browser(workspace, index.catalog)
        named = [browser.find(name) for name in ids] or list(
            filter(self._is_covered, index.catalog)
        )
        self._cards = list(dict.fromkeys([*named, *self._retellings(named)]))

    def _session_id(self, prefix: str) -> str:
        every = self._known | {filed.card.source for filed in self._index.catalog}
        found = [prefix] if prefix in every else sorted(s for s in every if s.startswith(prefix))
        if len(found) != 1:
            raise CmhError(
                f"`{prefix}` fits several sessions" if found else f"no session `{prefix}`"
            )
        return found[0]

    def _is_covered(self, filed: Filed) -> bool:
        """In a project, a personal card goes only if one of the project's sessions wrote it."""
        if self._session:
            return filed.card.source == self._session
        if self._workspace.home.is_app_user or not self._workspace.checkout:
            ours = filed.shelf.is_personal
        else:
            ours = not filed.shelf.is_personal or filed.card.source in self._known
        return ours and filed.date < self._before

    def _retellings(self, cards: list[Filed]) -> list[Filed]:
        ids = {filed.id for filed in cards}
        summaries = (
            f for f in self._index.catalog if f.card.type == "session" and not f.card.is_protected
        )
        return [filed for filed in summaries if not ids.isdisjoint(filed.card.links)]

    def _paths(self) -> list[Path]:
        """With the copies that a worktree shadows, and for `--all` the files that are withheld."""
        ids = {filed.id for filed in self._cards}
        whole_project = self._everything and self._erases_logs
        return [
            mirror.shelf.root / name
            for mirror in self._index.mirrors
            for name in mirror.entries
            if mirror.shelf.id_of(name) in ids or (whole_project and not mirror.shelf.is_personal)
        ]

    def _turn_condition(self) -> tuple[str, object]:
        return (
            ("session = ?", self._session) if self._session else (f"{_TURN_TIME} < ?", self._before)
        )

    def describe(self) -> views.Forgotten:
        catalog, going = self._index.catalog, set(self._cards)
        condition, value = self._turn_condition()
        counted = (
            f"SELECT count(*) FROM turns WHERE project = ? AND turn IS NOT NULL AND {condition}"
        )
        replaced = (catalog.get(old) for filed in self._cards for old in filed.card.supersedes)
        sources = {filed.card.source for filed in self._cards} & self._known
        return views.Forgotten(
            cards=[filed.id for filed in self._cards],
            files=[str(path) for path in self._paths()],
            turns=self._db.value(counted, self._project, value) if self._erases_logs else 0,
            in_git=self._in_git(),
            revived=[
                f.id for f in replaced if f and f not in going and catalog.successor(f) in going
            ],
            still_logged=[] if self._erases_logs else sorted(sources),
        )

    def _in_git(self) -> list[str]:
        if not (checkout := self._workspace.checkout) or not self._cards:
            return []
        arguments = ("log", "--all", "--format=", "--name-only", "-z", "--", MEMORY_FOLDER)
        listings = (
            git.ask(checkout.root, *arguments),
            git.ask(checkout.root, "ls-files", "-z", MEMORY_FOLDER),
        )
        held = {name.strip("\n") for listing in listings for name in (listing or "").split("\0")}
        return [
            filed.id
            for filed in self._cards
            if filed.shelf.in_repo and f"{MEMORY_FOLDER}/{filed.name}" in held
        ]

    def carry_out(self) -> None:
        if self._erases_logs:
            self._pass_over_unread_turns()
        with self._db.transaction():
            tombstones = Tombstones(self._workspace)
            for filed in self._cards:
                tombstones.add(filed)
                self._erase_state_of(filed)
            if self._erases_logs:
                self._erase_logs()
            if self._everything:
                owner = self._project if self._workspace.checkout and self._erases_logs else ""
                for table in "tombstones", "marks", "notices":
                    self._db.run(f"DELETE FROM {table} WHERE project = ?", owner)
            self._db.run("DELETE FROM surveys WHERE project = ?", self._project)
        for path in self._paths():
            path.unlink(missing_ok=True)
        self._db.flush()
        cache.prune(_CACHE_PATIENCE_SECONDS)

    def _erase_state_of(self, filed: Filed) -> None:
        self._workspace.marks.erase(filed.id)
        self._db.run("DELETE FROM given WHERE card = ?", filed.id)
        self._db.run("DELETE FROM prompts WHERE instr(verdicts, ?)", filed.id)
        sessions.update(self._db, self._project, filed.card.source, handoff="")

    def _pass_over_unread_turns(self) -> None:
        """Or a session that is still open would log them when it ends."""
        log = Log(self._db, self._project)
        limit = dates.iso(min(self._before, time.time() + dates.DAY))
        for session in sessions.unfinished(self._db, self._project):
            if self._session in ("", session.id):
                with contextlib.suppress(OSError):
                    turns = read_transcript(Path(session.transcript)).turns
                    log.skip(session.id, [turn for turn in turns if turn.at < limit])

    def _erase_logs(self) -> None:
        db, project = self._db, self._project
        condition, value = self._turn_condition()
        touched = f"SELECT job FROM turns WHERE project = ? AND turn IS NOT NULL AND {condition}"
        db.run(f"UPDATE jobs SET plan = '', stand_ins = '' WHERE id IN ({touched})", project, value)
        log = Log(db, project)
        log.erase(condition, value)
        log.drop_empty_jobs()
        by_prompt, by_session = (
            ("session = ?", "id = ?") if self._session else ("at < ?", "seen < ?")
        )
        db.run(f"DELETE FROM prompts WHERE project = ? AND {by_prompt}", project, value)
        forgotten = "handoff = '', branch = '', outcome = 'forgotten'"
        db.run(
            f"UPDATE sessions SET {forgotten} WHERE project = ? AND {by_session}", project, value
        )
