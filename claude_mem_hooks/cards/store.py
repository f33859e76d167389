"""A folder of cards."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from claude_mem_hooks import files
from claude_mem_hooks.cards.card import Card
from claude_mem_hooks.db.usage import PERSONAL_PREFIX
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import legible

MAX_CARD_BYTES = 1 << 20
MAX_CARDS, MAX_STORE_BYTES = 200_000, 200 << 20
# `main` is the main checkout's `.memory/` as a worktree sees it.
StoreKind = Literal["project", "main", "private", "pending", "personal", "personal-pending"]


@dataclass(frozen=True)
class Store:
    kind: StoreKind
    root: Path

    @cached_property
    def in_repo(self) -> bool:
        return self.kind in ("project", "main")

    @cached_property
    def is_personal(self) -> bool:
        return self.kind.startswith("personal")

    @cached_property
    def is_pending(self) -> bool:
        return self.kind.endswith("pending")

    def id_of(self, name: str) -> str:
        """`name` is a file's path on the store, in any encoding."""
        readable = legible(name[:-3])
        return PERSONAL_PREFIX + readable if self.is_personal else readable

    def exists(self) -> bool:
        """In a repo, a link in the folder's place counts as no folder."""
        try:
            return stat.S_ISDIR(os.stat(self.root, follow_symlinks=not self.in_repo).st_mode)
        except OSError:
            return False

    def scan(self) -> dict[str, files.Signature]:
        """Every card file's signature. It stops at the limits, as any repo may be past them."""
        found, size = {}, 0
        for name, status in self._walk():
            found[name] = files.signature(status)
            size += status.st_size if status.st_size <= MAX_CARD_BYTES else 0
            if limit := limit_passed(len(found), size):
                raise CmhError(f"{self.root} holds more than {limit}; move some elsewhere")
        return found

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        folders = [""] if self.exists() else []
        while folders:
            folder = folders.pop()
            with contextlib.suppress(OSError), os.scandir(f"{self.root}/{folder}") as entries:
                for entry in entries:
                    try:
                        if entry.is_dir(follow_symlinks=False):
                            folders += [] if entry.name[0] == "." else [f"{folder}{entry.name}/"]
                        elif _is_card_file(entry.name):
                            yield folder + entry.name, entry.stat(follow_symlinks=False)
                    except OSError:  # deleted just now
                        continue

    def look_at(self, name: str) -> files.Signature | None:
        """What `scan` would say of one file."""
        *folders, file = name.split("/")
        if not _is_card_file(file) or any(folder.startswith(".") for folder in folders):
            return None
        try:
            return files.signature(os.lstat(f"{self.root}/{name}"))
        except OSError:
            return None

    def read(self, name: str) -> bytes:
        path = f"{self.root}/{name}"
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            raise CmhError("is a link or special file, so it is not read")
        if status.st_size > MAX_CARD_BYTES:
            raise CmhError("is larger than 1 MB, so it is skipped")
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(MAX_CARD_BYTES)

    def write(self, name: str, data: str | bytes) -> Path:
        path = self.root / name
        inside = self.root if self.in_repo else files.private_folder(self.root).resolve()
        if not path.resolve().is_relative_to(inside):
            raise CmhError(f"{path} leads out of {self.root}, so nothing was written")
        if len(data.encode() if isinstance(data, str) else data) > MAX_CARD_BYTES:
            raise CmhError("a card cannot be larger than 1 MB")
        files.write_atomically(path, data)
        return path


def limit_passed(cards: int, size: int) -> str:
    """A store's limits in words, if so many cards or bytes are past them."""
    if cards <= MAX_CARDS and size <= MAX_STORE_BYTES:
        return ""
    return f"{MAX_CARDS:,} cards or {MAX_STORE_BYTES >> 20} MB"


def _is_card_file(name: str) -> bool:
    lower = name.lower()
    return lower.endswith(".md") and lower != "readme.md" and name[0] != "."


def file_name(card: Card, folder: str, unique: str) -> str:
    """A readable name. The suffix keeps two clones from choosing the same one."""
    subject = card.headline if card.type == "session" else card.key or card.headline
    slug = re.sub(r"[\W_]+", "-", subject.lower()).strip("-")
    if len(slug) > 40:
        slug = re.sub(r"-[a-z0-9]*$", "", slug[:41])[:40]
    return f"{folder}/{slug or card.type}-{files.digest(unique)[:6]}.md"
