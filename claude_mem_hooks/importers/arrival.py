"""A record made fit to be a card here: checked, redacted, and given a shelf and a name."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.cards import Card, front_matter
from claude_mem_hooks.cards.store import MAX_CARD_BYTES, Store, file_name
from claude_mem_hooks.curation import editing
from claude_mem_hooks.db.usage import PERSONAL_PREFIX
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.importers import links
from claude_mem_hooks.importers.record import Record
from claude_mem_hooks.redaction import MARKER, redact_together
from claude_mem_hooks.text.similarity import fingerprint
from claude_mem_hooks.workspace import Workspace

_LONGEST_PART, _LONGEST_NAME = 255, 800  # bytes
_NEWLINE = re.compile(r"\r\n?")


@dataclass(eq=False)
class Arrival:
    record: Record
    original: Card
    card: Card  # redacted, as is the text
    text: str
    shelf: Store
    name: str
    problem: str  # what is wrong with its front matter

    @property
    def id(self) -> str:
        return self.shelf.id_of(self.name)

    @functools.cached_property
    def gists(self) -> list[str]:
        """The card that it was exported from may still hold its secret."""
        return [gist(card) for card in dict.fromkeys([self.card, self.original])]


def gist(card: Card) -> str:
    """Equal for cards that say the same, however they have been tagged, archived or relinked."""
    return files.digest(f"{card.scope}\0{fingerprint(links.without_targets(card.text))}")


def content_hash(card: Card) -> str:
    """Changes with any edit of the text. The import history stores it."""
    return files.digest(f"{card.scope}\0{links.without_targets(card.text)}")


def parse(text: str) -> tuple[Card, str]:
    """The card, and the first thing that is wrong with its front matter."""
    card, problems = front_matter.parse(_NEWLINE.sub("\n", text))
    problem = f"line {problems[0].line}: {problems[0].text}" if problems else ""
    if card is None or card.body == front_matter.WITHHELD:
        raise CmhError(problem or "has no text")
    return card, problem


class Admission:
    def __init__(self, workspace: Workspace, *, personal: bool) -> None:
        self._workspace, self._personal = workspace, personal
        self._patterns = workspace.settings.redact_patterns
        self._check_folder = functools.cache(_check_folder)

    def admit(self, record: Record) -> Arrival:
        _check_record(record)
        original, problem = parse(record.text)
        text, stem = redact_together(
            [record.text, record.name.removesuffix(".md")], self._patterns, deliberate=True
        )
        card = original
        if text != record.text:
            card = parse(text := editing.redacted(self._workspace, record.text))[0]
        name, shelf = _name(record, stem, card, text), self._store(record)
        self._check_folder(shelf, os.path.dirname(name))
        return Arrival(record, original, card, text, shelf, name, problem)

    def _store(self, record: Record) -> Store:
        stores = self._workspace.stores
        if self._personal:
            return stores["personal-pending" if record.shelf.endswith("pending") else "personal"]
        return stores[record.shelf]


def _check_record(record: Record) -> None:
    if len(record.text.encode(record.encoding)) > MAX_CARD_BYTES:
        raise CmhError("is larger than 1 MB")
    if "\0" in record.text:
        raise CmhError("is not text")
    if not record.name.endswith("/") or not record.origin:
        _check_name(record.name)


def _name(record: Record, redacted_stem: str, card: Card, text: str) -> str:
    if record.name.endswith("/"):
        return file_name(card, record.name[:-1], text)
    if redacted_stem == record.name.removesuffix(".md"):
        return record.name
    return _check_name(MARKER.sub("redacted", redacted_stem).removesuffix(".md") + ".md")


def _check_name(name: str) -> str:
    parts = re.split(r"[/\\]", name)
    if not parts[0] or ".." in parts or re.match(r"[A-Za-z]:[/\\]", name):
        raise CmhError("its name leads out of the folder of cards")
    if len(name.encode()) > _LONGEST_NAME or any(len(p.encode()) > _LONGEST_PART for p in parts):
        raise CmhError("its name is too long")
    hidden = any(part[:1] in ("", ".") for part in name.split("/"))
    odd = re.search(r"[\0-\x1f\x7f]", name) or name.startswith(PERSONAL_PREFIX)
    if hidden or odd or not name.lower().endswith(".md") or parts[-1].lower() == "readme.md":
        raise CmhError("its name is not that of a card")
    return name


def _check_folder(shelf: Store, folder: str) -> None:
    path = shelf.root if shelf.in_repo else shelf.root.resolve()
    for part in "", *Path(folder).parts:
        path /= part
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            raise CmhError(f"{path} is a link or a file, where a folder is needed")
