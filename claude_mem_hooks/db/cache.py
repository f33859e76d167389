"""Analysed cards and vectors on disk. Whatever happens to this file, it only costs time.

SQLite does not notice damage inside a value, so each value starts with a checksum of itself and
its key.
"""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from claude_mem_hooks import files

_SCHEMA = """
    PRAGMA synchronous=OFF; PRAGMA secure_delete=ON;
    CREATE TABLE IF NOT EXISTS cards (
        shelf BLOB, name BLOB, digest TEXT, data BLOB, PRIMARY KEY (shelf, name));
    CREATE INDEX IF NOT EXISTS cards_by_digest ON cards (digest);
    CREATE TABLE IF NOT EXISTS vectors (passage TEXT PRIMARY KEY, digest TEXT, data BLOB);
"""
_DELETE_CARD = "DELETE FROM cards WHERE shelf = ? AND name = ?"
_BUSY_SECONDS = 0.3


def path() -> Path:
    return files.cache_folder() / "index.db"


def load_cards(folder: Path, version: int) -> dict[str, bytes]:
    """By file name. Leaves out what is damaged, or was saved under another `version`."""
    rows = _run("SELECT CAST(name AS BLOB), data FROM cards WHERE shelf = ?", [[bytes(folder)]])
    named = ((os.fsdecode(name), value) for name, value in rows if name)
    return {name: data for name, value in named if (data := _checked(f"{version} {name}", value))}


def save_cards(folder: Path, version: int, cards: Iterable[tuple[str, str, bytes]]) -> None:
    """Each card is its file's name, its file's digest and its data."""
    rows = [
        (bytes(folder), os.fsencode(name), digest, _with_checksum(f"{version} {name}", data))
        for name, digest, data in cards
    ]
    _run("INSERT OR REPLACE INTO cards VALUES (?, ?, ?, ?)", rows)


def delete_cards(folder: Path, names: Iterable[str]) -> None:
    _run(_DELETE_CARD, [(bytes(folder), os.fsencode(name)) for name in names])


def load_vectors(keys: Iterable[str]) -> dict[str, bytes]:
    rows = _run("SELECT passage, data FROM vectors WHERE passage = ?", [[key] for key in keys])
    return {str(key): data for key, value in rows if (data := _checked(str(key), value))}


def save_vectors(vectors: Iterable[tuple[str, str, bytes]]) -> None:
    """Each vector is its key, its card's digest and its data."""
    rows = [(key, digest, _with_checksum(key, data)) for key, digest, data in vectors]
    _run("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)


def prune(timeout: float = _BUSY_SECONDS) -> None:
    """Drop the cards and vectors of files that no longer exist."""
    known = _run("SELECT shelf, name FROM cards", [[]], timeout)
    _run(_DELETE_CARD, [row for row in known if not os.path.lexists(b"%b/%b" % row)], timeout)
    _run("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM cards)", [[]], timeout)


def clear() -> None:
    for file in path(), Path(f"{path()}-journal"):
        with contextlib.suppress(OSError):
            file.unlink()


def _run(sql: str, rows: Sequence[Sequence[object]], timeout: float = _BUSY_SECONDS) -> list[Any]:
    """Run a statement for each row of parameters, in one transaction. A broken file is deleted."""
    if not rows:
        return []
    try:
        files.private_folder(path().parent)
        with contextlib.closing(sqlite3.connect(path(), timeout=timeout)) as db, db:
            db.executescript(f"{_SCHEMA} BEGIN;")
            return [found for row in rows for found in db.execute(sql, row)]
    except (sqlite3.Error, OSError, UnicodeError) as error:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            clear()
        return []


def _with_checksum(key: str, data: bytes) -> bytes:
    return zlib.crc32(os.fsencode(key) + data).to_bytes(4) + data


def _checked(key: str, value: object) -> bytes | None:
    if isinstance(value, bytes) and _with_checksum(key, value[4:]) == value:
        return value[4:]
    return None
