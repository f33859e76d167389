"""A shelf's files as analysed entries, kept equal to what is on disk."""

from collections.abc import Collection, Mapping

from claude_mem_hooks import files
from claude_mem_hooks.cards.shelf import Shelf
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.recall import cache
from claude_mem_hooks.recall.entry import Entry, analyse, unreadable

_SAVE_EVERY = 1000  # so that a hook which runs out of time leaves its work to the next


class Mirror:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self.entries: dict[str, Entry] = {}
        self.signatures: dict[str, files.Signature] = {}
        self._unsettled: set[str] = set()
        self._read_cache = False

    def refresh(self, hints: Collection[str] | None, twins: Mapping[str, Entry]) -> list[str]:
        """Look at the named files, or at all for None. Returns the names that changed.

        `twins` are entries that files here may equal, as a worktree's do the main checkout's.
        """
        if hints is None:
            found = self.shelf.scan()
            if found == self.signatures and not self._unsettled:
                return []
            gone = [name for name in self.entries if name not in found]
        else:
            found = {name: known for name in hints if (known := self.shelf.look_at(name))}
            gone = [name for name in hints if name not in found and name in self.entries]
        cached = {} if self._read_cache else cache.load_shelf(self.shelf.root)
        self._read_cache = True
        changed, unsaved = list(gone), {}
        for name in gone:
            del self.entries[name], self.signatures[name]
            self._unsettled.discard(name)
        for name, signature in found.items():
            if self.signatures.get(name) == signature and name not in self._unsettled:
                continue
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

    def _read(self, name: str, likely: Entry | None) -> Entry:
        try:
            data = self.shelf.read(name)
        except CmhError as error:
            return unreadable(str(error))
        except OSError as error:
            return unreadable(f"cannot be read: {error.strerror}")
        return likely if likely and likely.digest == files.digest(data) else analyse(name, data)
