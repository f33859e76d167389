"""Card files, analysed into passages and their terms. The results are cached on disk."""

import os
import subprocess
import sys
import zlib
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import msgspec

from claude_mem_hooks import dates, files
from claude_mem_hooks.cards import Card, front_matter
from claude_mem_hooks.cards.catalog import folders_of
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.db.cache import load_cards, save_cards
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.ipc import plain_environment, python_command
from claude_mem_hooks.text import split_passages
from claude_mem_hooks.text.tokens import term_counts, term_id

# A change to any of these files makes the cached entries invalid.
_SOURCES = "files.py dates.py yaml_text.py cards/*.py text/*.py text/words/*.txt search/entries.py"
# Every passage repeats the card's title and labels, so they must stay small beside it.
_MOST_LABEL_CHARACTERS = 1500
_BATCH = 500  # files that are cached together, so that interrupted work is not lost
# A child process pays off for this much text. Opening a file costs as much as 300 bytes of text.
_BYTES_PER_CHILD, _BYTES_PER_FILE = 300_000, 300
_MOST_CHILDREN = 8


class Passage(msgspec.Struct, array_like=True, frozen=True, gc=False):
    start: int
    end: int
    terms: bytes  # eight bytes each
    counts: bytes  # one byte each

    def embedded_text(self, card: Card) -> str:
        lines = [card.title, card.body[self.start : self.end].strip(), *card.cues]
        return "\n".join(filter(None, lines))


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    problems: list[front_matter.Problem]
    digest: str = ""
    card: Card | None = None  # None when the file is empty, withheld or unreadable
    passages: list[Passage] = []
    modified: float = 0
    # A hash of the file's signature; None if the file could change without a new signature.
    signature: int | None = None


def load_cached(store: Store) -> dict[str, Entry]:
    decode = msgspec.msgpack.Decoder(Entry).decode
    return {name: decode(data) for name, data in load_cards(store.root, _version()).items()}


def read_files(
    store: Store, signatures: Mapping[str, files.Signature], known: Mapping[str, Entry]
) -> dict[str, Entry]:
    """Read and cache these files. A `known` entry that still fits its file saves the work."""
    new = {name: signature for name, signature in signatures.items() if name not in known}
    from_children = _read_in_children(store, new)
    names, entries = list(signatures), {}
    for start in range(0, len(names), _BATCH):
        unsaved = {}
        for name in names[start : start + _BATCH]:
            old = from_children.get(name) or known.get(name)
            entries[name] = _read(store, name, signatures[name], old)
            if entries[name] != old:
                unsaved[name] = entries[name]
        _save(store, unsaved)
    return entries


def _read(store: Store, name: str, signature: files.Signature, old: Entry | None) -> Entry:
    if old and old.signature == hash(signature):
        return old
    trusted = hash(signature) if files.is_settled(signature) else None
    try:
        data = store.read(name)
        entry = old if old and old.digest == files.digest(data) else _analyse(name, data)
    except CmhError as error:
        entry = Entry([front_matter.Problem(1, str(error))])
    except OSError as error:
        return Entry([front_matter.Problem(1, f"cannot be read: {error.strerror}")])
    modified = dates.bounded(signature[2] / 1e9)
    return msgspec.structs.replace(entry, modified=modified, signature=trusted)


def _analyse(name: str, data: bytes) -> Entry:
    card, problems = front_matter.parse(files.decode(data))
    if card is None:
        return Entry(problems, files.digest(data))
    labels = term_counts(_labels(card, name)) + term_counts(card.title)  # the title counts twice
    passages = [_passage(card, start, end, labels) for start, end in split_passages(card.body)]
    return Entry(problems, files.digest(data), card, passages)


def _labels(card: Card, name: str) -> str:
    labels = [card.title, *card.files, *card.entities, *card.cues, *card.tags, *folders_of(name)]
    if not card.title and not card.created:  # a bare note often has its subject in its name
        labels.append(name.rpartition("/")[2].removesuffix(".md"))
    return "\n".join(labels)[:_MOST_LABEL_CHARACTERS]


def _passage(card: Card, start: int, end: int, labels: Counter[str]) -> Passage:
    counts = term_counts(card.body[start:end])
    counts.update(labels)
    capped = bytes(min(count, 255) for count in counts.values())
    return Passage(start, end, b"".join(map(term_id, counts)), capped)


def _save(store: Store, entries: Mapping[str, Entry]) -> None:
    rows = ((name, entry.digest, msgspec.msgpack.encode(entry)) for name, entry in entries.items())
    save_cards(store.root, _version(), rows)


@cache
def _version() -> int:
    package = Path(__file__).parent.parent
    sources = sorted(path for pattern in _SOURCES.split() for path in package.glob(pattern))
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)))


def _read_in_children(store: Store, new: Mapping[str, files.Signature]) -> dict[str, Entry]:
    """Analyse many files on every core. Returns what the children cached, which may be nothing.

    Not `multiprocessing`: it would fork our threads, or run the calling program's script again.
    """
    work = sum(size + _BYTES_PER_FILE for _, size, _, _ in new.values())
    if work < 2 * _BYTES_PER_CHILD:
        return {}
    count = min(work // _BYTES_PER_CHILD, os.cpu_count() or 1, _MOST_CHILDREN)
    command = python_command(__name__, str(os.getpid()), str(store.root))

    def run_child(names: list[str]) -> None:
        listed = os.fsencode("\0".join(names))
        subprocess.run(command, input=listed, env=plain_environment(), capture_output=True)

    with ThreadPoolExecutor(count) as pool:
        pool.map(run_child, [list(new)[number::count] for number in range(count)])
    return load_cached(store)


def _child_main() -> None:
    parent, store = int(sys.argv[1]), Store("project", Path(sys.argv[2]))
    names = os.fsdecode(sys.stdin.buffer.read()).split("\0")
    for start in range(0, len(names), _BATCH):
        signatures = ((name, store.look_at(name)) for name in names[start : start + _BATCH])
        entries = {name: _read(store, name, found, None) for name, found in signatures if found}
        if os.getppid() != parent:
            return
        _save(store, entries)


if __name__ == "__main__":
    _child_main()
