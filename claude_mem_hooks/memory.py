"""The one API under the hooks, the command line and Python programs."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from claude_mem_hooks import checkout, paths, views
from claude_mem_hooks.cards.card import TYPES, Card, CardType
from claude_mem_hooks.cards.catalog import Filed
from claude_mem_hooks.curation import editing, history
from claude_mem_hooks.curation.browse import Browser
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.recall import brief, drift, injection, query, vectors
from claude_mem_hooks.recall.embedding.model import is_installed
from claude_mem_hooks.recall.host import Host
from claude_mem_hooks.recall.index import Index
from claude_mem_hooks.recall.ranking import Hit
from claude_mem_hooks.recall.recaller import GIVEN, Recaller
from claude_mem_hooks.state import prompts
from claude_mem_hooks.workspace import Home, Workspace


class Memory:
    """A project's cards together with one user's personal cards.

    `project` is any folder in the project. `user` names one of an application's users, whose
    personal cards no other user sees. With neither, the project is that of the current folder.
    Expected failures raise `CmhError`.
    """

    def __init__(
        self, project: str | os.PathLike[str] | None = None, user: str | None = None
    ) -> None:
        if project is not None and not os.path.isdir(project):
            raise CmhError(f"{os.fspath(project)} is not a folder")
        if project is None:
            found = checkout.find(".") if user is None else None
        else:
            found = checkout.find(Path(project)) or checkout.Checkout(Path(project).resolve())
        self._host = Host(Home(user))
        self.workspace = Workspace(self._host.home, found)

    @classmethod
    def hosted(cls, host: Host, found: checkout.Checkout | None) -> "Memory":
        """For a server, which keeps its indexes between requests."""
        memory = cls.__new__(cls)
        memory._host, memory.workspace = host, Workspace(host.home, found)
        return memory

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
        from claude_mem_hooks.curation import remember

        workspace = self.workspace
        default: CardType = "preference" if personal and not bucket else "fact"
        personal = personal or bool(bucket) or not workspace.checkout or workspace.home.is_app_user
        workspace.register()
        with workspace.lock(), self.browser() as browser:
            fields = Card(
                type=_checked_type(type or default),
                key=key,
                scope=scope,
                tags=tuple(tags),
                files=tuple(files),
                entities=tuple(entities),
                importance=importance,
                ttl=ttl,
                supersedes=tuple(browser.find(name).id for name in supersedes),
                pinned=pinned,
            )
            card = remember.compose(workspace, text, fields)
            shelf, folder = remember.destination(workspace, card, personal=personal, bucket=bucket)
            repeated, replaced = remember.related(self.index(), card, shelf)
            hidden = card.text.count("[redacted:") > text.count("[redacted:")
            if repeated:
                workspace.marks.repeated(repeated.id)
                return views.Remembered(browser.describe(repeated), known=True, redacted=hidden)
            if replaced:
                card = replace(card, key=replaced.card.key, supersedes=(replaced.id,))
            card_id = remember.write(workspace, card, shelf, folder)
        return views.Remembered(self.card(card_id), False, list(card.supersedes), hidden)

    def recall(self, prompt: str, *, session: str | None = None) -> views.Recollection:
        """The few cards that bear on a prompt, or none. A `session` is given each card once."""
        given = prompts.given(self.workspace.db, session) if session else set()
        recollection = self.preview(prompt, given=given)
        self.note_given(recollection, session)
        return recollection

    def preview(
        self, prompt: str, *, folder: str = "", given: set[str] | None = None
    ) -> views.Recollection:
        """What `recall` would give for a prompt typed in `folder`, without counting it as used."""
        with self.recaller() as recaller:
            hits, verdicts = recaller.choose(query.parse(prompt), folder, given or ())
            recollection = self.present(recaller, hits)
        fitted = {card.id for card in recollection.cards}
        for verdict in verdicts:
            if verdict.outcome == GIVEN and verdict.card not in fitted:
                verdict.outcome = "past recall_max_tokens"
        return replace(recollection, verdicts=verdicts)

    def forget(
        self,
        *ids: str,
        session: str = "",
        before: str = "",
        all: bool = False,
        confirm: Callable[[views.Forgotten], bool] = lambda going: True,
    ) -> views.Forgotten:
        """Delete cards with their traces: named ones, a session's, those `before` a date, or `all`.

        `confirm` sees what would go; if it returns False, nothing does.
        """
        from claude_mem_hooks.curation.forget import Forgetting

        self.workspace.register()
        forgetting = Forgetting(self.workspace, self.index(), ids, session, before, all)
        if confirm(going := forgetting.describe()):
            with self.workspace.lock():
                # A job may have written more while the user was thinking.
                forgetting = Forgetting(self.workspace, self.index(), ids, session, before, all)
                forgetting.carry_out()
        return going

    def review(
        self, *, apply: bool | Callable[[views.Finding], bool] = False, use_model: bool = True
    ) -> list[views.Finding]:
        """Find duplicates, contradictions, secrets, and stale, expired or pending cards.

        `apply` makes the proposed changes: all of them, or those for which it returns True.
        """
        from claude_mem_hooks.curation import review

        self.survey()
        findings = []
        for proposal in review.propose(self.workspace, self.index(), use_model=use_model):
            finding = review.describe(self.workspace, proposal)
            if proposal.changes and (apply(finding) if callable(apply) else apply):
                with self.workspace.lock():
                    review.apply(proposal.changes)
                finding.applied = True
            findings.append(finding)
        if any(finding.applied for finding in findings):
            self.index()  # so that the cache drops a secret that was just removed
        return findings

    def update(self, id: str, fields: Mapping[str, object]) -> views.CardInfo:
        """Change fields of a card's front matter. Every other line stays as it is."""
        with self._changing(id) as filed:
            editing.save(filed, editing.with_fields(editing.text_of(filed), fields))
        return self.card(filed.id)

    def read(self, id: str) -> views.CardFile:
        """A card's file as it is on disk, front matter included."""
        with self.browser() as browser:
            filed = browser.find(id)
            return views.CardFile(editing.text_of(filed), filed.digest)

    def rewrite(self, id: str, file: views.CardFile) -> views.CardInfo:
        """Replace a card's file with redacted text, unless it has changed since `read` gave it."""
        with self._changing(id) as filed:
            editing.save(filed, editing.checked(self.workspace.redact(file.text)), file.version)
        return self.card(filed.id)

    def approve(self, id: str) -> views.CardInfo:
        """Put a pending card into recall."""
        with self._changing(id) as filed:
            editing.approve(self.workspace, self.index().catalog, filed)
        return self.card(filed.id)

    def share(self, *ids: str) -> None:
        """Move private cards into `.memory/`."""
        with self.workspace.lock(), self.browser() as browser:
            for filed in [browser.find(id) for id in ids]:
                editing.share(self.workspace, filed)

    def mute(self, id: str, *, muted: bool = True) -> views.CardInfo:
        """Hide a card from this user, or stop hiding it."""
        with self._changing(id) as filed:
            self.workspace.marks.mute(filed.id, muted)
        return self.card(filed.id)

    def search(self, text: str, *, limit: int = 10, all: bool = False) -> list[views.CardInfo]:
        """Cards by relevance, with no threshold. `all` adds those that are out of recall."""
        with self.recaller() as recaller:
            browser = Browser(self.workspace, recaller.index.catalog)
            hits = recaller.search(text, limit, everything=all)
            return [browser.describe(hit.filed, hit) for hit in hits]

    def search_sessions(self, text: str, *, limit: int = 10) -> list[views.Passage]:
        return history.search_logs(self.workspace, text, limit)

    def cards(
        self, filter: views.Filter | None = None, *, limit: int | None = None, offset: int = 0
    ) -> list[views.CardInfo]:
        """Cards by their fields, newest first."""
        wanted = filter or views.Filter()
        _checked_type(wanted.type or "fact")
        with self.browser() as browser:
            return [browser.describe(filed) for filed in browser.select(wanted)[offset:][:limit]]

    def card(self, id: str) -> views.CardInfo:
        with self.browser() as browser:
            return browser.describe(browser.find(id))

    def show(self, id: str) -> views.Shown:
        """A card with its neighbours, and with what has changed in the code that it cites."""
        with self.browser() as browser:
            filed = browser.find(id)
            remarks = drift.Drift(self.workspace).remarks(filed)
            return views.Shown(browser.describe(filed), browser.neighbours(filed), remarks)

    def source(self, id: str) -> list[views.Passage]:
        """The passages of its session's log that a card came from."""
        card = self.card(id)
        return history.search_logs(self.workspace, card.text, 3, card.source) if card.source else []

    def profile(self) -> list[views.CardInfo]:
        """The user's lasting preferences."""
        with self.browser() as browser:
            found = browser.select(views.Filter(type="preference"))
            return [browser.describe(filed) for filed in found if brief.is_profile(filed)]

    def private_cards(self) -> list[views.CardInfo]:
        """Those that `share: manual` keeps out of `.memory/`."""
        with self.browser() as browser:
            found = browser.select(views.Filter(status="all"))
            return [browser.describe(filed) for filed in found if filed.shelf.kind == "private"]

    def stats(self) -> views.Stats:
        with self.browser() as browser:
            return browser.stats()

    def why(self, *, count: int = 5) -> views.Why:
        """What the last prompts were given, and what came of the last sessions."""
        return history.why(self.workspace, count)

    # The rest serves this package's own interfaces, and may change.

    def index(self) -> Index:
        return self._host.index_for(self.workspace)

    def embed(self, patience: float) -> tuple[int, int]:
        """Work on the vectors for up to so many seconds. Returns how many lack, and of how many."""
        index = self.index()
        if not (self.workspace.settings.semantic and is_installed(paths.models_folder())):
            return 0, 0
        if (
            not self._host.runtime.encoder_for(index, patience)
            and not self._host.runtime.is_loading
        ):
            return 0, 0
        return vectors.count_missing(index), int(index.present().sum())

    def survey(self) -> None:
        """Check what the cards cite against the code."""
        index = self.index()
        with index.lock:
            cards = [filed.card for filed in index.catalog if not filed.shelf.is_personal]
        drift.survey(self.workspace, cards)

    @contextlib.contextmanager
    def _changing(self, id: str) -> Iterator[Filed]:
        self.workspace.register()
        with self.workspace.lock(), self.browser() as browser:
            yield browser.find(id)

    @contextlib.contextmanager
    def browser(self) -> Iterator[Browser]:
        index = self.index()
        with index.lock:
            yield Browser(self.workspace, index.catalog)

    @contextlib.contextmanager
    def recaller(self, *, by_meaning: bool = True) -> Iterator[Recaller]:
        index, settings = self.index(), self.workspace.settings
        wanted = by_meaning and settings.semantic and len(index.catalog)
        encoder = self._host.runtime.encoder_for(index) if wanted else None
        with index.lock:
            yield Recaller(self.workspace, settings, index, encoder)

    def present(
        self, recaller: Recaller, hits: Sequence[Hit], notes: Sequence[injection.Block] = ()
    ) -> views.Recollection:
        if not hits and not notes:
            return views.Recollection()
        remarks = drift.Drift(self.workspace).remarks
        blocks = [*notes, *(injection.card_block(hit, remarks) for hit in hits)]
        text, fitted = injection.render(blocks, recaller.settings.recall_max_tokens)
        browser = Browser(self.workspace, recaller.index.catalog)
        return views.Recollection(
            text, [browser.describe(hit.filed, hit) for hit in hits if hit.filed in fitted]
        )

    def note_given(
        self, recollection: views.Recollection, session: str | None, agent: str = ""
    ) -> None:
        if ids := [card.id for card in recollection.cards]:
            with self.workspace.db.transaction():
                self.workspace.marks.recalled(ids)
                if session:
                    prompts.give(self.workspace.db, session, agent, ids)


def _checked_type(name: str) -> CardType:
    if name not in TYPES:
        raise CmhError(f"unknown type `{name}`; the types are {', '.join(TYPES)}")
    return name
