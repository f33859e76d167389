"""Importing notes, ADRs, Claude Code's auto memory and claude-mem's database."""

import contextlib
import json
import os
import re
import sqlite3

import pytest
from helpers.importing import (
    KEY,
    SAVED_AS,
    described,
    holds_no_key,
    import_from,
    import_twice,
    statuses,
    stored,
    write_files,
)

from claude_mem_hooks import Memory, importers
from claude_mem_hooks.cards.records import Batch, Record
from claude_mem_hooks.errors import CmhError

ADRS = {
    "0001-use-mysql.md": "# 1. Use MySQL\n\nDate: 2021-03-04\n\n## Status\n\n"
    "Superseded by [2](0002-use-postgres.md)\n\n## Decision\n\nMySQL.\n",
    "0002-use-postgres.md": "# Use Postgres\n\n* **Status:** accepted\n* **Date:** 2022/5/6\n",
    "缓存.markdown": "# 缓存方案\n\n状态：已废弃\n日期：2023年1月2日\n\n订单列表不再使用缓存。\n",
    "0004.md": "---\nstatus: accepted\ndate: 2024-02-03\n---\nSee [缓存](缓存.markdown).\n",
    "README.md": "An index.",
    "diagram.png": b"\x89PNG",
    ".obsidian/x.md": "Hidden.",
}


def test_adrs(sandbox, repo):
    done = import_twice(repo, write_files(sandbox.root / "adr", ADRS))
    cards = described(repo)
    assert {name: (c["type"], c["status"], c["date"][:10]) for name, c in cards.items()} == {
        "adr/0001-use-mysql": ("decision", "archived", "2021-03-04"),
        "adr/0002-use-postgres": ("decision", "fading", "2022-05-06"),
        "adr/缓存": ("decision", "archived", "2023-01-02"),
        "adr/0004": ("decision", "fading", "2024-02-03"),
    }
    assert cards["adr/0001-use-mysql"]["text"] == ADRS["0001-use-mysql.md"].strip()
    assert cards["adr/0004"]["text"] == "See [缓存](缓存.md)."
    assert ["README.md" in done.remarks[0], "1 file" in done.remarks[1]] == [True, True]


def test_notes_keep_their_dates_and_relations(sandbox, repo):
    notes = {
        "old.md": "Limit 30.",
        "db/new.md": "---\nsupersedes: [old]  # May\n---\nNot [[old]], nor [it](../old.md#a).",
        "see.md": "See [[db/new|this]].",
    }
    folder = write_files(sandbox.root / "wiki", notes)
    os.utime(folder / "old.md", (0, 1_600_000_000))
    repo.write_card("old.md", "Unrelated.")
    repo.write_card("wiki/old.md", "Also unrelated.")
    import_twice(repo, folder)
    (old,) = (card for card in described(repo).values() if card["text"] == "Limit 30.")
    assert (old["status"], old["date"]) == ("superseded", "2020-09-13T12:26:40Z")
    assert (repo.memory / "wiki/db/new.md").read_text() == (
        f"---\nsupersedes: [{old['id']}]  # May\n---\n"
        f"Not [[{old['id']}]], nor [it](../{old['id'][5:]}.md#a)."
    )
    assert (repo.memory / "wiki/see.md").read_text() == "See [[wiki/db/new|this]]."
    assert statuses(repo)["old"] == statuses(repo)["wiki/old"] == "active"


def test_an_edit_on_either_side_gives_no_double(sandbox, repo):
    folder = write_files(sandbox.root / "wiki", {"a.md": "Limit 30.", "b.md": "Port 80."})
    import_from(repo, folder)
    repo.write_card("wiki/b.md", "Port 80, behind the proxy.")
    for limit in 45, 30, 45:
        write_files(folder, {"a.md": f"Limit {limit}."})
        assert [card.outcome for card in import_twice(repo, folder).imported] == ["revised"]
        holding = {card.text for card in Memory(repo.path).cards()}
        assert holding == {f"Limit {limit}.", "Port 80, behind the proxy."}


def test_a_namesake_from_another_folder_supersedes_nothing(sandbox, repo):
    one = write_files(sandbox.root / "one/wiki", {"a.md": "Limit 30."})
    import_from(repo, one)
    (repo.memory / "wiki/a.md").unlink()
    import_from(repo, write_files(sandbox.root / "two/wiki", {"a.md": "Port 80."}))
    import_twice(repo, one)
    assert {card.text for card in Memory(repo.path).cards()} == {"Limit 30.", "Port 80."}


def test_a_single_note_as_a_personal_card(sandbox, repo):
    import_twice(
        repo, write_files(sandbox.root, {"README.md": "Text."}) / "README.md", personal=True
    )
    assert list(stored(repo)) == [("personal", "notes/README-note.md")]


@pytest.fixture
def auto_memory(sandbox, repo):
    name = re.sub(r"[^A-Za-z0-9]", "-", str(repo.path))
    return write_files(
        sandbox.home / ".claude/projects" / name / "memory", {"MEMORY.md": "- [a](a.md)"}
    )


@pytest.fixture(params=["notes", "auto memory"])
def folder(request, sandbox, auto_memory):
    return auto_memory if request.param == "auto memory" else sandbox.root / "notes"


def test_auto_memory(sandbox, repo, auto_memory):
    memories = {
        "nested.md": "---\nname: no-mocks\ndescription: Tests hit the real database\n"
        "metadata:\n  type: feedback\n---\nMocks hid a broken migration. [[plain]]",
        "flat.md": "---\nname: Freeze\ntype: project\n---\nMerges stop on Thursday.",
        "plain.md": "Staging lives in eu-west.",
        "role.md": "---\nmetadata:\n  type: user\n---\nIs a data scientist.",
        "flow.md": "---\nmetadata: {type: 'user'}\n---\nReads Chinese.",
        "broken.md": "---\ndescription: a: b\ntype: user\n---\nHas two children.",
        "user_hours.md": "Works at night.",
    }
    write_files(auto_memory, memories)
    write_files(sandbox.home / ".claude/projects/-elsewhere/memory", {"x.md": "Another project's."})
    source = {path: path.read_bytes() for path in auto_memory.iterdir()}
    import_twice(repo, sandbox.home / ".claude")
    assert {name: card["type"] for name, card in described(repo).items()} == {
        "auto-memory/nested": "constraint",
        "auto-memory/flat": "fact",
        "auto-memory/plain": "fact",
        "personal:profile/role": "preference",
        "personal:profile/flow": "preference",
        "personal:profile/broken": "preference",
        "personal:profile/user_hours": "preference",
    }
    assert described(repo)["auto-memory/plain"]["source"] == "auto-memory"
    for path in auto_memory, auto_memory.parent, auto_memory.parent.parent:
        assert import_from(repo, path).known == len(memories)
    assert {path: path.read_bytes() for path in auto_memory.iterdir()} == source
    with pytest.raises(CmhError, match="has no auto memory"):
        import_from(sandbox.repo("other"), sandbox.home / ".claude")


def test_markdown_as_users_save_it(repo, folder):
    text = "---\ntags: [数据库]\n---\n# 订单列表\n\n订单列表改用覆盖索引，不再回表。\n"
    saved = {f"{form}.md": save(text) for form, save in SAVED_AS.items()}
    import_twice(repo, write_files(folder, saved | {"clean.md": text}))
    (data,) = {data for data, _ in stored(repo).values()}
    assert len(stored(repo)) == 5
    assert data.decode().replace("source: auto-memory\n", "") == text


def test_bad_markdown_is_named_and_skipped(sandbox, repo, folder):
    bad = {
        "empty.md": "",
        "binary.md": bytes(range(256)),
        "conflict.md": "<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n",
        "huge.md": "word " * 220_000,
        "a\\..\\..\\..\\x.md": "Tries to leave.",
    }
    outside = write_files(sandbox.root / "outside", {"x.md": "Not a note."})
    write_files(folder, bad | {"good.md": "Text.", os.fsdecode(b"caf\xe9.md"): "More."})
    (folder / "link.md").symlink_to(outside / "x.md")
    (folder / "linked").symlink_to(outside)
    os.mkfifo(folder / "pipe.md")
    done = import_twice(repo, folder)
    assert {each.record for each in done.skipped} == {*bad, "link.md", "linked", "pipe.md"}
    assert {card["text"] for card in described(repo).values()} == {"Text.", "More."}


def test_secrets_in_markdown(sandbox, repo, folder):
    repo.configure(redact_patterns=[r"ACME-\d+"])
    text = f"---\ndescription: {KEY}\npinned: true\n---\nUse {KEY} for ACME-4711."
    import_twice(repo, write_files(folder, {f"{KEY}/a.md": text}))
    (card,) = described(repo).values()
    assert card["pinned"]
    assert card["text"].endswith("Use [redacted:api-key] for [redacted:custom].")
    assert holds_no_key(sandbox, folder)


OBSERVATIONS = (
    "id INTEGER PRIMARY KEY, memory_session_id, project, merged_into_project, type, title, "
    "subtitle, narrative, facts, concepts, files_read, files_modified, created_at_epoch"
)
SUMMARIES = (
    "id INTEGER PRIMARY KEY, memory_session_id, project, request, investigated, learned, "
    "completed, next_steps, notes, created_at_epoch"
)


class ClaudeMem:
    def __init__(self, db, path):
        self.db, self.path = db, path

    def add(self, table="observations", **fields):
        usual = {"project": "shop", "memory_session_id": "s1", "created_at_epoch": 1767323045678}
        row = {k: json.dumps(v) if isinstance(v, list) else v for k, v in (usual | fields).items()}
        marks = ", ".join("?" * len(row))
        self.db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", [*row.values()])


@pytest.fixture
def claude_mem(sandbox):
    """Open, with its rows still in the write-ahead log, as while claude-mem runs."""
    path = sandbox.home / "odd ?#%/.claude-mem/claude-mem.db"
    path.parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(f"CREATE TABLE observations ({OBSERVATIONS})")
        db.execute(f"CREATE TABLE session_summaries ({SUMMARIES})")
        yield ClaudeMem(db, path)


def titles(repo):
    return sorted(card["title"] for card in described(repo).values())


def test_an_observation(repo, claude_mem):
    for _ in range(2):
        claude_mem.add(
            type="bugfix",
            title="订单列表很慢",
            subtitle="Missing index",
            narrative="The query scanned the table.",
            facts=["p95 fell to 40 ms"],
            concepts=["gotcha"],
            files_modified=["/Users/someone/code/shop/db/list.go"],
            files_read=["README.md", "/Users/someone/.zshrc"],
        )
    import_twice(repo, claude_mem.path.parent)
    ((path, text),) = repo.cards().items()
    assert path.match("claude-mem/gotchas/订单列表很慢-*.md")
    assert text == (
        "---\ntype: gotcha\ntags: [bugfix, gotcha]\nfiles: [db/list.go, README.md]\n"
        "created: 2026-01-02T03:04:05Z\nsource: s1\n---\n# 订单列表很慢\n\n"
        "Missing index\n\nThe query scanned the table.\n\n- p95 fell to 40 ms\n"
    )


def test_only_this_project_is_taken(sandbox, repo, claude_mem):
    for project in "shop", "Shop/tree", "shopping", "blog", "blog/shop":
        claude_mem.add(project=project, title=project)
    claude_mem.add(project="old", merged_into_project="shop", title="merged")
    import_twice(repo, claude_mem.path)
    assert titles(repo) == ["Shop/tree", "merged", "shop"]
    assert len(import_from(repo, claude_mem.path, projects=["blog"]).imported) == 2
    assert len(import_from(repo, claude_mem.path, all_projects=True).imported) == 1
    assert "--from-project: Shop, blog, old" in sandbox.repo("x").refusal("import", claude_mem.path)


def test_a_session_gets_one_card_which_follows_it(repo, claude_mem):
    claude_mem.add("session_summaries", request="Speed up", learned="A.", next_steps="Measure.")
    import_twice(repo, claude_mem.path)
    claude_mem.add("session_summaries", request="Go on", learned="B.", next_steps="Ship.")
    import_twice(repo, claude_mem.path)
    assert [card.text for card in Memory(repo.path).cards()] == [
        "# Speed up\n\n## Request\n\nSpeed up\n\nGo on\n\n## Learned\n\nA.\n\nB.\n\n"
        "## Next steps\n\nShip."
    ]


def test_sensitive_bad_and_hostile_rows(sandbox, repo, claude_mem):
    for kind in "sensitive", "security_alert", "security_note":
        claude_mem.add(type=kind, title="A hole in the login")
    claude_mem.add("session_summaries", request="Close the hole")
    claude_mem.add(narrative=" ")
    claude_mem.add(narrative=b"\x00\x01")
    claude_mem.add(title="../../../x", type="../..", facts="not JSON", created_at_epoch="soon")
    claude_mem.add(title=KEY, facts=[f"Use {KEY}"], concepts=[KEY], type="decision")
    done = import_twice(repo, claude_mem.path)
    assert [each.record for each in done.skipped] == ["observation 4", "observation 5"]
    assert [(re.sub(r"-\w{6}$", "", card.id), card.shelf) for card in done.imported] == [
        ("claude-mem/facts/x", "project"),
        ("claude-mem/decisions/redacted-api-key", "project"),
        ("claude-mem/sessions/close-the-hole", "private"),
    ]
    assert "- not JSON" in described(repo)[done.imported[0].id]["text"]
    assert holds_no_key(sandbox, claude_mem.path.parent)


def test_the_database_is_left_as_it_was(repo, claude_mem):
    claude_mem.add(title="One")
    claude_mem.db.close()
    before = claude_mem.path.read_bytes()
    import_from(repo, claude_mem.path)
    assert titles(repo) == ["One"]
    assert {p: p.read_bytes() for p in claude_mem.path.parent.iterdir()} == {
        claude_mem.path: before
    }


def test_old_foreign_and_damaged_databases(sandbox, repo):
    path = sandbox.root / "backup.bin"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("CREATE TABLE other (x)")
        with pytest.raises(CmhError, match="not claude-mem's"):
            import_from(repo, path)
        db.execute("CREATE TABLE observations (id, sdk_session_id, project, text)")
        db.execute(
            "INSERT INTO observations VALUES (1, 's', 'shop', 'Old.' || CAST(x'ff' AS TEXT))"
        )
    import_twice(repo, path)
    assert titles(repo) == ["Old.\ufffd"]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(CmhError, match="cannot be read"):
        import_from(repo, path)


def test_a_new_format_is_one_function_and_one_row(sandbox, repo, monkeypatch):
    def read_lines(memory, path):
        if path.suffix != ".txt":
            return None
        rows = (line.split("|") for line in path.read_text().splitlines())
        records = [Record(label=text, name=f"{folder}/", text=text) for folder, text in rows]
        return Batch("a list", records)

    monkeypatch.setattr(importers, "FORMATS", [read_lines, *importers.FORMATS])
    source = (
        write_files(sandbox.root, {"a.txt": f"ops|Port 80.\n{KEY}|Limit 30.\n..|Out."}) / "a.txt"
    )
    done = import_twice(repo, source)
    assert [card.id[:-7] for card in done.imported] == ["ops/port-80", "redacted/limit-30"]
    assert [each.record for each in done.skipped] == ["Out."]
