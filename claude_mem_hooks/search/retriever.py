"""What one request searches with, and what a process keeps between requests."""

import contextlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from claude_mem_hooks import files
from claude_mem_hooks.cards.catalog import StoredCard, weight
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.config import Settings
from claude_mem_hooks.db import cache
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.project import run_git
from claude_mem_hooks.search import query as queries
from claude_mem_hooks.search import rank
from claude_mem_hooks.search.bm25 import KeywordMatch, Scores
from claude_mem_hooks.search.embedding import MODEL_ID, is_installed
from claude_mem_hooks.search.entry import meaning_text
from claude_mem_hooks.search.index import Index, Mask, Vector
from claude_mem_hooks.search.rank import Embed, Hit, Ranking
from claude_mem_hooks.workspace import Home, Workspace

if TYPE_CHECKING:
    from claude_mem_hooks.search.embedding.encoder import Model

_CACHED_AT_ONCE, _EMBEDDED_AT_ONCE = 500, 16


def count_missing(index: Index) -> int:
    return len(_missing_rows(index))


def _missing_rows(index: Index) -> list[int]:
    with index.lock:
        lacking = index.present() & ~index.space.filled[: len(index.owners)]
    rows: list[int] = np.flatnonzero(lacking).tolist()
    return rows


def fill_vectors(index: Index, encoder: "Model") -> None:
    """Work in short steps, without the lock, so that searches go on meanwhile."""
    while rows := _missing_rows(index):
        unknown = []
        for start in range(0, len(rows), _CACHED_AT_ONCE):
            batch = _wanted(index, rows[start : start + _CACHED_AT_ONCE])
            cached = cache.load_vectors(want.key for want in batch)
            _attach(index, batch, cached)
            unknown += [want.row for want in batch if want.key not in cached]
        for start in range(0, len(unknown), _EMBEDDED_AT_ONCE):
            batch = _wanted(index, unknown[start : start + _EMBEDDED_AT_ONCE])
            made = {want.key: encoder.encode(want.text).tobytes() for want in batch}
            attached = _attach(index, batch, made)
            cache.store_vectors((want.key, want.owner.digest, made[want.key]) for want in attached)


class _Wanted:
    def __init__(self, index: Index, row: int) -> None:
        owner = index.owners[row]
        assert owner
        self.row, self.owner, self.passage = row, owner, index.passages[row]
        self.text = meaning_text(owner.card, self.passage)
        self.key = files.digest(f"{MODEL_ID}\n{self.text}")


def _wanted(index: Index, rows: list[int]) -> list[_Wanted]:
    with index.lock:
        return [
            _Wanted(index, row) for row in rows if row < len(index.owners) and index.owners[row]
        ]


def _attach(index: Index, batch: list[_Wanted], vectors: dict[str, bytes]) -> list[_Wanted]:
    """Rows may have moved or gone since the batch was taken."""
    with index.lock:
        still = [
            want
            for want in batch
            if want.key in vectors
            and want.row < len(index.owners)
            and index.owners[want.row] is want.owner
            and index.passages[want.row] is want.passage
        ]
        for want in still:
            index.space.put(want.row, np.frombuffer(vectors[want.key], np.float32))
    return still


if TYPE_CHECKING:
    from claude_mem_hooks.search.embedding.encoder import Model


class Embedder:
    def __init__(self) -> None:
        self.encoder: Model | None = None

    @property
    def is_loading(self) -> bool:
        return False

    def model_for(self, index: Index, patience: float = 0) -> "Model | None":
        """The model, or None to search by keywords alone. Here all vectors are waited for."""
        if encoder := self.load_model():
            fill_vectors(index, encoder)
        return encoder

    def embed_soon(self, text: str, tokens: int) -> "Callable[[], Vector] | None":
        """Start on a vector, where the model is loaded and other work can be done meanwhile."""
        return None

    def load_model(self) -> "Model | None":
        if self.encoder is None and is_installed(files.models_folder()):
            from claude_mem_hooks.search.embedding.encoder import Model

            with contextlib.suppress(CmhError):  # a damaged model: `cmh doctor` says so
                self.encoder = Model(files.models_folder())
        return self.encoder


class KeywordsOnly(Embedder):
    def load_model(self) -> None:
        return None


SHARED = Embedder()


class IndexPool:
    def __init__(self, home: Home, runtime: Embedder = SHARED) -> None:
        self.home, self.runtime = home, runtime
        self._indexes: dict[tuple[Store, ...], tuple[Index, float]] = {}
        self._lock = threading.Lock()

    def index_for(self, workspace: Workspace) -> Index:
        """Up to date with the files."""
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


_PROMPT_CHARACTERS, _ANSWER_CHARACTERS = 400, 1200


class Focus:
    def __init__(self) -> None:
        self.query = queries.parse("")  # the last prompt or plan that had a subject
        self.embed: Embed | None = None
        self.prompt = ""  # the ends of the last prompt
        self.is_answered = False
        # By agent, cards that are sent and not yet recorded. Tool calls run in parallel.
        self.on_the_way: dict[str, dict[str, str]] = defaultdict(dict)
        self._earlier = self.query
        self._scores: tuple[object, Scores] | None = None

    @property
    def is_first_turn(self) -> bool:
        return not self._earlier.question

    def note_prompt(self, prompt: str) -> None:
        self.prompt, self.is_answered = queries.ends(prompt, _PROMPT_CHARACTERS), False
        self.on_the_way.clear()  # a hook gave up before they arrived

    def note_answer(self, answer: str) -> None:
        text = f"{self.prompt}\n{queries.ends(answer, _ANSWER_CHARACTERS)}".strip()
        self._earlier, self._scores, self.is_answered = queries.parse_plain(text), None, True

    def earlier_scores(self, index: Index, among: Mask) -> Scores | None:
        """For the previous prompt and answer. Worked out at the turn's end, so no prompt waits."""
        if not self._earlier.weights:
            return None
        known = self._scores
        if not known or known[0] is not index.version:
            known = self._scores = index.version, KeywordMatch(index, self._earlier, among).scores
        return known[1]


if TYPE_CHECKING:
    from claude_mem_hooks.search.embedding.encoder import Model

PROMPT_TOKENS, _SEARCH_TOKENS = 48, 128  # embedded; a prompt has about 5 ms for it
_LEAST_MEANING_TO_LIST = 0.25


class Retriever:
    """Use it while holding `index.lock`. `cwd` is where the session stands."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        index: Index,
        encoder: "Model | None",
        cwd: str = "",
    ) -> None:
        self.workspace, self.settings, self.index = workspace, settings, index
        self._encoder, self.cwd = encoder, cwd
        self.now = time.time()

    def search(self, text: str, limit: int, *, everything: bool = False) -> list[Hit]:
        query = queries.parse(text)
        among = self.index.present() if everything else self.index.recallable(self.now)
        hits = Ranking(self.index, query, among, self.embed(query, _SEARCH_TOKENS))
        return sorted(filter(is_worth_listing, islice(hits, limit)), key=lambda hit: -hit.odds)

    def embed(self, query: queries.Query, tokens: int = PROMPT_TOKENS) -> Embed | None:
        if not self._encoder or not query.text:
            return None
        vector = self._encoder.encode(query.text, tokens)
        return lambda: vector

    @cached_property
    def facts(self) -> Mask:
        """The rows that a prompt may get. Summaries only answer questions about the past."""
        return self.index.recallable(self.now) & ~self.index.summary_rows

    def rank(self, focus: Focus) -> Ranking:
        earlier = focus.earlier_scores(self.index, self.facts)
        return Ranking(self.index, focus.query, self.facts, focus.embed, earlier)

    def best_of(self, cards: Collection[StoredCard], count: int) -> list[Hit]:
        """Of the cards that still hold, those that count most."""
        weights = self.weights(list(cards))
        by_weight = sorted(cards, key=lambda stored: (-weights[stored], stored.id))
        best = islice(filter(self.holds, by_weight), count)
        return [rank.whole(self.index, stored) for stored in best]

    def weights(self, cards: list[StoredCard]) -> dict[StoredCard, float]:
        if len(cards) < 2:
            return dict.fromkeys(cards, 1)
        usages = self.workspace.usage.of_each([stored.id for stored in cards])
        return {
            stored: weight(stored, usage, self.now, self.settings.half_life_days)
            for stored, usage in zip(cards, usages, strict=True)
        }

    def is_own(self, stored: StoredCard) -> bool:
        return not stored.store.in_repo or bool(self.workspace.usage.of(stored.id).written)

    def is_on(self, branch: str) -> bool:
        """True also when either branch is unknown."""
        return not branch or self._branch in (branch, "")

    @cached_property
    def _branch(self) -> str:
        """Empty with a detached HEAD or without Git. With reftable, only Git can read the name."""
        found = self.workspace.checkout
        if not found or not found.git_dir:
            return ""
        return found.branch() or (run_git(found.root, "branch", "--show-current") or "").strip()

    @cached_property
    def muted(self) -> set[str]:
        return set(self.workspace.usage.muted())

    def holds(self, stored: StoredCard) -> bool:
        is_active = self.index.catalog.status(stored, self.now) == "active"
        return is_active and stored.id not in self.muted

    def usable(self, cards: Iterable[StoredCard]) -> list[StoredCard]:
        """Of the cards that a rule has picked, those that may be given here."""
        facts = (stored for stored in cards if stored.card.type != "session")
        return sorted((s for s in facts if self.holds(s) and self.in_scope(s)), key=lambda s: s.id)

    @cached_property
    def _folder(self) -> str:
        return self.workspace.relative(self.cwd)

    def in_scope(self, stored: StoredCard) -> bool:
        """A card holds in its scope and above it. A scope that is no folder here limits nothing."""
        scope, checkout = stored.card.scope, self.workspace.checkout
        if not scope or not checkout:
            return True
        here, there = PurePosixPath(self._folder), PurePosixPath(scope)
        related = here.is_relative_to(there) or there.is_relative_to(here)
        return related or not os.path.isdir(checkout.root / scope)


def is_worth_listing(hit: Hit) -> bool:
    assert hit.evidence
    return hit.evidence.keywords > 0 or (hit.evidence.meaning or 0) > _LEAST_MEANING_TO_LIST
