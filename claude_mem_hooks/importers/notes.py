"""Folders of Markdown that others wrote: notes, ADRs and Claude Code's auto memory."""

import contextlib
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from claude_mem_hooks import dates, files
from claude_mem_hooks.cards import front_matter
from claude_mem_hooks.cards.records import Batch, Record, Skipped
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.importers.export import MANIFEST
from claude_mem_hooks.text import legible, plural

SUFFIXES = ".md", ".markdown"
AUTO_MEMORY = "auto-memory"
_INDEX = "MEMORY.md"
_HEAD_CHARACTERS = 2000
_ABOUT_THE_USER = re.compile(r"""(?:^|[{,])[ \t"']*type["']?[ \t]*:[ \t"']*user\b""", re.I | re.M)
_ADR_FOLDER = re.compile(r"adrs?|decisions?|decision-records|决策|决策记录", re.I)
_DECISION = re.compile(r"^#{2,3} *(?:Decision(?: Outcome)?|决策|决定|決策) *$", re.I | re.M)
# `Status: x`, `* **Status:** x`, or `x` below a heading `Status`.
_FIELD = r"^(?:[-* ]{{0,5}}(?:{0})\**[ ]?[:：]|#{{2,3}} *(?:{0}) *\n)[\s*_\"'-]{{0,9}}({1})"
_DATE = r"\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}"
_DATED = re.compile(_FIELD.format("date|日期", _DATE), re.I | re.M)
_SECTION = re.compile(r"^(```[\s\S]*?^```)|^(?=#{1,2} )", re.M)  # a comment in code is no heading
_INDEX_LINE = re.compile(
    r"^[ \t]*(?:[-*+|] *)?(?:See )?\**(?:\[[^\]\n]*\]\([^):\n]+\.md\)|\[\[[^\]\n]+\]\]"
    r"|`?[\w./-]+\.md`?(?=\**(?: ?[-–—:：|]|$))).*\n?",
    re.M,
)


def is_auto_memory(folder: Path) -> bool:
    is_clients = any(part.match("projects/*/memory") for part in [folder, *folder.parents])
    return is_clients or (folder / _INDEX).is_file()


def read(path: Path, *, automatic: bool = False) -> Batch:
    """A folder, or a single file. `automatic` says that it is known to be auto memory."""
    root = path if path.is_dir() else path.parent
    automatic = automatic or is_auto_memory(root)
    batch = Batch("Claude Code's auto memory" if automatic else "notes")
    folder = AUTO_MEMORY if automatic else legible(path.name).lstrip(".") * path.is_dir()
    for name in _walk(root, batch) if path.is_dir() else [path.name]:
        if path.is_dir() and Path(name).name.lower() == "readme.md":
            batch.remarks.append(f"Left out {legible(name)}: a README is not a card.")
            continue
        is_nested = any((root / parent / _INDEX).is_file() for parent in Path(name).parents)
        with batch.skipping(legible(name)):
            record = _record(root, name, folder or "notes", automatic=automatic or is_nested)
            batch.records += _facts_in(record) if Path(name).name == _INDEX else [record]
    return batch


def _facts_in(index: Record) -> list[Record]:
    """A card for each section of `MEMORY.md` that does more than list other files."""
    front = front_matter.front_matter_of(index.text)
    text = _INDEX_LINE.sub("", index.text[len(front) :])
    starts = [0, *(found.start() for found in _SECTION.finditer(text) if not found[1]), len(text)]
    sections = (text[start:end].strip() for start, end in pairwise(starts))
    return [
        replace(
            index,
            name=f"{index.name.rpartition('/')[0]}/",
            text=f"{front}{section}\n",
            former_name="",
            origin=f"{index.origin}#{section.splitlines()[0]}",
        )
        for section in sections
        if re.search(r"^(?!#).*\w", section, re.M)
    ]


def _walk(root: Path, batch: Batch) -> Iterator[str]:
    def unreadable(error: OSError) -> None:
        batch.skipped.append(Skipped(legible(error.filename), error.strerror or ""))

    others = 0
    for parent, folders, names in os.walk(root, onerror=unreadable):
        place = Path(parent).relative_to(root)
        folders[:] = sorted(f for f in folders if f[0] != "." and f != "node_modules")
        if MANIFEST in names:  # as notes, its personal cards would land in Git
            batch.remarks.append(f"Left out {legible(str(place))}: import an export by itself.")
            folders.clear()
            continue
        shown = sorted(name for name in names if name[0] != ".")
        wanted = [name for name in shown if name.lower().endswith(SUFFIXES)]
        others += len(shown) - len(wanted)
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        yield from (str(place / name) for name in [*wanted, *links])
    if others:
        batch.remarks.append(f"Left out {plural(others, 'file')} other than Markdown.")


def _record(root: Path, name: str, folder: str, *, automatic: bool) -> Record:
    text = files.decode(Store("project", root).read(name))
    shown = PurePosixPath(legible(name))
    # Not through the parser: a card about the user stays out of Git even with broken front matter.
    front = text.lstrip().split("\n---")[0] if text.lstrip().startswith("---") else ""
    named_so = automatic and "type" not in front and re.search(r"(?:^|/)user[-_./]", str(shown))
    personal = bool(_ABOUT_THE_USER.search(front) or named_so)
    fields = _inferred(text, PurePosixPath(root.name, shown))
    if automatic:
        fields = {"source": AUTO_MEMORY} | ({"type": "preference"} if named_so else {})
    for field, value in fields.items():
        # A field that the note sets is left as it is, and so is broken front matter.
        if not re.search(rf"^{field}[ \t]*:", front, re.M):
            with contextlib.suppress(CmhError):
                text = front_matter.with_field(text, field, value)
    stem = f"{shown.stem}-note" if shown.stem.lower() == "readme" else shown.stem
    # Nobody has read these for what is personal in them, so they arrive as drafts.
    is_own = automatic or shown.name.endswith(".local.md")
    return Record(
        label=str(shown),
        shelf="personal" if personal else "private" if is_own else "project",
        name=f"{'profile' if personal else folder}/{shown.with_name(f'{stem}.md')}",
        text=text,
        modified=(root / name).stat().st_mtime,
        former_name=str(shown),
        origin=str(root / name),
    )


def _inferred(text: str, path: PurePosixPath) -> dict[str, str]:
    """What an ADR or a dated note says in its own way."""
    fields, head = {}, text[:_HEAD_CHARACTERS]
    if any(map(_ADR_FOLDER.fullmatch, path.parent.parts)) or _DECISION.search(text):
        fields["type"] = "decision"
        if front_matter.is_retired(front_matter.stated_status(head)):
            fields["status"] = "archived"
    if day := _DATED.search(head) or re.match(f"({_DATE})", path.name):
        with contextlib.suppress(CmhError):
            fields["created"] = dates.day(dates.parse_date(day[1]))
    return fields
