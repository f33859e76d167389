"""A store's files as analysed entries, kept equal to what is on disk."""

from collections.abc import Collection, Mapping

from claude_mem_hooks import files
from claude_mem_hooks.cards.store import Store, Watch
from claude_mem_hooks.db import cache
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search import reading
from claude_mem_hooks.search.entry import Entry

_SWEPT_UP_TO = 100  # cards; below this a sweep is as quick as asking the watch


class Mirror:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.entries: dict[str, Entry] = {}
        self.signatures: dict[str, files.Signature] = {}
        self._unsettled: set[str] = set()  # may change again without a new signature
        self._watch: Watch | None = None
        self._is_new = True
        self._tracked_drafts: frozenset[str] = frozenset()
        self._refusal = ""  # why the last sweep failed

    def refresh(self, twins: Mapping[str, Entry]) -> list[str]:
        """Returns the names that changed.

        `twins` are entries that files here may equal, as a worktree's do the main checkout's.
        """
        found, gone = self._look()
        for name in gone:
            del self.entries[name], self.signatures[name]
            self._unsettled.discard(name)
        cached = self._from_cache(found, twins)
        changed, unsaved = list(gone), {}
        for name, signature in found.items():
            old = self.entries.get(name)
            vouched, entry = cached.pop(name, (None, old or twins.get(name)))
            if entry is None or vouched != signature:
                vouched, entry = reading.read(self.store, name, signature, entry)
                if vouched or entry != old:
                    unsaved[name] = vouched, entry
            (self._unsettled.discard if vouched else self._unsettled.add)(name)
            if entry != old:
                changed.append(name)
            self.entries[name], self.signatures[name] = entry, signature
            if len(unsaved) == reading.BATCH:
                cache.store(self.store.root, unsaved, ())
                unsaved = {}
        cache.store(self.store.root, unsaved, [*gone, *cached])
        return changed

    def _from_cache(
        self, found: Mapping[str, files.Signature], twins: Mapping[str, Entry]
    ) -> dict[str, cache.Cached]:
        cached = cache.load_store(self.store.root) if self._is_new else {}
        self._is_new = False
        new = {
            name: signature
            for name, signature in found.items()
            if not (name in cached or name in self.entries or name in twins)
        }
        return cached | reading.read_ahead(self.store, new)

    def _look(self) -> tuple[dict[str, files.Signature], list[str]]:
        """The files that may differ from their entries, and those that are gone."""
        if not self._watch and (len(self.entries) > _SWEPT_UP_TO or self._refusal):
            self._watch = Watch(self.store)
        suspects: Collection[str] | None = self._watch.changes() if self._watch else None
        if (tracked := self.store.tracked_drafts()) != self._tracked_drafts:
            suspects, self._tracked_drafts = None, tracked  # files change stores, and stay put
        if suspects is None or (suspects and self._refusal):
            found, suspects = self._sweep(), self.entries
        elif self._refusal:
            raise CmhError(self._refusal)
        else:
            found = {name: known for name in suspects if (known := self.store.look_at(name))}
        differing = {
            name: signature
            for name, signature in found.items()
            if self.signatures.get(name) != signature or name in self._unsettled
        }
        return differing, [name for name in suspects if name not in found and name in self.entries]

    def _sweep(self) -> dict[str, files.Signature]:
        self._refusal = ""
        try:
            return self.store.scan()
        except CmhError as error:
            self._refusal = str(error)
            raise
