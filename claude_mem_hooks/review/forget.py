"""Deleting cards, and what the logs, the summaries and other cards say of them."""

import contextlib
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from claude_mem_hooks import dates, files, views
from claude_mem_hooks.cards import front_matter, writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.cards.writer import Plan, Removal, Write
from claude_mem_hooks.curation.editing import Editor, is_replaceable, with_fields
from claude_mem_hooks.db import cache, projects, purge, sessions
from claude_mem_hooks.db.purge import Tombstone, Tombstones
from claude_mem_hooks.db.sessions import Log, Logged
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.project import git_paths
from claude_mem_hooks.search.rank import nearest_cards
from claude_mem_hooks.text import legible
from claude_mem_hooks.text.similarity import Statement
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.turns import locate, read_transcript

_CACHE_PATIENCE_SECONDS = 30
_MOST_ON_A_SUBJECT = 200
_LINK_LINE = re.compile(r"^- \[\[(.*)\]\]$\n?", re.MULTILINE)


class Forgetting:
    """Call one `select` method, then `describe` or `carry_out`.

    It is `unattended` when a session asks for it, and nobody confirms what goes. A card that a
    person wrote or shared is then only muted, and left for `cmh review`.
    """

    def __init__(self, editor: Editor, *, unattended: bool = False) -> None:
        self._editor, self._unattended = editor, unattended
        self._workspace, self._catalog = editor.workspace, editor.catalog
        self._db, self._project = editor.workspace.db, editor.workspace.project.id
        self._in_project = bool(self._workspace.checkout) and not self._workspace.home.is_app_user
        self._cards: list[StoredCard] = []
        self._for_review: list[StoredCard] = []
        self._tombstones = Tombstones(self._db.get("salt"))
        self._taken_back: list[Logged] = []
        self._log: tuple[str, float] | None = None  # to erase: a session or "", before a moment
        self._everything = False

    def select(
        self, names: Sequence[str], session: str, before: str, about: str, everything: bool
    ) -> Self:
        if sum(map(bool, (names, session, before, about, everything))) != 1:
            raise CmhError("name cards, or give one of --about, --session, --before and --all")
        if names:
            self._select_cards(list(map(self._editor.find_own, names)), time.time())
        elif session:
            self._select_session(session)
        elif about:
            self.select_subject(about)
        else:
            # This only makes room, so it leaves no tombstones.
            moment = dates.parse_moment(before) if before else math.inf
            self._log, self._everything = ("", moment), everything
            self._cards = [s for s in self._catalog if s.date < moment and self._belongs_here(s)]
        return self

    def _select_session(self, prefix: str) -> None:
        every = self._sessions | {stored.card.source for stored in self._catalog}
        found = [prefix] if prefix in every else [s for s in every if s.startswith(prefix)]
        if len(found) != 1:
            problem = f"`{prefix}` fits several sessions" if found else f"no session `{prefix}`"
            raise CmhError(problem)
        self._log = found[0], math.inf
        cards = (stored for stored in self._catalog if stored.card.source == found[0])
        self._select_cards(list(filter(self._may_change, cards)), time.time())

    def select_subject(self, subject: str, until: float = 0) -> Self:
        """What was said about a subject up to a moment, by default now."""
        until = until or time.time()
        if not Statement(subject).words:
            raise CmhError("say what to forget: a card's id, or words from it")
        hashes = self._tombstones.hashes(subject)
        self._tombstones.items.append(Tombstone(self._project, hashes, until, is_subject=True))
        near = nearest_cards(self._editor.index, subject, _MOST_ON_A_SUBJECT)
        earlier = (s for s in near if s.card.created <= until and self._editor.may_change(s))
        self._select_cards(
            [s for s in earlier if self._tombstones.matching(s.card.text, "")], until
        )
        return self

    def select_turns(self, turns: Sequence[Logged]) -> Self:
        """Turns that the user has taken back, and the cards that came from them."""
        said = defaultdict(list)
        for logged in turns:
            turn, session = logged.turn, logged.session
            said[session, dates.time_of(turn.at)].append(Statement(turn.text))
            hashes = self._tombstones.hashes(turn.text)
            self._tombstones.items.append(Tombstone("", hashes, time.time(), session))
            self._taken_back.append(Logged(logged.position, session, Turn(turn.id, "user", "")))
        cards = [
            stored
            for stored in self._catalog
            if (texts := said.get((stored.card.source, stored.card.created)))
            and Statement(stored.card.text).retells(texts)
        ]
        self._select_cards(cards, time.time())
        return self

    def _select_cards(self, cards: list[StoredCard], at: float) -> None:
        """These cards, and the summaries whose titles retell them."""
        self._for_review = [stored for stored in cards if not self._may_change(stored)]
        cards = list(filter(self._may_change, cards))
        for stored in cards:
            if (card := stored.card).type != "session":
                project = "" if stored.store.is_personal else self._project
                hashes = self._tombstones.hashes(card.text)
                tombstone = Tombstone(project, hashes, at, card.source, said_at=card.created)
                self._tombstones.items.append(tombstone)
        for summary in filter(self._is_own_summary, self._catalog):
            title = summary.card.title
            if self._tombstones.removed_from(title, summary.card.source) != title:
                cards.append(summary)
        self._cards = list(dict.fromkeys(cards))

    def _may_change(self, stored: StoredCard) -> bool:
        if not self._unattended or stored.store.is_draft or stored.store.is_pending:
            return self._editor.may_change(stored)
        is_automatic = bool(stored.card.source)
        return is_automatic and is_replaceable(self._workspace, stored.store, stored.name)

    def _is_own_summary(self, stored: StoredCard) -> bool:
        card = stored.card
        return card.type == "session" and bool(card.source) and self._may_change(stored)

    def _belongs_here(self, stored: StoredCard) -> bool:
        """In a project, a personal card goes only if one of the project's sessions wrote it."""
        if self._in_project:
            return not stored.store.is_personal or stored.card.source in self._sessions
        return stored.store.is_personal

    @cached_property
    def _sessions(self) -> set[str]:
        return {session.id for session in sessions.of_project(self._db, self._project)}

    def selected(self) -> views.Forgotten:
        """Only the cards. Unlike `describe`, it does not read the log."""
        cards = [stored.id for stored in self._cards if stored.card.type != "session"]
        return views.Forgotten(cards, for_review=[stored.id for stored in self._for_review])

    def describe(self) -> views.Forgotten:
        sources = {stored.card.source for stored in self._cards}
        turns = len(self._passages)
        if self._log:
            sources -= self._sessions
            turns += purge.count_turns(self._db, self._project, *self._log)
        return views.Forgotten(
            cards=[stored.id for stored in self._cards],
            files=sorted(legible(str(store.root / name)) for store, name in self._files),
            turns=turns,
            edited=list(self._edits),
            for_review=[stored.id for stored in self._for_review],
            in_git=self._in_git(),
            revived=self._orphans.get(None, []),
            still_logged=purge.logged_sessions(self._db, sources),
        )

    def carry_out(self) -> views.Forgotten:
        """The cards' files go last, so that an interrupted command can be run again."""
        editor, forgotten, edits = self._editor, self.describe(), list(self._edits.values())
        editor.check_effects(Plan(edits, list(map(writer.removal, self._cards))))
        editor.apply(Plan(edits), self._workspace.stores)
        with self._db.transaction():
            self._purge()
        for store, name in self._files:
            editor.apply(Plan([], [Removal(store.kind, name)]), {store.kind: store})
        self._db.flush()
        editor.index.refresh()  # so that the cache holds the edited cards as they are now
        cache.prune(_CACHE_PATIENCE_SECONDS)
        return forgotten

    def _purge(self) -> None:
        db, project = self._db, self._project
        reversals = [
            purge.replace_turns(db, self._passages),
            purge.erase_quotes(db, project, self._tombstones),
            purge.erase_ids(db, project, [stored.id for stored in self._cards]),
        ]
        if not self._taken_back:  # what was taken back is often said again, and may then be kept
            reversals.append(purge.save_tombstones(db, self._tombstones))
        if self._editor.undo:
            self._editor.undo.rows += reversals
        for stored in self._for_review:
            self._workspace.usage.update(stored.id, muted=True, review="retracted")
        if self._log:
            self._skip_unread_turns(*self._log)
            purge.erase_log(db, project, *self._log)
        if self._everything:
            purge.erase_usage(db, project if self._in_project else "")

    def _skip_unread_turns(self, session_id: str, before: float) -> None:
        """Or a session that is still open would log them when it ends."""
        log, limit = Log(self._db, self._project), dates.iso(min(before, time.time() + dates.DAY))
        for session in sessions.unfinished(self._db, self._project):
            if session_id in ("", session.id):
                with contextlib.suppress(OSError):
                    turns = read_transcript(locate(session.transcript) or Path()).turns
                    log.skip(session.id, [turn for turn in turns if turn.at < limit])

    @cached_property
    def _passages(self) -> list[Logged]:
        """The logged turns that say what is forgotten, each without those sentences."""
        if self._taken_back or not self._tombstones.items:
            return self._taken_back
        searched, found = [self._project], []
        if any(not tombstone.project for tombstone in self._tombstones.items):  # a personal card
            searched = [project.id for project in projects.every(self._db)]
        erased_whole = self._log[0] if self._log else None
        for logged in (each for project in searched for each in Log(self._db, project).every()):
            later = self._tombstones.since(dates.time_of(logged.turn.at) - 1)
            turn = later.removed_from_turn(logged.turn, logged.session)
            if turn != logged.turn and logged.session != erased_whole:
                found.append(Logged(logged.position, logged.session, turn))
        return found

    @cached_property
    def _edits(self) -> dict[str, Write]:
        """By id, the cards that stay but name or retell one that goes."""
        going, edits = {stored.id for stored in self._cards}, {}
        for stored in self._catalog:
            card, body = stored.card, stored.card.body
            names = [name for name in card.supersedes if name not in going]
            names += self._orphans.get(stored, [])
            if self._is_own_summary(stored):
                body = _LINK_LINE.sub(lambda link: "" if link[1] in going else link[0], body)
                body = self._tombstones.removed_from(body, card.source).strip()
            is_changed = (tuple(names), body) != (card.supersedes, card.body)
            if is_changed and stored.id not in going and self._may_change(stored):
                edits[stored.id] = _edit(stored, names, body)
        return edits

    @cached_property
    def _orphans(self) -> dict[StoredCard | None, list[str]]:
        """The cards that only forgotten ones supersede, by the later card that takes them over.

        Those under None come back into recall.
        """
        found: dict[StoredCard | None, list[str]] = defaultdict(list)
        going = set(self._cards)
        olds = {old: stored for stored in self._cards for old in self._catalog.predecessors(stored)}
        for old, stored in olds.items():
            if old not in going and set(self._catalog.successors(old)) <= going:
                found[self._first_to_stay(stored, going)].append(old.id)
        return found

    def _first_to_stay(self, stored: StoredCard, going: set[StoredCard]) -> StoredCard | None:
        later: StoredCard | None = stored
        passed = set()  # hand-written cards can supersede each other in a ring
        while later and later in going:
            passed.add(later)
            later = next((s for s in self._catalog.successors(later) if s not in passed), None)
        return later

    @cached_property
    def _files(self) -> list[tuple[Store, str]]:
        """With every worktree's copy. `--all` also takes withheld and half-written files."""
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
        if self._unattended or not shared or not (checkout := self._workspace.checkout):
            return []
        history = ("--all", "--reflog", "--no-renames", "--format=", "--name-only")
        held = {
            *git_paths(checkout.root, "log", *history, "--", MEMORY_FOLDER),
            *git_paths(checkout.root, "ls-files", MEMORY_FOLDER),
        }
        return [stored.id for stored in shared if f"{MEMORY_FOLDER}/{stored.name}" in held]


def _edit(stored: StoredCard, supersedes: list[str], body: str) -> Write:
    card, text = stored.card, writer.text_of(stored)
    if tuple(supersedes) != card.supersedes:
        text = front_matter.with_field(text, "supersedes", supersedes)
    if body != card.body:
        # A summary's tags and cues were made from its body.
        emptied = {name: () for name in ("tags", "cues") if getattr(card, name)}
        text = front_matter.with_body(with_fields(text, emptied), body)
    return writer.edit(stored, text)
