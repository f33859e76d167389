"""Card files on their way in or out: read from a store or a Markdown note, and relinked."""

import contextlib
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote

import msgspec

from claude_mem_hooks import dates, files
from claude_mem_hooks.cards import front_matter, is_retired, stated_status
from claude_mem_hooks.cards.store import DRAFTS, Store
from claude_mem_hooks.db.usage import PERSONAL_PREFIX
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.project import Checkout, find_checkout
from claude_mem_hooks.text import legible
from claude_mem_hooks.views import Skipped

Shelf = Literal["project", "private", "pending", "personal", "personal-pending"]
# The target of a `[[link]]`, or of a relative Markdown link.
LINK_TARGET = re.compile(
    r"(?<=\[\[)(?P<card>[^\[\]|#\n]{1,300})(?=[^\[\]\n]{0,300}\]\])"
    r"|(?<=\]\()[^\s()\[\]:#]{1,600}\.(?:md|markdown)(?=[)# ])"
)
_AUTO_MEMORY, _INDEX = "auto-memory", "MEMORY.md"
_HEAD_CHARACTERS = 2000
_ABOUT_THE_USER = re.compile(r"""(?:^|[{,])[ \t"']*type["']?[ \t]*:[ \t"']*user\b""", re.I | re.M)
_ADR_FOLDER = re.compile(r"adrs?|decisions?|decision-records|决策|决策记录", re.I)
_DECISION = re.compile(r"^#{2,3} *(?:Decision(?: Outcome)?|决策|决定|決策) *$", re.I | re.M)
_DATE = r"(\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2})"
# `Date: x`, `* **Date:** x`, or `x` below a heading `Date`.
_DATE_FIELD = re.compile(
    r"^(?:[-* ]{0,5}(?:date|日期)\** ?[:：]|#{2,3} *(?:date|日期) *\n)[\s*_\"'-]{0,9}" + _DATE,
    re.I | re.M,
)
_SECTION = re.compile(r"^(```[\s\S]*?^```)|^(?=#{1,2} )", re.M)  # a comment in code is no heading
_INDEX_LINE = re.compile(
    r"^[ \t]*(?:[-*+|] *)?(?:See )?\**(?:\[[^\]\n]*\]\([^):\n]+\.md\)|\[\[[^\]\n]+\]\]"
    r"|`?[\w./-]+\.md`?(?=\**(?: ?[-–—:：|]|$))).*\n?",
    re.M,
)


class Record(msgspec.Struct, frozen=True, kw_only=True):
    label: str  # how messages name it
    name: str  # its path in the store; after a final `/`, a name is made from its title
    text: str  # the whole file; `front_matter.render` makes it from a `Card`
    shelf: Shelf = "project"
    encoding: str = "utf_8"
    modified: float = 0
    former_name: str = ""  # the path that links in the source use for it, if not `name`
    # Unique and stable, such as its file's path: a record that changed then replaces its old card.
    # Empty for a copy of a card, which is imported as it is and supersedes nothing new.
    origin: str = ""


@dataclass
class Batch:
    """What was read from one source."""

    kind: str  # completes "Imported 3 cards from ..."
    records: list[Record] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def skipping(self, label: str) -> Iterator[None]:
        """An error in one record is noted, and does not stop the others."""
        try:
            yield
        except (CmhError, msgspec.ValidationError) as error:
            self.skip(label, str(error))
        except UnicodeError:
            self.skip(label, "holds a character that cannot be written")
        except OSError as error:
            self.skip(label, error.strerror or str(error))

    def skip(self, label: str, reason: str) -> None:
        shown = (text.encode(errors="backslashreplace").decode() for text in (label, reason))
        self.skipped.append(Skipped(*shown))

    def add_cards(self, store: Store, names: Iterable[str], shelf: Shelf) -> None:
        for name in sorted(names):
            with self.skipping(label := f"{shelf}/{legible(name)}"):
                text, encoding = files.decode_exactly(store.read(name))
                modified = dates.bounded(os.lstat(f"{store.root}/{name}").st_mtime)
                record = Record(
                    label=label,
                    name=legible(name),
                    text=text,
                    shelf=shelf,
                    encoding=encoding,
                    modified=modified,
                )
                self.records.append(record)

    def add_folder(self, folder: Path, part: Path, shelf: Shelf) -> None:
        """The cards of `folder` that lie in `part`. The drafts of a `.memory/` stay drafts."""
        stores = {shelf: Store("project", folder)}
        if folder.name == files.MEMORY_FOLDER:
            found = find_checkout(folder)
            owner = found if found and found.root == folder.parent else Checkout(folder.parent)
            stores = {
                "project": Store("project", folder, owner),
                "private": Store("private", folder / DRAFTS, owner),
            }
        for kind, store in stores.items():
            names = (name for name in store.scan() if (store.root / name).is_relative_to(part))
            self.add_cards(store, names, kind)

    def add_note(self, root: Path, name: str, folder: str = "", *, automatic: bool) -> None:
        """The Markdown file `root / name`, for `folder`. Auto memory is `automatic`."""
        with self.skipping(legible(name)):
            in_indexed_folder = any((root / up / _INDEX).is_file() for up in Path(name).parents)
            folder = _AUTO_MEMORY if automatic else folder
            record = _note(root, name, folder, automatic=automatic or in_indexed_folder)
            self.records += _sections(record) if Path(name).name == _INDEX else [record]


def is_auto_memory(folder: Path) -> bool:
    is_claude_codes = any(part.match("projects/*/memory") for part in [folder, *folder.parents])
    return is_claude_codes or (folder / _INDEX).is_file()


def _note(root: Path, name: str, folder: str, *, automatic: bool) -> Record:
    text, path = files.decode(Store("project", root).read(name)), PurePosixPath(legible(name))
    # Not through the parser: a note about the user stays out of Git even with broken front matter.
    front = text.lstrip().split("\n---")[0] if text.lstrip().startswith("---") else ""
    named_user = automatic and "type" not in front and re.search(r"(?:^|/)user[-_./]", str(path))
    personal = named_user or _ABOUT_THE_USER.search(front)
    if automatic:
        fields = {"source": _AUTO_MEMORY} | ({"type": "preference"} if named_user else {})
    else:
        fields = _stated_fields(text, PurePosixPath(root.name, path))
    for key, value in fields.items():
        if not re.search(rf"^{key}[ \t]*:", front, re.M):
            with contextlib.suppress(CmhError):  # broken front matter is left as it is
                text = front_matter.with_field(text, key, value)
    stem = f"{path.stem}-note" if path.stem.lower() == "readme" else path.stem
    # Nobody has checked these for personal details, so they become drafts.
    is_draft = automatic or path.name.endswith(".local.md")
    return Record(
        label=str(path),
        name=f"{'profile' if personal else folder}/{path.with_name(f'{stem}.md')}",
        text=text,
        shelf="personal" if personal else "private" if is_draft else "project",
        modified=(root / name).stat().st_mtime,
        former_name=str(path),
        origin=str(root / name),
    )


def _stated_fields(text: str, path: PurePosixPath) -> dict[str, str]:
    """What an ADR or a dated note says in its text or its name."""
    fields, head = {}, text[:_HEAD_CHARACTERS]
    if any(map(_ADR_FOLDER.fullmatch, path.parent.parts)) or _DECISION.search(text):
        fields["type"] = "decision"
        if is_retired(stated_status(head)):
            fields["status"] = "archived"
    if day := _DATE_FIELD.search(head) or re.match(_DATE, path.name):
        with contextlib.suppress(CmhError):
            fields["created"] = dates.day(dates.parse_date(day[1]))
    return fields


def _sections(index: Record) -> list[Record]:
    """A record for each section of `MEMORY.md` that does more than list other files."""
    front = front_matter.front_matter_of(index.text)
    text = _INDEX_LINE.sub("", index.text[len(front) :])
    starts = [0, *(found.start() for found in _SECTION.finditer(text) if not found[1]), len(text)]
    sections = (text[start:end].strip() for start, end in pairwise(starts))
    return [
        msgspec.structs.replace(
            index,
            name=f"{index.name.rpartition('/')[0]}/",
            text=f"{front}{section}\n",
            former_name="",
            origin=f"{index.origin}#{section.splitlines()[0]}",
        )
        for section in sections
        if re.search(r"^(?!#).*\w", section, re.M)
    ]


class Links:
    """Keeps `[[links]]` and relative Markdown links right when cards get new names.

    `holder` is always the former id of the card that has the link.
    """

    def __init__(self, new_ids: dict[str, str]) -> None:
        self._new_ids = new_ids
        self._by_file_name = defaultdict(list)
        for old, new in new_ids.items():
            self._by_file_name[posixpath.basename(old)].append(new)

    def new_id(self, old: str) -> str:
        return self._new_ids.get(old, old)

    def renamed(self, text: str, holder: str) -> str:
        return LINK_TARGET.sub(lambda link: self._new_target(link, holder), text)

    def are_same(self, text: str, holder: str, other: str) -> bool:
        """Whether the other text has this one's links, from before or after the renaming."""
        pairs = zip(LINK_TARGET.finditer(text), LINK_TARGET.finditer(other), strict=False)
        return all(theirs[0] in (ours[0], self._new_target(ours, holder)) for ours, theirs in pairs)

    def _new_target(self, link: re.Match[str], holder: str) -> str:
        return self._new_name(link[0]) if link["card"] else self._new_path(link[0], holder)

    def _new_name(self, target: str) -> str:
        name = target.strip().removesuffix(".md")
        found = [self._new_ids[name]] if name in self._new_ids else self._by_file_name[name]
        if len(found) != 1 or name in (found[0], posixpath.basename(found[0])):
            return target
        return found[0]

    def _new_path(self, target: str, holder: str) -> str:
        prefix = PERSONAL_PREFIX * holder.startswith(PERSONAL_PREFIX)
        stem = unquote(target).rpartition(".")[0]
        old = posixpath.normpath(posixpath.join(_folder(holder), stem))
        new, here = self._new_ids.get(prefix + old), self.new_id(holder)
        if new is None or new.startswith(PERSONAL_PREFIX) != here.startswith(PERSONAL_PREFIX):
            return target
        path = posixpath.relpath(f"/{new.removeprefix(PERSONAL_PREFIX)}.md", f"/{_folder(here)}")
        unchanged = path == posixpath.normpath(unquote(target)) or (new, here) == (old, holder)
        return target if unchanged else path.replace(" ", "%20")


def _folder(card_id: str) -> str:
    return posixpath.dirname(card_id.removeprefix(PERSONAL_PREFIX))
