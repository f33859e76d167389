"""What the viewer's undo puts back, and when it asks first."""

import pytest
from helpers.projects import card

from claude_mem_hooks.db.sessions import Log
from claude_mem_hooks.db.usage import record_prompt
from claude_mem_hooks.errors import SideEffectsError
from claude_mem_hooks.transcripts import Turn

FACT = "The quokka exporter rounds ledger lines to whole cents."


def everything(memory):
    tables = "usage", "turns", "tombstones", "prompts"
    rows = [memory.workspace.db.rows(f"SELECT * FROM {table}") for table in tables]
    root = memory.workspace.stores["project"].root
    return rows, {path: path.read_bytes() for path in root.rglob("*.md")}


@pytest.fixture(autouse=True)
def draft(repo, memory):
    """It has been used, supersedes a shared card, and is in the log and in a prompt."""
    workspace = memory.workspace
    workspace.register()
    repo.write_card("old.md", card("Round to dollars.", source="s0"))
    repo.write_card("drafts/new.md", card(FACT, source="s", supersedes="old"))
    workspace.usage.recalled(["new"])
    Log(workspace.db, workspace.project.id).append("s", [Turn("t", "user", f"Hello. {FACT}")])
    record_prompt(workspace.db, workspace.project.id, "s", FACT, "[]")


@pytest.mark.parametrize("action", ["share", "keep_private", "drop", "forget", "mute"])
def test_files_usage_and_logs_come_back(memory, action):
    before = everything(memory)
    with memory.undoable(ask_first=False) as undo:
        getattr(memory, action)("new")
    assert everything(memory) != before
    memory.revert(undo)
    assert everything(memory) == before


def test_a_drop_that_must_be_confirmed_erases_nothing(memory):
    before = everything(memory)
    with pytest.raises(SideEffectsError) as stopped, memory.undoable(ask_first=True):
        memory.drop("new")
    assert [(effect.id, effect.recalled) for effect in stopped.value.effects] == [("old", True)]
    assert everything(memory) == before
