import subprocess
from unittest import mock

import pytest
from helpers.projects import card, commit, worktree, write_file
from rig.sandbox import Session, ask, wait_until

from claude_mem_hooks import Memory
from claude_mem_hooks.project import branch_tip

TEXT = "The invoice exporter rounds each ledger line with banker's rounding."
PROMPT = "How does the invoice exporter round a ledger line?"
CODE = "def round_line(amount):\n    return round(amount, 2)\n"


def notes(memory):
    """The notes that come with the card, for which no process may be started."""
    memory.scan_staleness()
    with mock.patch.object(subprocess, "Popen", side_effect=AssertionError("a process")):
        text = memory.recall(PROMPT).text
    assert TEXT in text
    return "\n".join(line for line in text.splitlines() if line.startswith("Note:"))


@pytest.fixture
def code(repo):
    path = write_file(repo, "src/export.py", CODE)
    commit(repo)
    return path


def test_a_lost_file_is_noted_at_once_and_reviewed(repo, memory, code):
    repo.write_card("a.md", card(TEXT, files="src/export.py"))
    assert notes(memory) == ""
    code.unlink()
    assert "No longer in this checkout: src/export.py" in memory.recall(PROMPT).text
    [finding] = memory.review(apply=True)
    assert (finding.kind, finding.blocking, memory.card("a").status) == ("stale", True, "archived")


@pytest.mark.parametrize("committed", [False, True])
def test_renames_are_followed(repo, memory, code, committed):
    repo.write_card("a.md", card(TEXT, files="src/export.py"))
    repo.git("mv", "src/export.py", "src/导出.py")
    commit(repo)
    repo.git("mv", "src", "lib")
    if committed:
        commit(repo)
    assert notes(memory) == "Note: src/export.py was renamed to lib/导出.py."
    memory.review(apply=True)
    assert (memory.card("a").files, notes(memory)) == (["lib/导出.py"], "")


@pytest.mark.parametrize("when", ["surveyed before", "uncommitted", "committed"])
def test_a_lost_identifier_is_noted(repo, memory, code, when):
    repo.write_card("a.md", card(TEXT, entities="[Ledger.round_line(), invoices_table]"))
    if when == "surveyed before":
        assert notes(memory) == ""
    code.write_text(CODE.replace("round_line", "round_line_item"))
    if when == "committed":
        commit(repo)
    assert notes(memory).endswith("No longer in this checkout: round_line.")
    assert [(f.kind, f.diff) for f in memory.review()] == [("stale", "")]
    write_file(repo, "src/other.py", CODE)
    assert notes(memory) == ""


@pytest.mark.parametrize(
    "cited", [".env", "dist", "dist/a.js", "export.py", "src/export.py:2", "src/*.py", "/etc/x"]
)
def test_a_file_that_a_clone_need_not_have_is_not_lost(repo, memory, code, cited):
    write_file(repo, ".gitignore", ".env\ndist/\n")
    repo.write_card("a.md", card(TEXT, files=f'["{cited}"]'))
    assert (notes(memory), memory.review()) == ("", [])


def test_a_namesake_elsewhere_does_not_stand_for_a_deleted_file(repo, memory, code):
    twin = write_file(repo, "export.py", "")
    repo.write_card("a.md", card(TEXT, files="export.py"))
    commit(repo)
    twin.unlink()
    assert notes(memory).endswith("checkout: export.py.")
    commit(repo)
    assert notes(memory).endswith("checkout: export.py.")


def test_nothing_is_lost_because_git_fails(repo, memory, code, monkeypatch):
    repo.write_card("a.md", card(TEXT, entities="round_line"))
    assert notes(memory) == ""
    monkeypatch.setenv("PATH", "")
    assert notes(memory) == ""


def test_a_branch_is_named_until_it_is_squashed_in(repo, memory, code):
    tree = worktree(repo, "fix")
    write_file(tree, "src/rounding.py", "MODE = 'even'\n")
    repo.write_card("a.md", card(TEXT, branch="fix", files="src/rounding.py"))
    assert (notes(memory), memory.review()) == ("", [])
    commit(tree)
    assert notes(memory) == "Note: learned on branch fix, which is not merged here."
    assert (notes(Memory(tree.path)), memory.review()) == ("", [])
    repo.git("merge", "--squash", "fix")
    commit(repo, "src")
    assert notes(memory) == ""
    write_file(repo, "src/rounding.py", "MODE = 'odd'\n")
    commit(repo, "src")
    assert notes(memory) == ""


def test_a_branch_has_what_the_trunk_knew_when_it_was_cut(repo, code):
    repo.write_card("a.md", card(TEXT, branch="main", commit=branch_tip(repo.path, "main")))
    behind = Memory(worktree(repo, "fix").path)
    write_file(repo, "src/new.py", "")
    commit(repo, "src")
    assert notes(behind) == ""
    later = card(TEXT, branch="main", commit=branch_tip(repo.path, "main"), files="src/new.py")
    repo.write_card("a.md", later)
    assert notes(behind) == "Note: learned on branch main, which is not merged here."


def test_through_the_hooks(project):
    write_file(project, "src/export.py", CODE)
    project.write_card("a.md", card(TEXT, files="src/export.py"))
    commit(project)
    project.git("mv", "src/export.py", "src/ledger.py")
    session = Session(project)
    session.start()
    assert wait_until(lambda: "renamed to src/ledger.py" in ask(session, PROMPT).context, 60)
    change = {"file_path": "src/ledger.py", "new_string": "round(line)  # banker's rounding"}
    assert TEXT in session.fire("PostToolUse", tool_name="Edit", tool_input=change).context
