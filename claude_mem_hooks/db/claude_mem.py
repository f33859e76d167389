"""Reading the SQLite file of claude-mem, another product, for `cmh import`."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from claude_mem_hooks.errors import CmhError


def read_table(path: Path, table: str) -> Iterator[dict[str, Any]]:
    """Every version has `observations`. Another table may be missing, and then has no rows."""
    # Even a reader creates files beside a database that nobody has open, unless it is `immutable`.
    in_use = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
    uri = f"{path.as_uri()}?mode=ro&immutable={int(not in_use)}"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
            db.row_factory, db.text_factory = sqlite3.Row, lambda b: b.decode(errors="replace")
            sql = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
            if db.execute(sql, [table]).fetchone():
                yield from map(dict, db.execute(f'SELECT * FROM "{table}" ORDER BY rowid'))
            elif table == "observations":
                raise CmhError(f"{path} is not claude-mem's database: it has no `{table}`")
    except sqlite3.Error as error:
        raise CmhError(f"{path} cannot be read: {error}") from None
