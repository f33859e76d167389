"""The SQLite database of claude-mem, another product. Its columns vary with its version."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from claude_mem_hooks.cards import Card, CardType, front_matter
from claude_mem_hooks.cards.records import Batch, Record, Shelf
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import plural, shorten

Row = dict[str, Any]
_FILE, _MAGIC = "claude-mem.db", b"SQLite format 3\0"
_TYPES: dict[str, CardType] = {"decision": "decision", "bugfix": "gotcha"}
_ACTIVITY = "feature", "refactor", "change"
_SUMMARY_PARTS = "request", "investigated", "learned", "completed", "next_steps", "notes"
_MOST_FILES = 20
_LAST_MILLISECOND = 1e13


def read(
    memory: Memory, path: Path, projects: Sequence[str] = (), *, all_projects: bool = False
) -> Batch | None:
    """The rows of these projects and their worktrees; by default, of this project."""
    path = path / _FILE if path.is_dir() else path
    if not _is_sqlite(path):
        return None
    names = () if all_projects else projects or [memory.require_checkout().main.name]
    observations, summaries = _rows(memory, path, names)
    batch, seen = Batch("claude-mem's database"), set()
    if sensitive := list(filter(_is_sensitive, observations)):
        batch.remarks.append(f"Left out {plural(len(sensitive), 'sensitive or security record')}.")
    for row in observations:
        with batch.skipping(label := f"observation {row.get('id')}"):
            if not _is_sensitive(row) and (card := _observation(row)).text not in seen:
                seen.add(card.text)
                batch.records.append(_record(path, label, card, "project"))
    sessions, private = defaultdict(list), set(map(_session, sensitive))
    for row in summaries:
        sessions[_session(row) or f"turn {row.get('id')}"].append(row)
    for session, turns in sessions.items():
        with batch.skipping(label := f"summary of {session}"):
            # A summary may retell its session's sensitive records, and then stays out of Git.
            shelf: Shelf = "private" if session in private else "project"
            batch.records.append(_record(path, label, _summary(turns), shelf))
    return batch


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _rows(memory: Memory, path: Path, projects: Sequence[str]) -> list[list[Row]]:
    """The observations and the summaries of these projects, or with none named of all."""
    wanted, seen = set(map(str.casefold, projects)), set()
    tables: dict[str, list[Row]] = {"observations": [], "session_summaries": []}
    for table, rows in tables.items():
        for row in memory.read_claude_mem(path, table):
            # A worktree's rows are under `project/worktree`.
            names = [str(row.get(column) or "") for column in ("project", "merged_into_project")]
            mains = [name.partition("/")[0] for name in names]
            seen.add(mains[0])
            if not wanted or wanted.intersection(map(str.casefold, names + mains)):
                rows.append(row)
    if seen and not any(tables.values()):
        raise CmhError(
            f"{path} has nothing on `{', '.join(projects)}`; name one of its projects with "
            f"--from-project: {shorten(', '.join(sorted(seen)), 1000)}"
        )
    return list(tables.values())


def _is_sensitive(row: Row) -> bool:
    return str(row.get("type")).strip().lower().startswith(("sensitive", "security"))


def _session(row: Row) -> str:
    return str(row.get("memory_session_id") or row.get("sdk_session_id") or "")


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
    """claude-mem sums up each turn. Only the last turn's next steps are kept."""
    sections = []
    for part in _SUMMARY_PARTS:
        rows = turns[-1:] if part == "next_steps" else turns
        if texts := dict.fromkeys(filter(None, (_text(row, part) for row in rows))):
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


def _record(path: Path, label: str, card: Card, shelf: Shelf) -> Record:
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
