"""Hook input, transcripts, exports, settings and model replies with odd values in them."""

import contextlib
import json
import os

import msgspec
import pytest
from helpers.odd_values import (
    ODD_TEXTS,
    ODD_VALUES,
    QUESTION,
    SOUND_CARD,
    hook,
    logged_faults,
    with_each_part_replaced,
)
from rig.sandbox import Session

from claude_mem_hooks import config, importers
from claude_mem_hooks.db import jobs
from claude_mem_hooks.distill import commands
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.ipc import MAX_REQUEST_BYTES

PAYLOADS = {
    "start": {"source": "compact", "transcript_path": "/none", "model": "m"},
    "prompt": {"prompt": "fix it", "transcript_path": "/none", "session_id": "s", "cwd": "/"},
    "file": {"tool_input": {"file_path": "a.py"}, "agent_id": "a"},
    "failure": {"error": "x"},
}


@pytest.mark.parametrize("event", PAYLOADS)
def test_any_value_in_a_hooks_input(sandbox, repo, event):
    repo.write_card("sound.md", SOUND_CARD)
    for value in ODD_VALUES:
        for fields in list(with_each_part_replaced(PAYLOADS[event], value))[1:]:
            assert "a hook failed" not in hook(repo, event, **fields)
    assert logged_faults(sandbox) == ""
    assert "five times" in hook(repo, "prompt", prompt=QUESTION)


def test_hook_input_past_the_limit_is_passed_over(sandbox, project):
    project.write_card("sound.md", SOUND_CARD)
    padding = " " * MAX_REQUEST_BYTES
    outcome = Session(project).fire("UserPromptSubmit", prompt=QUESTION, padding=padding)
    assert (outcome.code, outcome.stdout) == (0, "")
    assert "five times" in Session(project).prompt(QUESTION).context


@pytest.mark.parametrize("field", ["cwd", "gitBranch", "timestamp", "file_path"])
@pytest.mark.parametrize("value", ["\0", "x" * 5000, "a/" * 3000, "0001-01-02"], ids=range(4))
def test_an_odd_field_in_a_transcript_costs_no_fact(sandbox, repo, memory, field, value):
    edit = {
        "type": "tool_use",
        "id": "t",
        "name": "Edit",
        "input": {"file_path": "a", field: value},
    }
    contents = [
        ("user", "Remember: the staging database is on port 6543."),
        ("assistant", [edit]),
        ("user", [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]),
    ]
    common = {"cwd": str(repo.path), field: value}
    records = [{"type": role, "message": {"content": said}, **common} for role, said in contents]
    (path := sandbox.root / "s.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
    memory.workspace.register()
    list(commands.distil_files(memory.workspace, [path], force=True))
    assert jobs.of_project(memory.workspace.db, memory.workspace.project.id) == []
    assert "port 6543" in memory.search("staging database")[0].text


def test_an_odd_record_in_an_export_costs_no_other(sandbox, memory):
    card = {"shelf": "project", "name": "a.md", "modified": "2026-01-01T00:00:00Z", "text": "A"}
    values = [*ODD_VALUES, *(f"{text}.md" for text in ODD_TEXTS)]
    odd = [record for value in values for record in with_each_part_replaced(card, value)]
    cards = [*odd, {**card, "name": "sound.md", "text": SOUND_CARD}]
    document = {"format": "claude-mem-hooks", "version": 1, "cards": cards}
    (path := sandbox.root / "export.json").write_text(json.dumps(document))
    batch = importers.read(memory, path)
    done = memory.import_cards(batch)
    assert done.skipped
    assert msgspec.json.encode([done, memory.cards()])
    assert [card.id for card in memory.preview(QUESTION).cards] == ["sound"]


@pytest.mark.parametrize("key", config.Settings.__struct_fields__)
def test_any_value_of_a_setting_is_refused_or_works(sandbox, repo, key):
    repo.write_card("sound.md", SOUND_CARD)
    for value in ODD_VALUES:
        with contextlib.suppress(CmhError):
            config.store(repo.memory / "config.yaml", key, value)
            hook(repo, "prompt", prompt=QUESTION)
        assert config.load(repo.memory / "config.yaml").problems == ()
    assert logged_faults(sandbox) == ""


def test_endless_labels_and_an_absurd_limit_are_refused(sandbox, repo):
    (path := sandbox.root / "labels.jsonl").write_text('{"x":' + "[" * 100_000)
    assert "line 1" in repo.refusal("eval", path)
    os.truncate(path, 1 << 30)
    assert "larger than 64 MB" in repo.refusal("eval", path)
    assert "--limit" in repo.refusal("search", "a", "--limit", "9" * 30)
