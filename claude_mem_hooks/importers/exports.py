"""Reading and writing this product's own formats: a JSON or Markdown export, a folder of cards."""

import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, Literal, get_args

import msgspec
from msgspec.structs import asdict, replace

from claude_mem_hooks import files
from claude_mem_hooks.cards.records import Batch, Record, Shelf
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.project import find_checkout, run_git

MANIFEST = "cmh-export.json"
_FORMAT, _VERSION = "claude-mem-hooks", 1
_SHELVES: tuple[Shelf, ...] = get_args(Shelf)
_MOST_JSON_BYTES = 256 << 20


class _Entry(msgspec.Struct, omit_defaults=True):
    shelf: Shelf
    name: str
    modified: datetime | None = None
    encoding: Literal["utf_8", "utf_8_sig", "utf_16", "gb18030", "cp1252"] = "utf_8"
    text: str = ""


def check_target(path: Path, *, personal: bool) -> None:
    target = path.resolve()
    if MEMORY_FOLDER in target.parts:
        raise CmhError(f"{path} is inside {MEMORY_FOLDER}/; export to a place outside it")
    repo = find_checkout(target) if personal else None
    if repo and repo.git_dir and not run_git(repo.root, "check-ignore", "--", str(target)):
        raise CmhError(
            f"{path} is in a Git repository, where personal cards never go; "
            "export to a place outside it, or to one that Git ignores"
        )


def as_json(records: Sequence[Record]) -> bytes:
    cards = []
    for record in records:
        modified = datetime.fromtimestamp(record.modified, UTC)
        encoding: Any = record.encoding
        cards.append(_Entry(record.shelf, record.name, modified, encoding, record.text))
    document = {"format": _FORMAT, "version": _VERSION, "cards": cards}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def write_folder(records: Sequence[Record], folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CmhError(f"{folder} exists and is not an empty folder, so nothing was written")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The manifest comes first. Without it, half an export would import as shared notes.
    listed = [replace(record, text="") for record in records]
    files.write_atomically(folder / MANIFEST, as_json(listed), 0o600)
    for shelf in {record.shelf for record in records}:
        files.private_folder(folder / shelf)
    for record in records:
        path = folder / record.shelf / record.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as out:
            out.write(record.text.encode(record.encoding))
        os.utime(path, (record.modified, record.modified))


def read_json(memory: Memory, path: Path) -> Batch:
    with path.open("rb") as file:
        return parse_json(file, str(path))


def parse_json(file: BinaryIO, source: str) -> Batch:
    batch = Batch("a JSON export")
    for number, row in enumerate(_rows(file, source), 1):
        name = row.get("name") if isinstance(row, dict) else None
        label = f"card {number} ({name})" if isinstance(name, str) else f"card {number}"
        with batch.skipping(label):
            entry = msgspec.convert(row, _Entry)
            if entry.name.endswith("/"):
                raise CmhError("its name is not that of a card")
            fields: dict[str, Any] = asdict(entry) | {"modified": _seconds(entry.modified)}
            batch.records.append(Record(label=label, **fields))
    return batch


def _rows(file: BinaryIO, source: str) -> list[Any]:
    too_large = os.fstat(file.fileno()).st_size > _MOST_JSON_BYTES
    if too_large or len(data := file.read(_MOST_JSON_BYTES + 1)) > _MOST_JSON_BYTES:
        raise CmhError(f"{source} is larger than 256 MB; export to a Markdown folder instead")
    try:
        document = json.loads(files.decode(data))
    except (CmhError, ValueError, RecursionError) as error:
        raise CmhError(f"{source} cannot be read as JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise CmhError(f'{source} is not from `cmh export`: it lacks "format": "{_FORMAT}"')
    if (version := document.get("version")) != _VERSION:
        raise CmhError(f"{source} has format version {version!r}; this cmh reads only {_VERSION}")
    if not isinstance(cards := document.get("cards"), list):
        raise CmhError(f'{source} has no list of "cards"')
    return cards


def _seconds(moment: datetime | None) -> float:
    try:
        return moment.timestamp() if moment else 0
    except (ValueError, OverflowError):
        raise CmhError("its date is out of range") from None


def read_folder(memory: Memory, path: Path) -> Batch | None:
    """A Markdown export, its manifest or a part of it. Each card keeps its shelf."""
    if path.name == MANIFEST and any(other.is_dir() for other in path.parent.iterdir()):
        path = path.parent
    shelves = (part for part in (path, *path.parents) if part.name in _SHELVES)
    candidates = path, *(shelf.parent for shelf in shelves)
    if not (folder := next((f for f in candidates if (f / MANIFEST).is_file()), None)):
        return None
    batch = Batch("a Markdown export")
    for shelf in _SHELVES:
        batch.add_folder(folder / shelf, path, shelf)
    # Copying an export resets its files' times, so they are taken from the manifest.
    times = {(r.shelf, r.name): r.modified for r in read_json(memory, folder / MANIFEST).records}
    batch.records = [
        replace(r, modified=times.pop((r.shelf, r.name), r.modified)) for r in batch.records
    ]
    if path == folder:
        batch.remarks += [f"{shelf}/{name} is listed, but was not read." for shelf, name in times]
    return batch


def read_store(memory: Memory, path: Path) -> Batch | None:
    """A `.memory/`, a folder of personal cards, or a part of one. Personal cards stay personal."""
    if not path.is_dir() and path.suffix.lower() not in (".md", ".markdown"):
        return None
    own = memory.store_folders()
    for folder in path, *path.parents:
        shelf = own.get(folder) or ("personal" if folder.match(f"{_FORMAT}/cards") else None)
        if shelf or folder.name == MEMORY_FOLDER:
            batch = Batch("a folder of cards")
            batch.add_folder(folder, path, shelf or "project")
            return batch
    return None
