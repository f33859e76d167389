"""The daemon's way to keep indexes embedded: a prompt waits for none of it."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from claude_mem_hooks import files, paths
from claude_mem_hooks.search import vectors
from claude_mem_hooks.search.embedding.model import CHECKSUMS_FILE, model_folder
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.runtime import Runtime
from claude_mem_hooks.search.space import Vector

if TYPE_CHECKING:
    from claude_mem_hooks.search.embedding.encoder import Encoder


class Chores:
    """Tasks in threads, at most one of a name at a time.

    They keep normal priority: on a busy machine, a starved one would hold the GIL too long.
    """

    def __init__(self) -> None:
        self._running: dict[Hashable, threading.Thread] = {}
        self._lock = threading.Lock()

    def start(self, name: Hashable, task: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            try:
                task()
            finally:
                with self._lock:
                    del self._running[name]

        with self._lock:
            if name not in self._running:
                self._running[name] = threading.Thread(target=run, daemon=True)
                self._running[name].start()
            return self._running[name]


class BackgroundRuntime(Runtime):
    def __init__(self) -> None:
        super().__init__()
        self.chores = Chores()
        self._embedders = ThreadPoolExecutor()
        self._loading = threading.Lock()
        self._tried: files.Signature | None = None

    def encoder_for(self, index: Index, patience: float = 0) -> "Encoder | None":
        lacking = vectors.count_missing(index) if self.encoder else self.is_loading
        if lacking:
            self.chores.start(index, lambda: self._embed(index)).join(patience)
        return self.encoder

    def embed_soon(self, text: str, tokens: int) -> Callable[[], Vector] | None:
        if not self.encoder:
            return None
        return self._embedders.submit(self.encoder.encode, text, tokens).result

    @property
    def is_loading(self) -> bool:
        """A model that failed to load is left alone until it is installed anew."""
        return _installed_model() not in (None, self._tried)

    def _embed(self, index: Index) -> None:
        with self._loading:
            installed = _installed_model()
            try:
                encoder = self.load_encoder()
            finally:
                self._tried = installed
        if encoder:
            vectors.fill(index, encoder)


def _installed_model() -> files.Signature | None:
    return files.signature_of(model_folder(paths.models_folder()) / CHECKSUMS_FILE)
