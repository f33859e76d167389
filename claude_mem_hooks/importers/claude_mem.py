"""The SQLite database of claude-mem, another product. Its columns vary with its version."""

import contextlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from claude_mem_hooks.cards import Card, CardType, front_matter
from claude_mem_hooks.cards.records import Batch, Place, Record
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import plural, shorten

FILE = "claude-mem.db"
MAGIC = b"SQLite format 3\0"
Row = dict[str, Any]
_TYPES: dict[str, CardType] = {"decision": "decision", "bugfix": "gotcha"}
_ACTIVITY = "feature", "refactor", "change"
_SUMMARY_PARTS = "request", "investigated", "learned", "completed", "next_steps", "notes"
_MOST_FILES = 20
_LAST_MILLISECOND = 1e13


def read(path: Path, projects: Collection[str] | None) -> Batch:
    """The rows of these projects and their worktrees; None means all."""
    observations, summaries = _rows(path, projects)
    batch = Batch("claude-mem's database")
    sensitive = [row for row in observations if _is_sensitive(row)]
    if sensitive:
        batch.remarks.append(f"Left out {plural(len(sensitive), 'sensitive or security record')}.")
    said = set()
    for row in observations:
        with batch.skipping(label := f"observation {row.get('id')}"):
            if not _is_sensitive(row) and (card := _observation(row)).text not in said:
                said.add(card.text)
                batch.records.append(_record(path, label, card, "project"))
    # A summary may retell what its session's sensitive records say, so it stays out of Git.
    guarded = set(map(_session, sensitive))
    for session, turns in _by_session(summaries).items():
        with batch.skipping(label := f"summary of {session}"):
            shelf: Place = "private" if session in guarded else "project"
            batch.records.append(_record(path, label, _summary(turns), shelf))
    return batch


def _rows(path: Path, projects: Collection[str] | None) -> tuple[list[Row], list[Row]]:
    wanted, seen = {name.casefold() for name in projects or ()}, set()

    def is_wanted(row: Row) -> bool:
        names = [str(row.get(column) or "") for column in ("project", "merged_into_project")]
        seen.add(names[0].partition("/")[0])
        spellings = {s.casefold() for name in names for s in (name, name.partition("/")[0])}
        return projects is None or not wanted.isdisjoint(spellings)

    # Even a reader creates files beside a database that nobody has open, unless it is `immutable`.
    in_use = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
    uri = f"{path.as_uri()}?mode=ro&immutable={int(not in_use)}"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
            db.row_factory, db.text_factory = sqlite3.Row, lambda b: b.decode(errors="replace")
            if not _has_table(db, "observations"):
                raise CmhError(f"{path} is not claude-mem's database: it has no `observations`")
            found = (
                _table(db, "observations", is_wanted),
                _table(db, "session_summaries", is_wanted),
            )
    except sqlite3.Error as error:
        raise CmhError(f"{path} cannot be read: {error}") from None
    if seen and not any(found):
        raise CmhError(
            f"{path} has nothing on `{', '.join(projects or ())}`; name one of its projects with "
            f"--from-project: {shorten(', '.join(sorted(seen)), 1000)}"
        )
    return found


def _has_table(db: sqlite3.Connection, name: str) -> bool:
    sql = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
    return bool(db.execute(sql, [name]).fetchone())


def _table(db: sqlite3.Connection, name: str, is_wanted: Callable[[Row], bool]) -> list[Row]:
    rows = db.execute(f"SELECT * FROM {name} ORDER BY rowid") if _has_table(db, name) else ()
    return list(filter(is_wanted, map(dict, rows)))


def _is_sensitive(row: Row) -> bool:
    return str(row.get("type")).strip().lower().startswith(("sensitive", "security"))


def _session(row: Row) -> str:
    return str(row.get("memory_session_id") or row.get("sdk_session_id") or "")


def _by_session(summaries: list[Row]) -> dict[str, list[Row]]:
    sessions = defaultdict(list)
    for row in summaries:
        sessions[_session(row) or f"turn {row.get('id')}"].append(row)
    return sessions


def _observation(row: Row) -> Card:
    kind = _text(row, "type")
    facts = "\n".join(f"- {fact}" for fact in _items(row, "facts"))
    parts = [*(_text(row, column) for column in ("subtitle", "narrative", "text")), facts]
    return Card(
        title=_title(row, "title"),
        body="\n\n".join(dict.fromkeys(filter(None, parts))),
        type=_TYPES.get(kind, "fact"),
        tags=tuple(dict.fromkeys(filter(None, [kind, *_items(row, "concepts")]))),
        files=tuple(dict.fromkeys(_files(row)))[:_MOST_FILES],
        importance=2 if kind in _ACTIVITY else 3,
        created=_created(row),
        source=_session(row) or "claude-mem",
    )


def _summary(turns: list[Row]) -> Card:
    """claude-mem sums up each turn. Next steps are kept from the last alone."""
    sections = []
    for part in _SUMMARY_PARTS:
        told = turns[-1:] if part == "next_steps" else turns
        if texts := dict.fromkeys(filter(None, (_text(row, part) for row in told))):
            heading = part.replace("_", " ").capitalize()
            sections.append("\n\n".join([f"## {heading}", *texts]))
    if not sections:
        raise CmhError("has no text")
    return Card(
        title=_title(turns[0], "request") or "Session",
        body="\n\n".join(sections),
        type="session",
        importance=2,
        created=_created(turns[-1]),
        source=_session(turns[0]) or "claude-mem",
    )


def _record(path: Path, label: str, card: Card, shelf: Place) -> Record:
    if not card.text:
        raise CmhError("has no text")
    return Record(
        label=label,
        shelf=shelf,
        name=f"claude-mem/{card.type}s/",
        text=front_matter.render(card).replace("\r\n", "\n"),
        origin=f"{path} {card.source} {label}",
    )


def _text(row: Row, column: str) -> str:
    if isinstance(value := row.get(column), bytes):
        raise CmhError(f"its `{column}` is not text")
    return "" if value is None else str(value).strip()


def _title(row: Row, column: str) -> str:
    # Never cut: half a secret is no longer recognised as one.
    return " ".join(_text(row, column).split())


def _items(row: Row, column: str) -> list[str]:
    """A JSON array. Anything else is kept as one item."""
    text = _text(row, column)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text
    items = value if isinstance(value, list) else [value]
    return [str(item).strip() for item in items if item]


def _files(row: Row) -> Iterator[str]:
    """From the repo's root. An absolute path may be another machine's, and names its user."""
    folder = f"/{_text(row, 'project').rpartition('/')[2]}/"
    for path in *_items(row, "files_modified"), *_items(row, "files_read"):
        path = path.replace("\\", "/")
        is_absolute = path.startswith(("/", "~")) or path[1:3] == ":/"
        if relative := path.partition(folder)[2] if is_absolute else path:
            yield relative


def _created(row: Row) -> float:
    moment = row.get("created_at_epoch")
    is_valid = isinstance(moment, int | float) and 0 < moment < _LAST_MILLISECOND
    return float(row["created_at_epoch"] // 1000) if is_valid else 0
