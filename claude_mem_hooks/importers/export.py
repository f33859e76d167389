"""This product's own exports: one JSON file, or a folder of Markdown files."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from claude_mem_hooks import dates, files
from claude_mem_hooks.cards.records import Batch, Place, Record
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.project import find_checkout, run_git
from claude_mem_hooks.text import legible
from claude_mem_hooks.workspace import Workspace

FORMAT, VERSION = "claude-mem-hooks", 1
MANIFEST = "cmh-export.json"
PLACES: tuple[Place, ...] = get_args(Place)


class _Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    shelf: Place
    name: str
    modified: datetime | None = None
    encoding: Literal["utf_8", "utf_8_sig", "utf_16", "gb18030", "cp1252"] = "utf_8"
    text: str = ""


def collect(workspace: Workspace, *, personal: bool) -> Batch:
    if not workspace.checkout and not personal:
        raise CmhError("this folder is in no project; --personal exports your personal cards")
    batch, stores = Batch("cards"), workspace.stores
    for kind, shelf in stores.items():
        if kind == "main":
            own = stores["project"].scan()
            _read_store_cards(batch, shelf, "project", (n for n in shelf.scan() if n not in own))
        elif personal or not shelf.is_personal:
            _read_store_cards(batch, shelf, kind, shelf.scan())
    return batch


def read_cards(batch: Batch, shelf: Store, part: Path, place: Place) -> None:
    """Those of a store's cards that lie in `part`."""
    folder = shelf.root
    _read_store_cards(
        batch, shelf, place, (n for n in shelf.scan() if (folder / n).is_relative_to(part))
    )


def _read_store_cards(batch: Batch, shelf: Store, place: Place, names: Iterable[str]) -> None:
    for name in sorted(names):
        with batch.skipping(label := f"{place}/{legible(name)}"):
            text, encoding = files.decode_exactly(shelf.read(name))
            modified = dates.bounded(os.lstat(f"{shelf.root}/{name}").st_mtime)
            batch.records.append(
                Record(
                    label=label,
                    shelf=place,
                    name=legible(name),
                    text=text,
                    encoding=encoding,
                    modified=modified,
                )
            )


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
    cards = [
        {"shelf": r.shelf, "name": r.name, "modified": datetime.fromtimestamp(r.modified, UTC)}
        | ({"encoding": r.encoding} if r.encoding != "utf_8" else {})
        | ({"text": r.text} if r.text else {})
        for r in records
    ]
    document = {"format": FORMAT, "version": VERSION, "cards": cards}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def write_folder(records: Sequence[Record], folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CmhError(f"{folder} exists and is not an empty folder, so nothing was written")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # First, so that even half an export is not taken for notes, personal cards and all.
    listed = [msgspec.structs.replace(record, text="") for record in records]
    files.write_atomically(folder / MANIFEST, as_json(listed), 0o600)
    for shelf in {record.shelf for record in records}:
        files.private_folder(folder / shelf)
    for record in records:
        path = folder / record.shelf / record.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as out:
            out.write(record.text.encode(record.encoding))
        os.utime(path, (record.modified, record.modified))


def read_json(data: bytes, label: str) -> Batch:
    batch = Batch("a JSON export")
    for number, row in enumerate(_rows(data, label), 1):
        name = row.get("name") if isinstance(row, Mapping) else None
        with batch.skipping(shown := f"card {number}" + f" ({name})" * isinstance(name, str)):
            entry = msgspec.convert(row, _Entry)
            fields: dict[str, Any] = msgspec.structs.asdict(entry) | {"modified": _seconds(entry)}
            batch.records.append(Record(label=shown, **fields))
    return batch


def read_folder(folder: Path, part: Path) -> Batch:
    """The cards of an export that lie in `part`. Copying resets times, so they are listed."""
    batch, manifest = Batch("a Markdown export"), folder / MANIFEST
    listed = read_json(manifest.read_bytes(), str(manifest)).records
    for place in PLACES:
        read_cards(batch, Store("project", folder / place), part, place)
    times = {(record.shelf, record.name): record.modified for record in listed}
    batch.records = [
        msgspec.structs.replace(r, modified=times.pop((r.shelf, r.name), r.modified))
        for r in batch.records
    ]
    if part == folder:
        batch.remarks += [f"{shelf}/{name} is listed, but was not read." for shelf, name in times]
    return batch


def _seconds(entry: _Entry) -> float:
    try:
        return entry.modified.timestamp() if entry.modified else 0
    except (ValueError, OverflowError):
        raise CmhError("its date is out of range") from None


def _rows(data: bytes, label: str) -> list[Any]:
    try:
        document = json.loads(files.decode(data))
    except (CmhError, ValueError, RecursionError) as error:
        raise CmhError(f"{label} cannot be read as JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise CmhError(f'{label} is not from `cmh export`: it lacks "format": "{FORMAT}"')
    if (version := document.get("version")) != VERSION:
        raise CmhError(f"{label} has format version {version!r}, and this cmh reads only {VERSION}")
    if not isinstance(cards := document.get("cards"), list):
        raise CmhError(f'{label} has no list of "cards"')
    return cards
