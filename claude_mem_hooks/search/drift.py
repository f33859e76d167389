"""How the code has moved on from what cards cite.

A survey asks Git in the background and is stored. A prompt only reads it and looks for the files.
"""

import os
import re
import time
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from claude_mem_hooks import dates
from claude_mem_hooks.cards import Card, front_matter
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.workspace import Workspace

_NAME = re.compile(r"[A-Za-z_]\w{3,}", re.ASCII)
_NOT_ONE_FILE_HERE = re.compile(r"^[/~]|\.\./|[*?\0]|://")
_PLACE_IN_FILE = re.compile(r"(?::\d|::|#).*")
Stored = TypeVar("Stored", bound=msgspec.Struct)


class Survey(msgspec.Struct):
    branch: str = ""
    renamed: dict[str, str] = {}  # only files that are cited and missing
    excused: set[str] = set()  # missing files that are not gone
    gone: set[str] = set()  # identifiers
    unmerged: set[str] = set()  # branches
    ahead: set[str] = set()  # commits


class Drift:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._checkout = workspace, workspace.checkout

    @cached_property
    def _survey(self) -> Survey:
        survey = load(self._workspace, Survey)
        return survey if self._checkout and survey.branch == self._checkout.branch() else Survey()

    def former_names(self, path: str) -> list[str]:
        return [old for old, new in self._survey.renamed.items() if new == path]

    def renames(self, stored: StoredCard) -> dict[str, str]:
        return {
            p: self._survey.renamed[p] for p in self._missing(stored) if p in self._survey.renamed
        }

    def losses(self, stored: StoredCard) -> list[str]:
        """The files and identifiers that it cites and that are gone."""
        if stored.store.is_personal or self._is_elsewhere(stored.card):
            return []
        names = [name for name in names_in_code(stored.card) if name in self._survey.gone]
        absent = (path for path in self._missing(stored) if path not in self._survey.renamed)
        return [path for path in absent if path not in self._survey.excused] + names

    def remarks(self, stored: StoredCard) -> list[str]:
        notes = [f"Note: {old} was renamed to {new}." for old, new in self.renames(stored).items()]
        if lost := self.losses(stored):
            gone = ", ".join(lost[:5])
            notes.append(f"Note: this may be out of date. No longer in this checkout: {gone}.")
        if stored.ttl_end <= time.time():
            notes.append(f"Note: past its time; it was to hold until {dates.day(stored.ttl_end)}.")
        if front_matter.is_proposed(front_matter.stated_status(stored.card.body)):
            notes.append("Note: its status says that it is only proposed.")
        if self._is_elsewhere(stored.card):
            notes.append(f"Note: learned on branch {stored.card.branch}, which is not merged here.")
        return notes

    def _is_elsewhere(self, card: Card) -> bool:
        return bool(card.branch) and (
            card.branch in self._survey.unmerged or card.commit in self._survey.ahead
        )

    def _missing(self, stored: StoredCard) -> list[str]:
        if not self._checkout or stored.store.is_personal:
            return []
        return missing_files(self._checkout.root, stored.card)


def missing_files(root: Path, card: Card) -> list[str]:
    """A path starts at the root or at the card's scope, and may end in a line: `list.go:42`."""
    plain = (path for path in card.files if not _NOT_ONE_FILE_HERE.search(path))
    return [
        path
        for path in plain
        if not any(
            os.path.lexists(f"{root}/{base}/{name}")
            for base in {"", card.scope}
            for name in {path, _PLACE_IN_FILE.sub("", path)}
        )
    ]


def names_in_code(card: Card) -> list[str]:
    """`Order.cancel()` is in the code as `cancel`."""
    last_parts = (re.split(r"\.|::|#", entity.removesuffix("()"))[-1] for entity in card.entities)
    return [name for name in last_parts if _NAME.fullmatch(name)]


def load(workspace: Workspace, kind: type[Stored]) -> Stored:
    stored = workspace.db.value("SELECT survey FROM surveys WHERE root = ?", _key(workspace, kind))
    return msgspec.json.decode(stored, type=kind) if stored else kind()


def store(workspace: Workspace, found: msgspec.Struct) -> None:
    row = _key(workspace, type(found)), workspace.project.id, msgspec.json.encode(found).decode()
    workspace.db.run("INSERT OR REPLACE INTO surveys VALUES (?, ?, ?)", *row)


def _key(workspace: Workspace, kind: type) -> str:
    return f"{kind.__name__} {workspace.checkout and workspace.checkout.root!a}"
