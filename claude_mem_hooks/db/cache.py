"""Analysed cards and vectors on disk. Whatever happens to this file, it only costs time."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.search.entry import Entry

_SCHEMA = """
    PRAGMA synchronous=OFF; PRAGMA secure_delete=ON;
    CREATE TABLE IF NOT EXISTS cards (
        shelf BLOB, name BLOB, digest TEXT, data BLOB, PRIMARY KEY (shelf, name));
    CREATE INDEX IF NOT EXISTS cards_by_digest ON cards (digest);
    CREATE TABLE IF NOT EXISTS vectors (passage TEXT PRIMARY KEY, digest TEXT, data BLOB);
"""
# What is cached follows from these files, so a change to any of them starts it afresh.
_ANALYSERS = (
    *("files.py", "dates.py", "yaml_text.py", "cards/__init__.py", "cards/front_matter.py"),
    *("text/*.py", "text/words/*.txt", "search/entry.py"),
)
_BUSY_SECONDS = 0.3

Cached = tuple[files.Signature | None, Entry]
_decoder = msgspec.msgpack.Decoder(Cached)


def _path() -> Path:
    return files.cache_folder() / "index.db"


@cache
def _format() -> int:
    package = Path(__file__).parent.parent
    sources = sorted(path for pattern in _ANALYSERS for path in package.glob(pattern))
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)))


def _seal(data: bytes, seed: int = 0) -> bytes:
    return zlib.crc32(data, seed).to_bytes(4) + data


def _unseal(sealed: object, seed: int = 0) -> bytes | None:
    """SQLite does not notice damage inside a value."""
    if isinstance(sealed, bytes) and _seal(sealed[4:], seed) == sealed:
        return sealed[4:]
    return None


def _run(
    sql: str, rows: Iterable[Sequence[object]], seconds: float = _BUSY_SECONDS
) -> list[tuple[Any, ...]]:
    """Run a statement for each row of parameters, in one transaction."""
    try:
        files.private_folder(_path().parent)
        with contextlib.closing(sqlite3.connect(_path(), timeout=seconds)) as db, db:
            db.executescript(f"{_SCHEMA} BEGIN;")
            return [found for row in rows for found in db.execute(sql, row)]
    except (sqlite3.Error, OSError, UnicodeError) as error:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            clear()
        return []


def clear() -> None:
    for path in _path(), Path(f"{_path()}-journal"):
        with contextlib.suppress(OSError):
            path.unlink()


def _decoded(rows: list[tuple[Any, ...]]) -> Iterator[tuple[str, Cached]]:
    for name, sealed in rows:
        if isinstance(name, bytes) and (data := _unseal(sealed, zlib.crc32(name, _format()))):
            yield os.fsdecode(name), _decoder.decode(data)


def load_store(root: Path) -> dict[str, Cached]:
    return dict(_decoded(_run("SELECT name, data FROM cards WHERE shelf = ?", [[bytes(root)]])))


def store(root: Path, changed: dict[str, Cached], removed: Iterable[str]) -> None:
    rows = []
    for name, cached in changed.items():
        if cached[0] and abs(cached[0][2]) >> 63:  # a file time that MessagePack cannot hold
            cached = None, cached[1]
        raw_name = os.fsencode(name)
        sealed = _seal(msgspec.msgpack.encode(cached), zlib.crc32(raw_name, _format()))
        rows.append((bytes(root), raw_name, cached[1].digest, sealed))
    if rows:
        _run("INSERT OR REPLACE INTO cards VALUES (?, ?, ?, ?)", rows)
    if gone := [(bytes(root), os.fsencode(name)) for name in removed]:
        _run("DELETE FROM cards WHERE shelf = ? AND name = ?", gone)


def load_vectors(keys: Iterable[str]) -> dict[str, bytes]:
    rows = _run("SELECT passage, data FROM vectors WHERE passage = ?", ([key] for key in keys))
    return {str(key): data for key, sealed in rows if (data := _unseal(sealed))}


def store_vectors(vectors: Iterable[tuple[str, str, bytes]]) -> None:
    """Each is its key, its card's digest and its bytes."""
    rows = [(key, digest, _seal(data)) for key, digest, data in vectors]
    _run("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)


def prune(patience: float = _BUSY_SECONDS) -> None:
    """Drop all that belongs to files which are gone."""
    known = _run("SELECT shelf, name FROM cards", [[]], patience)
    gone = [row for row in known if not os.path.lexists(b"%b/%b" % row)]
    _run("DELETE FROM cards WHERE shelf = ? AND name = ?", gone, patience)
    _run("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM cards)", [[]], patience)
