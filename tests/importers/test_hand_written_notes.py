"""ADRs, auto memory and front matter as people and models really write them."""

import json

import pytest

from claude_mem_hooks import CmhError, files, importers
from claude_mem_hooks.cards import front_matter

STATUS_FORMS = [
    "## Status\n\n§",
    "## 2. Status\n\n**§**",
    "## Status: §",
    "Status\n------\n\n§",
    "* **Status:** §",
    "> **Status**: ❌ §",
    "| Field | Value |\n|---|---|\n| **Status** | § |\n| Owner | Ann |",
    "| Date | Status |\n|---|---|\n| 2024-01-02 | § |",
    "状态：§",
    "## 狀態\n\n~~已接受~~ §",
]
RETIRED = [
    "Rejected",
    "superseded by [7](7.md)",
    "Withdrawn",
    "已否决",
    "已廢棄",
    "已被 ADR-7 取代",
]
IN_FORCE = ["Accepted", "Accepted; supersedes the rejected ADR 2", "已采纳，取代 ADR-2"]


def adr(status):
    return f"# Use MongoDB\n\n{status}\n\n## Decision\n\nOrders go into MongoDB.\n"


def take(memory, path):
    return memory.import_cards(importers.read(memory, path))


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("form", STATUS_FORMS)
def test_an_adrs_status_is_read_in_any_usual_form(form):
    for words, expected in (RETIRED, "archived"), (IN_FORCE, "active"):
        for word in words:
            assert front_matter.parse(adr(form.replace("§", word)))[0].status == expected, word


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\nstatus: Rejected\n---\nUse MongoDB.", "archived"),
        ("---\n状态: 已否决\n---\nUse MongoDB.", "archived"),
        ("---\nstatus: active\n---\n" + adr("Status: Rejected"), "active"),
        ("# Note\n\nStatus: rejected — too slow\n\n## Problem\n\nSlow.", "archived"),
        ("A refused order is stored with\nstatus: rejected", "active"),
        (adr("| Status | Meaning |\n|---|---|\n| rejected | refused |\n| paid | done |"), "active"),
    ],
)
def test_only_the_notes_own_status_counts(text, expected):
    assert front_matter.parse(text)[0].status == expected


def test_a_rejected_adr_is_not_recalled_whether_copied_or_imported(sandbox, repo, memory):
    repo.write_card("copied.md", adr("Status: Rejected"))
    notes = {"1.md": "# 用 MongoDB\n\n| 状态 | 已否决 |\n\nOrders go into MongoDB shards."}
    assert take(memory, write(sandbox.root / "adr", notes)).imported
    assert memory.search("orders MongoDB") == []


def test_a_proposal_is_not_given_as_a_decision(repo, memory):
    repo.write_card("mongo.md", adr("Status: Proposed"))
    assert "only proposed" in memory.preview("Do orders go into MongoDB?").text


@pytest.mark.parametrize("value", ["Use X: not Y", "`uv run`: always", "@ann said so", "Note:"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_unquoted_value_is_text(value, newline):
    text = f"---\nname: Pool\ndescription: {value}\nmetadata:\n  type: feedback\n---\nBody."
    pinned = front_matter.with_field(text.replace("\n", newline), "pinned", True)
    for written in text, pinned.replace("\r", ""):
        card, problems = front_matter.parse(written)
        assert (card.title, card.type, problems) == ("Pool", "constraint", [])
        assert card.body == f"{value}\n\nBody."


AUTO_MEMORY = {
    "MEMORY.md": "# Memory\n\n- [Db](db/MEMORY.md) — indexed\n\n## Build\n\n"
    "```sh\n# not a heading\nmake fast\n```\n\n## Me\n\n- Is on leave in May.\n",
    "db/MEMORY.md": "# Db\n\n- [Pool](pool.md) — indexed\n- `old.md`: indexed\n",
    "db/pool.md": "The pool holds 20 connections.",
    "user/role.md": "Is a data scientist.",
}


@pytest.mark.parametrize("place", ["moved", "inside notes"])
def test_auto_memory_gives_its_facts_and_shares_nothing(sandbox, repo, memory, place):
    source = write(sandbox.home / "notes/mine", AUTO_MEMORY).parent
    if place == "moved":
        setting = json.dumps({"autoMemoryDirectory": "~/notes/mine"})
        source = write(files.claude_folder(), {"settings.json": setting})
    shelves = sorted(card.shelf for card in take(memory, source).imported)
    assert shelves == ["personal", "private", "private", "private"]
    texts = "\n".join(card.text for card in memory.cards())
    assert "# not a heading\nmake fast" in texts
    assert "indexed" not in texts
    assert repo.git("status", "--porcelain") == ""
    assert take(memory, source).imported == []


@pytest.mark.parametrize("part", ["", "projects", "projects/-another"])
def test_claude_codes_other_files_are_never_taken_for_notes(memory, part):
    folder = write(files.claude_folder() / part, {"CLAUDE.md": "I am on leave in May."})
    with pytest.raises(CmhError, match="has no auto memory"):
        take(memory, folder)
