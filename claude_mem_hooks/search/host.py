"""The indexes that one process keeps."""

import threading
import time

from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.runtime import SHARED, Runtime
from claude_mem_hooks.workspace import Home, Workspace


class Host:
    def __init__(self, home: Home, runtime: Runtime = SHARED) -> None:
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
