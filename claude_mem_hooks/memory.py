"""The one API under the hooks, the command line and Python programs."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from claude_mem_hooks import files, health, views
from claude_mem_hooks.cards import SHORT_LIVED_TTL, Card, CardType, writer
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.cards.records import Batch, Shelf
from claude_mem_hooks.config import Settings
from claude_mem_hooks.curation import (
    Browser,
    editing,
    overview,
    search_logs,
    tokens_by_day,
    why,
)
from claude_mem_hooks.db import claude_mem, jobs, projects, sessions
from claude_mem_hooks.db.usage import HIDDEN_PROMPT, NONE_INJECTED, Injected, injected
from claude_mem_hooks.distill import consent
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.project import Checkout, find_checkout
from claude_mem_hooks.search import brief, render, select, staleness
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.retriever import BackgroundEmbedder, IndexPool, KeywordsOnly, Retriever
from claude_mem_hooks.workspace import Home, Workspace

if TYPE_CHECKING:
    from claude_mem_hooks.curation.evaluation import TradeOff
    from claude_mem_hooks.distill.commands import History, Redo

_INDEX_KEPT_SECONDS = 600


class Memory:
    """A project's cards together with one user's personal cards.

    `project` is any folder in the project. `user` names one of an application's users, whose
    personal cards no other user sees. With neither, the project is that of the current folder.
    Expected failures raise `CmhError`. docs/python.md has examples.
    """

    _folder = ""  # where in the project it was opened, which decides the scope
    _undo: editing.Undo | None = None

    def __init__(
        self, project: str | os.PathLike[str] | None = None, user: str | None = None
    ) -> None:
        if project is not None and not os.path.isdir(project):
            raise CmhError(f"{os.fspath(project)} is not a folder")
        if project is None:
            found = find_checkout(".") if user is None else None
        else:
            found = find_checkout(Path(project)) or Checkout(Path(project).resolve())
        self._pool = IndexPool(Home(user))
        self.workspace = Workspace(self._pool.home, found)
        self._folder = self.workspace.relative(os.path.abspath(project or "."))

    # Recalling and reading. docs/python.md describes this part and the next.

    def recall(self, prompt: str, *, session: str | None = None) -> views.Recollection:
        """The cards for a prompt, in full or named, or none. A `session` gets each card once."""
        seen = injected(self.workspace.db, session) if session else NONE_INJECTED
        chosen, recollection = self._recall(prompt, self._folder, seen)
        select.record(self.workspace, chosen, session)
        return recollection

    def preview(self, prompt: str, *, folder: str = "") -> views.Recollection:
        """What `recall` would give for a prompt typed in `folder`, without counting it as used."""
        return self._recall(prompt, folder, NONE_INJECTED)[1]

    def _recall(
        self, prompt: str, folder: str, seen: Injected
    ) -> tuple[select.Selection, views.Recollection]:
        with self._retriever(folder) as retriever:
            chosen = select.for_prompt(retriever, select.Prompt(prompt), select.Focus(), seen)
            chosen = render.for_model(retriever, chosen)
            recollection = Browser(self.workspace, retriever.index.catalog).recollection(chosen)
            recollection.verdicts = render.verdicts(chosen)
            render.add_shared_words(retriever.index, prompt, recollection.verdicts)
        return chosen, recollection

    def brief(self) -> views.Recollection:
        """What a new session would be given at its start, without counting it as used."""
        with self._retriever(self._folder, by_meaning=False) as retriever:
            chosen = render.for_model(retriever, select.Selection(brief.for_session(retriever)))
            return Browser(self.workspace, retriever.index.catalog).recollection(chosen)

    def search(self, text: str, *, limit: int = 10, all: bool = False) -> list[views.CardInfo]:
        """Cards by relevance, with no threshold. `all` adds those that are not recalled."""
        with self._retriever() as retriever:
            browser = Browser(self.workspace, retriever.index.catalog)
            hits = retriever.search(text, limit, everything=all)
            return [browser.describe(hit.stored, hit) for hit in hits]

    def search_sessions(self, text: str, *, limit: int = 10) -> list[views.Passage]:
        """The best passages of this project's session logs."""
        return search_logs(self.workspace, text, limit)

    def cards(
        self, filter: views.Filter | None = None, *, limit: int | None = None, offset: int = 0
    ) -> list[views.CardInfo]:
        """Cards by their fields, newest first."""
        with self._browser() as browser:
            return browser.describe_all(browser.select(filter or views.Filter())[offset:][:limit])

    def card(self, id: str) -> views.CardInfo:
        """A card by its id, its path, or an ending of its id that no other has."""
        with self._browser() as browser:
            return browser.describe(browser.find(id))

    def show(self, id: str) -> views.Shown:
        """A card with its related cards, and with what has changed in the code that it cites."""
        with self._browser() as browser:
            stored = browser.find(id)
            remarks = staleness.Staleness(self.workspace).remarks(stored)
            return views.Shown(browser.describe(stored), browser.neighbours(stored), remarks)

    def read(self, id: str) -> views.CardFile:
        """A card's file as it is on disk, front matter included."""
        with self._browser() as browser:
            stored = browser.find(id)
            return views.CardFile(writer.text_of(stored), stored.digest)

    def source(self, id: str) -> list[views.Passage]:
        """The passages of its session's log that a card came from."""
        card = self.card(id)
        return search_logs(self.workspace, card.text, 3, card.source) if card.source else []

    def profile(self) -> list[views.CardInfo]:
        """The user's lasting preferences."""
        with self._browser() as browser:
            found = browser.select(views.Filter(type="preference"))
            return browser.describe_all(filter(brief.is_profile, found))

    def drafts(self) -> list[views.CardInfo]:
        """The drafts to share, oldest first: no summaries, and none kept private."""
        with self._browser() as browser:
            return browser.describe_all(browser.drafts())

    def stats(self) -> views.Stats:
        """Counts of cards, sessions, jobs and model tokens."""
        with self._browser() as browser:
            return browser.stats()

    def why(self, *, count: int = 5) -> views.Why:
        """What the last prompts were given, and what came of the last sessions."""
        found = why(self.workspace, count)
        with (index := self.index()).lock:
            for each in (each for each in found.prompts if each.prompt != HIDDEN_PROMPT):
                render.add_shared_words(index, each.prompt, each.verdicts)
        return found

    # Changing cards.

    def remember(
        self,
        text: str,
        *,
        type: CardType | None = None,
        tags: Sequence[str] = (),
        files: Sequence[str] = (),
        entities: Sequence[str] = (),
        key: str = "",
        scope: str = "",
        supersedes: Sequence[str] = (),
        importance: int = 3,
        ttl: int = 0,
        pinned: bool = False,
        personal: bool = False,
        bucket: str = "",
    ) -> views.Remembered:
        """Write a redacted card. A repeat strengthens the old card; a changed value supersedes it.

        The card is personal when asked for, with a `bucket`, outside a project, or for a `user`.
        """
        fields = Card(
            type=type or ("preference" if personal and not bucket else "fact"),
            key=key,
            scope=scope,
            tags=_several(tags),
            files=_several(files),
            entities=_several(entities),
            importance=importance,
            ttl=ttl,
            supersedes=_several(supersedes),
            pinned=pinned,
            told=True,
        )
        with self._editor() as editor:
            return editor.remember(text, fields, "user", personal=personal, bucket=bucket)

    def suggest(
        self,
        text: str,
        *,
        type: CardType = "fact",
        tags: Sequence[str] = (),
        files: Sequence[str] = (),
        supersedes: Sequence[str] = (),
    ) -> views.Remembered:
        """Write a draft for an agent. What only the user may decide is left pending."""
        if self.workspace.project.paused:
            raise CmhError("memory is paused in this project, so nothing was written")
        fields = Card(
            type=type,
            tags=_several(tags),
            files=_several(files),
            supersedes=_several(supersedes),
            source=writer.AGENT,
            ttl=SHORT_LIVED_TTL if type == "todo" else 0,
        )
        with self._editor() as editor:
            return editor.remember(text, fields, "agent", personal=type == "preference")

    def update(self, id: str, fields: Mapping[str, object]) -> views.CardInfo:
        """Change fields of a card's front matter. Every other line stays as it is."""
        with self._editor() as editor:
            return editor.update(id, fields)

    def rewrite(self, id: str, file: views.CardFile) -> views.CardInfo:
        """Edit a card's file, unless it has changed since `read` gave it.

        New secrets are redacted. Other lines, and the line ends, stay as they are.
        """
        with self._editor() as editor:
            return editor.rewrite(id, file)

    def approve(self, id: str, *, as_draft: bool = False) -> views.CardInfo:
        """Accept a pending card: `as_draft`, or else where the `share` setting says."""
        with self._editor() as editor:
            return editor.approve(id, as_draft=as_draft)

    def share(self, *ids: str) -> None:
        """Move drafts to where Git sees them."""
        with self._editor() as editor:
            editor.share(ids)

    def keep_private(self, *ids: str) -> None:
        """Leave drafts where they are, and do not offer them for sharing again."""
        with self._editor() as editor:
            editor.keep_private(ids)

    def mute(self, id: str, *, muted: bool = True) -> views.CardInfo:
        """Hide a card from this user, or stop hiding it."""
        with self._editor() as editor:
            return editor.mute(id, muted=muted)

    def drop(self, *ids: str) -> views.Forgotten:
        """Forget drafts or pending cards, and refuse any other card."""
        with self._editor() as editor:
            drafts = editor.draft_ids(ids)
        return self.forget(*drafts)

    def forget(
        self,
        *ids: str,
        session: str = "",
        before: str = "",
        all: bool = False,
        about: str = "",
        confirm: Callable[[views.Forgotten], bool] | None = None,
        dry_run: bool = False,
    ) -> views.Forgotten:
        """Delete cards, and their text in the logs and summaries.

        These are the named ones, a session's, those `before` a date, those `about` a subject, or
        `all`. `confirm` sees what would go; if it returns False, nothing does. A `dry_run` only
        returns what would go.
        """
        from claude_mem_hooks.review.forget import Forgetting

        wanted = ids, session, before, about, all
        if confirm or dry_run:
            with self._editor() as editor:
                going = Forgetting(editor).select(*wanted).describe()
            if dry_run:
                return going
            if confirm and not confirm(going):
                return views.Forgotten()
        with self._editor() as editor:  # select again: a job may have written meanwhile
            return Forgetting(editor).select(*wanted).carry_out()

    def review(
        self, *, apply: bool | Callable[[views.Finding], bool] = False, use_model: bool = True
    ) -> list[views.Finding]:
        """Find duplicates, contradictions, secrets, and stale, expired or pending cards.

        `apply` makes the proposed changes: all of them, or those for which it returns True.
        """
        from claude_mem_hooks import review
        from claude_mem_hooks.distill import llm

        self.scan_staleness()
        agreed = apply if callable(apply) else lambda finding: bool(apply)
        has_model = use_model and self.workspace.settings.distiller not in (None, "local")
        ask = partial(llm.ask, self.workspace) if has_model else None
        return review.run(self.workspace, self.index, agreed, ask)

    # The rest serves this package's own interfaces, and may change. First, other ways to open it.

    @classmethod
    def with_pool(cls, pool: IndexPool, workspace: Workspace) -> "Memory":
        """For a server, which keeps its indexes between requests."""
        memory = cls.__new__(cls)
        memory._pool, memory.workspace = pool, workspace
        return memory

    @classmethod
    def around(
        cls, folder: Path | str | None, *, embedder: Literal["background", "none"] = "none"
    ) -> "Memory":
        """The project that holds a folder. Without one, the personal cards alone."""
        pool = IndexPool(Home(), KeywordsOnly() if embedder == "none" else BackgroundEmbedder())
        return cls.with_pool(pool, Workspace(pool.home, find_checkout(folder) if folder else None))

    def roots(self) -> list[str]:
        """The folders of this user's projects, this one first; "" stands for no project."""
        known = sorted(project.root for project in projects.every(self.workspace.db))
        found = [self.workspace.checkout, *map(find_checkout, filter(os.path.isdir, known)), None]
        return list(dict.fromkeys(str(each.root) if each else "" for each in found))

    def at(self, root: str) -> "Memory":
        """One of the `roots`. It shares this one's indexes, and those out of use are dropped."""
        self._pool.release_unused(_INDEX_KEPT_SECONDS)
        checkout = find_checkout(root) if root else None
        return self.with_pool(self._pool, Workspace(self._pool.home, checkout))

    @property
    def checkout(self) -> Checkout | None:
        return self.workspace.checkout

    def require_checkout(self) -> Checkout:
        return self.workspace.require_checkout()

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    # For the viewer.

    def overview(self) -> views.Overview:
        with self._browser() as browser:
            return overview.overview(browser, self.index())

    def page(self, filter: views.Filter | None, text: str, offset: int, limit: int) -> views.Page:
        """Cards with what they replaced. With no filter, those that wait for a decision."""
        found = self._matching(filter, text)
        with self._browser() as browser:
            return overview.page(browser, found, offset, limit)

    def weeks(self, filter: views.Filter) -> list[views.Week]:
        return overview.weeks(self._matching(filter, ""))

    def graph(self, filter: views.Filter, text: str, centre: str) -> views.Graph:
        """Around a card, or else around the best matches for a text, or else of all that pass."""
        found = [] if centre else self._matching(filter, text)
        with self._browser() as browser:
            if stored := browser.catalog.get(centre):
                return overview.graph_around(browser, [stored])
            return (overview.graph_around if text.strip() else overview.graph_of)(browser, found)

    def _matching(self, filter: views.Filter | None, text: str) -> list[StoredCard]:
        """Newest first, or for a search the best first."""
        with self._browser() as browser:
            found = browser.select(filter) if filter else browser.waiting()
        if not text.strip():
            return found
        with self._retriever() as retriever:
            return overview.best_matches(retriever, found, text)

    def details(self, id: str) -> views.Details:
        """The card of exactly this id."""
        with self._browser() as browser:
            return overview.details(browser, id)

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        """The titles of the cards that have exactly these ids."""
        found = map(self.index().catalog.get, ids)
        return {stored.id: stored.card.headline for stored in found if stored}

    def spending(self, days: int) -> list[views.Day]:
        return tokens_by_day(self.workspace, days)

    @contextlib.contextmanager
    def undoable(self, *, ask_first: bool) -> Iterator[editing.Undo]:
        """Save what the calls inside replace, for `revert`.

        With `ask_first`, one that would change what else is recalled raises `SideEffectsError`.
        """
        self._undo = editing.Undo(ask_first)
        try:
            yield self._undo
        finally:
            self._undo = None

    def revert(self, undo: editing.Undo) -> None:
        """Put files back byte for byte, and all else with them, unless one has changed since."""
        with self._editor():
            editing.revert(self.workspace, undo)

    # For single commands, the importers and the MCP server.

    def has_card(self, name: str) -> bool:
        """Whether one card or several answer to this id, path or ending."""
        with self._browser() as browser:
            return bool(browser.matching(name))

    def problems(self) -> list[tuple[Path, str]]:
        """What is wrong in the card files."""
        found = self.index().problems()
        return [(store.root / name, f"line {p.line}: {p.text}") for store, name, p in found]

    def evaluate(self, labels: Path) -> "list[TradeOff]":
        from claude_mem_hooks.curation import evaluation

        labelled = evaluation.read_labels(labels)
        with self._retriever() as retriever:
            return evaluation.trade_off(retriever, labelled)

    def embed(self, timeout: float) -> tuple[int, int]:
        """Work on the vectors for up to so many seconds. Returns how many are missing, of all."""
        return self._pool.embed(self.workspace, timeout)

    def scan_staleness(self) -> None:
        """Check what the cards cite against the code."""
        staleness.scan(self.workspace, self.index())

    def export_cards(self, *, personal: bool = False) -> Batch:
        """The project's card files, as they are. `personal` adds the user's own."""
        from claude_mem_hooks.curation import importing

        return importing.export(self.workspace, personal=personal)

    def import_cards(
        self,
        batch: Batch,
        *,
        personal: bool = False,
        dry_run: bool = False,
        track: Callable[[Sequence[Any], str], Iterable[Any]] | None = None,
    ) -> views.ImportReport:
        """Add the records that are not here yet. `track` wraps each step's items."""
        from claude_mem_hooks.curation import importing

        return importing.run(self.workspace, batch, personal=personal, dry_run=dry_run, track=track)

    def store_folders(self) -> dict[Path, Shelf]:
        stores = self.workspace.stores.items()
        return {s.root.resolve(): "project" if kind == "main" else kind for kind, s in stores}

    read_claude_mem = staticmethod(claude_mem.read_table)

    frame = staticmethod(render.frame)

    # For installing, and for `cmh doctor`.

    @property
    def is_on(self) -> bool:
        """Whether this user's sessions in the project are logged."""
        return bool(self.workspace.project.capture)

    def create_folder(self) -> Path:
        editing.create_memory_folder(root := self.require_checkout().root)
        return root / files.MEMORY_FOLDER

    def turn_on(self) -> Path:
        """Create `.memory/`, which it returns, and log this user's sessions from now on."""
        folder = self.create_folder()
        consent.turn_on(self.workspace)
        return folder

    def turn_off(self) -> None:
        consent.turn_off(self.workspace)

    def projects(self) -> list[projects.Project]:
        return projects.every(self.workspace.db)

    def note_uninstalled(self, project_id: str) -> None:
        """The project has lost its hooks, so what is said there from now on is never logged."""
        consent.switch_off(self.workspace.db, project_id, "uninstalled")

    def original_settings(self, path: Path) -> Any:
        """What `install` saved about one of Claude Code's settings files."""
        return self.workspace.db.get("settings_before_install", ascii(path))

    def save_original_settings(self, path: Path, original: bytes) -> None:
        self.workspace.db.put("settings_before_install", original, ascii(path))

    def flush(self) -> None:
        """Bring the state database into one file, so that it can be copied."""
        self.workspace.db.flush()

    @staticmethod
    def fetch_model(tell: Callable[[str], None]) -> None:
        """Unless it is there. A failure goes to `tell`, since recall also works by keywords."""
        health.fetch_model(tell)

    def health(self, installed: float | None, *, call_model: bool) -> dict[str, views.Diagnosis]:
        return health.checks(self.workspace, self.index, installed, call_model=call_model)

    def scratch_card(self) -> contextlib.AbstractContextManager[str]:
        return health.scratch_card(self.workspace)

    # For distilling on the user's command. distill/commands.py describes each.

    def distil(self, transcripts: Sequence[Path], *, force: bool) -> Iterator[tuple[str, str]]:
        from claude_mem_hooks.distill import commands

        return commands.distil_files(self.workspace, transcripts, force=force)

    def past_sessions(self, *, force: bool) -> "History":
        from claude_mem_hooks.distill import commands

        return commands.past_sessions(self.workspace, force=force)

    def plan_redo(self, *, force: bool) -> "Redo":
        from claude_mem_hooks.distill import commands

        return commands.Redo(self.workspace, force=force)

    def retry_jobs(self, *, force: bool, this_key: bool) -> None:
        from claude_mem_hooks.distill import commands

        commands.retry(self.workspace, force=force, this_key=this_key)

    def queue_running(self, session: str) -> None:
        from claude_mem_hooks.distill import commands

        commands.queue_running(self.workspace, session)

    def set_paused(self, paused: bool) -> None:
        from claude_mem_hooks.distill import commands

        commands.set_paused(self.workspace, paused)

    def daily_token_limit(self) -> int:
        from claude_mem_hooks.distill import llm

        return llm.daily_limit(self.workspace)

    def unfinished_jobs(self) -> list[jobs.Job]:
        return jobs.of_project(self.workspace.db, self.workspace.project.id)

    def unread_sessions(self, queued_before: float) -> int:
        return len(sessions.overdue(self.workspace.db, self.workspace.project.id, queued_before))

    # For the daemon, and for the methods above. No interface calls these.

    def index(self) -> Index:
        return self._pool.index_for(self.workspace)

    @contextlib.contextmanager
    def _browser(self) -> Iterator[Browser]:
        index = self.index()
        with index.lock:
            yield Browser(self.workspace, index.catalog)

    def _retriever(
        self, cwd: str = "", *, by_meaning: bool = True
    ) -> contextlib.AbstractContextManager[Retriever]:
        return self._pool.retriever(self.workspace, cwd, by_meaning)

    @contextlib.contextmanager
    def _editor(self) -> Iterator[editing.Editor]:
        self.workspace.register()
        with self.workspace.lock(), (index := self.index()).lock:
            yield editing.Editor(self.workspace, index, self._undo)

    def retract(self, subject: str, *, dry_run: bool = False) -> views.Forgotten:
        """Drop the drafts on a subject. Shared cards on it are muted, and go to review."""
        from claude_mem_hooks.review.forget import Forgetting

        with self._editor() as editor:
            forgetting = Forgetting(editor, unattended=True).select_subject(subject)
            return forgetting.selected() if dry_run else forgetting.carry_out()


def _several(names: Sequence[str]) -> tuple[str, ...]:
    """A string is a sequence too, but `tags="db"` means one tag."""
    return (names,) if isinstance(names, str) else tuple(names)
