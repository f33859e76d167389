"""How the database file is opened."""

from types import SimpleNamespace

import psutil
import pytest

from claude_mem_hooks.db import Database


@pytest.mark.parametrize(
    ("file_system", "journal"), [("nfs4", "truncate"), ("fuse.sshfs", "truncate"), ("apfs", "wal")]
)
def test_a_database_on_a_network_has_no_shared_memory(tmp_path, monkeypatch, file_system, journal):
    first = Database(tmp_path / "state.db")
    first.put("kept", 1)
    del first
    mounts = [SimpleNamespace(mountpoint=str(tmp_path), fstype=file_system)]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    db = Database(tmp_path / "state.db")
    assert db.value("PRAGMA journal_mode") == journal
    assert db.get("kept") == 1
