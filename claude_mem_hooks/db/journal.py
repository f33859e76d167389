"""Noting the rows that this thread changes, in memory only, so that they can be put back."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from claude_mem_hooks.db import Database

Row = dict[str, object]
_SIDES = {"INSERT": ["new"], "UPDATE": ["old", "new"], "DELETE": ["old"]}


class RowChange(NamedTuple):
    table: str
    old: Row  # empty for an inserted row
    new: Row  # empty for a deleted one


@contextlib.contextmanager
def recording(db: Database, changes: list[RowChange]) -> Iterator[None]:
    tables = db.column("SELECT name FROM sqlite_master WHERE type = 'table'")
    columns = {table: _columns(db, table) for table in tables}

    def note(table: str, event: str, *values: object) -> None:
        rest = iter(values)
        rows = {side: {name: next(rest) for name in columns[table]} for side in _SIDES[event]}
        changes.append(RowChange(table, rows.get("old", {}), rows.get("new", {})))

    db.define("note", note)
    try:
        for table, event in product(tables, _SIDES):
            values = ", ".join(map(".".join, product(_SIDES[event], columns[table])))
            action = f"BEGIN SELECT note('{table}', '{event}', {values}); END"
            db.run(f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON {table} {action}")
        yield
    finally:
        for table, event in product(tables, _SIDES):
            db.run(f"DROP TRIGGER IF EXISTS {table}_{event}")


def revert(db: Database, changes: Sequence[RowChange]) -> None:
    """A value that something else has changed since stays as it is now."""
    with db.transaction():
        for table, old, new in reversed(changes):
            if not new:
                names, marks = ", ".join(old), ", ".join("?" * len(old))
                db.run(f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})", *old.values())
            elif not old:
                db.run(f"DELETE FROM {table} WHERE {_matching(new)}", *new.values())
            for name in (name for name in old if new and old[name] != new[name]):
                row = {column: new[column] for column in (*_key(db, table), name)}
                sql = f"UPDATE {table} SET {name} = ? WHERE {_matching(row)}"
                db.run(sql, old[name], *row.values())


def _key(db: Database, table: str) -> list[str]:
    return db.column("SELECT name FROM pragma_table_info(?) WHERE pk", table) or ["rowid"]


def _columns(db: Database, table: str) -> list[str]:
    return _key(db, table) + db.column("SELECT name FROM pragma_table_info(?) WHERE NOT pk", table)


def _matching(row: Row) -> str:
    return " AND ".join(f"{name} IS ?" for name in row)
