"""Reading a store's files into entries: one at a time, or many on every core."""

import os
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.db import cache
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.ipc import plain_environment, python_command
from claude_mem_hooks.search.entry import Entry, analyse, unreadable

BATCH = 500  # cards that are cached together, so that interrupted work is not lost
# A child is worth starting for so many bytes. Any file costs as much as some bytes of text do.
_BYTES_PER_CHILD, _BYTES_PER_FILE = 300_000, 300
_MOST_CHILDREN = 8


def read(store: Store, name: str, signature: files.Signature, likely: Entry | None) -> cache.Cached:
    """The entry, with the signature if that vouches for it. `likely` may spare the analysis."""
    vouched = signature if files.is_settled(signature) else None
    try:
        data = store.read(name)
    except CmhError as error:
        return vouched, unreadable(str(error))
    except OSError as error:
        return None, unreadable(f"cannot be read: {error.strerror}")
    if likely and likely.digest == files.digest(data):
        return vouched, likely
    return vouched, analyse(name, data)


def read_ahead(store: Store, new: Mapping[str, files.Signature]) -> dict[str, cache.Cached]:
    """Have children put many files into the cache. Returns those that they did, perhaps none."""
    work = sum(size + _BYTES_PER_FILE for _, size, _, _ in new.values())
    if work < 2 * _BYTES_PER_CHILD:
        return {}
    names, count = list(new), min(work // _BYTES_PER_CHILD, os.cpu_count() or 1, _MOST_CHILDREN)

    def run_child(number: int) -> None:
        subprocess.run(
            python_command(__name__, str(os.getpid()), str(store.root)),
            input=os.fsencode("\0".join(names[number::count])),
            env=plain_environment(),
            capture_output=True,
            check=False,
        )

    with ThreadPoolExecutor(count) as pool:
        pool.map(run_child, range(count))  # whatever a child fails to do is left to the caller
    return {name: found for name, found in cache.load_store(store.root).items() if name in new}


def _cache_for(parent: int, store: Store, names: list[str]) -> None:
    for start in range(0, len(names), BATCH):
        looks = ((name, store.look_at(name)) for name in names[start : start + BATCH])
        entries = {name: read(store, name, known, None) for name, known in looks if known}
        if os.getppid() != parent:
            return
        cache.store(store.root, entries, ())


if __name__ == "__main__":
    listed = os.fsdecode(sys.stdin.buffer.read()).split("\0")
    _cache_for(int(sys.argv[1]), Store("project", Path(sys.argv[2])), listed)
