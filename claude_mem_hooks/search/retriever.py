"""What one request searches with, and what a process keeps between requests."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath

import numpy as np

from claude_mem_hooks import files
from claude_mem_hooks.cards.catalog import StoredCard, weight
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.config import Settings
from claude_mem_hooks.db import cache
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.project import run_git
from claude_mem_hooks.search import embedding
from claude_mem_hooks.search.bm25 import Mask
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.query import Query, parse
from claude_mem_hooks.search.rank import Embed, Hit, Ranking
from claude_mem_hooks.workspace import Home, Workspace

PROMPT_TOKENS, _SEARCH_TOKENS = 48, 128  # that are embedded; a prompt has about 5 ms for it
_LEAST_MEANING_TO_LIST = 0.25
_LOADED_AT_ONCE, _EMBEDDED_AT_ONCE = 500, 16  # vectors


class Embedder:
    """Loads the model on first use, and makes the vectors of an index while the caller waits."""

    def __init__(self) -> None:
        self.model: embedding.Model | None = None

    @property
    def is_loading(self) -> bool:
        return False

    def update(self, index: Index, timeout: float = 0) -> None:
        """Give each row its vector. Without a sound model, searches use keywords alone."""
        self._load()
        self._fill(index)

    def embed_soon(self, query: Query) -> Embed | None:
        """Start on a prompt's vector, if that can be done in the background."""
        return None

    def _load(self) -> None:
        if self.model is None and embedding.is_installed(files.models_folder()):
            with contextlib.suppress(CmhError):  # a damaged model, which `cmh doctor` reports
                self.model = embedding.Model(files.models_folder())

    def _fill(self, index: Index) -> None:
        """First all that is cached, then the rest. In small steps, so that searches go on."""
        while self.model and index.without_vectors():
            for step, model in (_LOADED_AT_ONCE, None), (_EMBEDDED_AT_ONCE, self.model):
                rows = index.without_vectors()
                for start in range(0, len(rows), step):
                    _fill_rows(index, rows[start : start + step], model)


def _fill_rows(index: Index, rows: list[int], model: embedding.Model | None) -> None:
    """From the model, or without one from the cache. Cards may change meanwhile."""
    with index.lock:
        owners = index.owners
        cards = {row: card for row in rows if row < len(owners) and (card := owners[row])}
        texts = {row: index.passages[row].embedded_text(cards[row].card) for row in cards}
    keys = {row: files.digest(f"{embedding.MODEL_ID}\n{text}") for row, text in texts.items()}
    if model:
        found = {keys[row]: model.encode(text).tobytes() for row, text in texts.items()}
    else:
        found = cache.load_vectors(keys.values())
    with index.lock:
        if index.owners is not owners:  # all rows were renumbered
            return
        done = [row for row in cards if owners[row] and keys[row] in found]
        for row in done:
            index.vectors.put(row, np.frombuffer(found[keys[row]], np.float32))
    if model:
        cache.save_vectors((keys[row], cards[row].digest, found[keys[row]]) for row in done)


class BackgroundEmbedder(Embedder):
    """For a server: a thread does the work, and a search uses the vectors that are ready."""

    def __init__(self) -> None:
        super().__init__()
        self._threads = weakref.WeakKeyDictionary[Index, threading.Thread]()
        self._prompts = ThreadPoolExecutor()
        self._starting, self._loading = threading.Lock(), threading.Lock()
        self._tried: files.Signature | None = None

    @property
    def is_loading(self) -> bool:
        """A model that failed to load is not tried again until it is reinstalled."""
        return _installed_model() not in (None, self._tried)

    def update(self, index: Index, timeout: float = 0) -> None:
        if not (index.without_vectors() if self.model else self.is_loading):
            return
        with self._starting:
            thread = self._threads.get(index)
            if not (thread and thread.is_alive()):
                thread = threading.Thread(target=super().update, args=[index], daemon=True)
                self._threads[index] = thread
                thread.start()
        thread.join(timeout)

    def embed_soon(self, query: Query) -> Embed | None:
        if not (self.model and query.has_topic):
            return None
        return self._prompts.submit(self.model.encode, query.text, PROMPT_TOKENS).result

    def _load(self) -> None:
        with self._loading:
            installed = _installed_model()
            try:
                super()._load()
            finally:
                self._tried = installed


def _installed_model() -> files.Signature | None:
    folder = embedding.model_folder(files.models_folder())
    return files.signature_of(folder / embedding.CHECKSUMS_FILE)


class KeywordsOnly(Embedder):
    def _load(self) -> None:
        pass


_SHARED_EMBEDDER = Embedder()  # so that a program with many users loads one model


class IndexPool:
    """The indexes that one process keeps for one user."""

    def __init__(self, home: Home, embedder: Embedder = _SHARED_EMBEDDER) -> None:
        self.home, self.embedder = home, embedder
        self._indexes: dict[tuple[Store, ...], tuple[Index, float]] = {}  # with the last use
        self._lock = threading.Lock()

    def index_for(self, workspace: Workspace) -> Index:
        """Brought up to date with the project's state and its files."""
        workspace.catch_up()
        stores = tuple(workspace.stores.values())
        with self._lock:
            index = self._indexes[stores][0] if stores in self._indexes else Index(stores)
            self._indexes[stores] = index, time.monotonic()
        index.refresh()
        return index

    def release_unused(self, seconds: float) -> None:
        with self._lock:
            limit = time.monotonic() - seconds
            self._indexes = {key: kept for key, kept in self._indexes.items() if kept[1] >= limit}

    @contextlib.contextmanager
    def retriever(self, workspace: Workspace, cwd: str, by_meaning: bool) -> Iterator["Retriever"]:
        index, settings, model = self.index_for(workspace), workspace.settings, None
        if by_meaning and settings.semantic and len(index.catalog):
            self.embedder.update(index)
            model = self.embedder.model
        with index.lock:
            yield Retriever(workspace, settings, index, model, cwd)

    def embed(self, workspace: Workspace, timeout: float) -> tuple[int, int]:
        """Work on the vectors for up to `timeout` seconds. Returns how many lack, of how many."""
        index = self.index_for(workspace)
        if workspace.settings.semantic and embedding.is_installed(files.models_folder()):
            self.embedder.update(index, timeout)
            if self.embedder.is_loading or self.embedder.model:
                return len(index.without_vectors()), int(index.existing().sum())
        return 0, 0


class Retriever:
    """The index as one user sees it in one folder, `cwd`. Use it while holding `index.lock`."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        index: Index,
        model: embedding.Model | None,
        cwd: str,
    ) -> None:
        self.workspace, self.settings, self.index = workspace, settings, index
        self._model, self.cwd = model, cwd
        self.now = time.time()

    def search(self, text: str, limit: int, *, everything: bool = False) -> list[Hit]:
        query = parse(text)
        among = self.index.existing() if everything else self.index.recallable(self.now)
        hits = Ranking(self.index, query, among, self.embed(query, _SEARCH_TOKENS))
        return sorted(filter(_is_worth_listing, islice(hits, limit)), key=lambda hit: -hit.odds)

    def embed(self, query: Query, tokens: int = PROMPT_TOKENS) -> Embed | None:
        if not self._model or not query.text:
            return None
        vector = self._model.encode(query.text, tokens)
        return lambda: vector

    @cached_property
    def facts(self) -> Mask:
        """The rows that a prompt may get. Summaries only answer questions about the past."""
        return self.index.recallable(self.now) & ~self.index.is_summary

    @cached_property
    def muted(self) -> set[str]:
        return set(self.workspace.usage.muted())

    def weights(self, cards: Collection[StoredCard]) -> dict[StoredCard, float]:
        """For ordering cards by importance, age and use."""
        if len(cards) < 2:
            return dict.fromkeys(cards, 1)
        usages = self.workspace.usage.of_each([stored.id for stored in cards])
        return {
            stored: weight(stored, usage, self.now, self.settings.half_life_days)
            for stored, usage in zip(cards, usages, strict=True)
        }

    def usable(self, cards: Iterable[StoredCard]) -> list[StoredCard]:
        """Of the cards that a rule has picked, those that may be injected here."""
        facts = (s for s in cards if s.card.type != "session" and self.is_active(s))
        return sorted(filter(self.in_scope, facts), key=lambda stored: stored.id)

    def is_active(self, stored: StoredCard) -> bool:
        status = self.index.catalog.status(stored, self.now)
        return status == "active" and stored.id not in self.muted

    def is_own(self, stored: StoredCard) -> bool:
        """A card in the repo may be a teammate's."""
        return not stored.store.in_repo or bool(self.workspace.usage.of(stored.id).written)

    def is_on(self, branch: str) -> bool:
        """True also when either branch is unknown."""
        return not branch or self._branch in (branch, "")

    def in_scope(self, stored: StoredCard) -> bool:
        """A card applies in its scope and above it. A scope that is no folder limits nothing."""
        scope, checkout = stored.card.scope, self.workspace.checkout
        if not scope or not checkout:
            return True
        here, there = self._folder, PurePosixPath(scope)
        related = here.is_relative_to(there) or there.is_relative_to(here)
        return related or not os.path.isdir(checkout.root / scope)

    @cached_property
    def _folder(self) -> PurePosixPath:
        return PurePosixPath(self.workspace.relative(self.cwd))

    @cached_property
    def _branch(self) -> str:
        """Empty with a detached HEAD or without Git. With reftable, only Git can read the name."""
        found = self.workspace.checkout
        if not found or not found.git_dir:
            return ""
        return found.branch() or (run_git(found.root, "branch", "--show-current") or "").strip()


def _is_worth_listing(hit: Hit) -> bool:
    assert hit.evidence
    return hit.evidence.keywords > 0 or (hit.evidence.meaning or 0) > _LEAST_MEANING_TO_LIST
