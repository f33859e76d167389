"""A shelf's files as analysed entries, kept equal to what is on disk."""

from collections.abc import Collection, Mapping

from claude_mem_hooks import files
from claude_mem_hooks.cards.shelf import Shelf
from claude_mem_hooks.cards.watch import Watch
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.recall import cache
from claude_mem_hooks.recall.entry import Entry, analyse, unreadable

_SWEPT_UP_TO = 100  # cards; below this a sweep is as quick as asking the watch
_SAVE_EVERY = 1000  # so that a hook which runs out of time leaves its work to the next


class Mirror:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self.entries: dict[str, Entry] = {}
        self.signatures: dict[str, files.Signature] = {}
        self._unsettled: set[str] = set()  # may change again without a new signature
        self._watch: Watch | None = None
        self._is_new = True

    def refresh(self, twins: Mapping[str, Entry]) -> list[str]:
        """Returns the names that changed.

        `twins` are entries that files here may equal, as a worktree's do the main checkout's.
        """
        found, gone = self._look()
        cached = cache.load_shelf(self.shelf.root) if self._is_new else {}
        self._is_new = False
        for name in gone:
            del self.entries[name], self.signatures[name]
            self._unsettled.discard(name)
        changed, unsaved = list(gone), {}
        for name, signature in found.items():
            cached_signature, entry = cached.pop(name, (None, self.entries.get(name)))
            if entry is None or cached_signature != signature:
                settled = files.is_settled(signature)
                entry = self._read(name, entry or twins.get(name))
                (self._unsettled.discard if settled else self._unsettled.add)(name)
                unsaved[name] = (signature if settled and entry.digest else None, entry)
            if entry is not self.entries.get(name):
                changed.append(name)
            self.entries[name], self.signatures[name] = entry, signature
            if len(unsaved) == _SAVE_EVERY:
                cache.store(self.shelf.root, unsaved, ())
                unsaved = {}
        cache.store(self.shelf.root, unsaved, [*gone, *cached])
        return changed

    def _look(self) -> tuple[dict[str, files.Signature], list[str]]:
        """The files that may differ from their entries, and those that are gone."""
        if not self._watch and len(self.entries) > _SWEPT_UP_TO:
            self._watch = Watch(self.shelf)
        suspects: Collection[str] | None = self._watch.changes() if self._watch else None
        if suspects is None:
            found, suspects = self.shelf.scan(), self.entries
        else:
            found = {name: known for name in suspects if (known := self.shelf.look_at(name))}
        differing = {
            name: signature
            for name, signature in found.items()
            if self.signatures.get(name) != signature or name in self._unsettled
        }
        return differing, [name for name in suspects if name not in found and name in self.entries]

    def _read(self, name: str, likely: Entry | None) -> Entry:
        try:
            data = self.shelf.read(name)
        except CmhError as error:
            return unreadable(str(error))
        except OSError as error:
            return unreadable(f"cannot be read: {error.strerror}")
        return likely if likely and likely.digest == files.digest(data) else analyse(name, data)
