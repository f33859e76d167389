"""The cache gives back what was saved under a key, or nothing."""

import contextlib
import sqlite3

import pytest

from claude_mem_hooks.db import cache

SAVED = {"a": b"first", "b": b"second"}


@pytest.fixture
def folder(repo):
    rows = [(name, "digest", data) for name, data in SAVED.items()]
    cache.save_cards(repo.memory, 1, rows)
    cache.save_vectors(rows)
    return repo.memory


def test_cards_of_another_version_are_left_out(folder):
    assert cache.load_cards(folder, 1) == SAVED
    assert cache.load_cards(folder, 2) == {}


@pytest.mark.parametrize(
    "value", ["(SELECT data FROM {} WHERE rowid = 2)", "substr(data, 1, 7)", "7", "NULL"]
)
def test_a_wrong_value_is_left_out(folder, value):
    with contextlib.closing(sqlite3.connect(cache.path())) as db, db:
        for table in "cards", "vectors":
            db.execute(f"UPDATE {table} SET data = {value.format(table)} WHERE rowid = 1")
    assert cache.load_cards(folder, 1) == cache.load_vectors(SAVED) == {"b": b"second"}
