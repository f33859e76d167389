"""A change to the cards counts from the very next prompt."""

import os
import shutil

import pytest
from rig.sandbox import Session, ask


@pytest.fixture(params=[0, 150], ids=["swept", "watched"])
def knows(request, project):
    for n in range(request.param):
        project.write_card(f"filler/{n}.md", f"Filler number {n}.")
    session = Session(project)
    session.start()
    ask(session, "warm up the watcher")
    return lambda name: ask(session, f"what does {name} do?").context


def test_saving_editing_renaming_and_deleting(sandbox, project, knows):
    for n in range(8):
        name = f"job_number_{n}"
        path = project.write_card(f"new{n}/deep/a.md", f"{name} sends mail.")
        assert "sends mail" in knows(name)
        before = path.stat()
        path.write_text(f"{name} sends post.")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert "sends post" in knows(name)
        path = path.rename(project.memory / "moved.md")
        assert ".memory/moved.md" in knows(name)
        path.rename(sandbox.root / "out.md") if n % 2 else path.unlink()
        assert "moved.md" not in knows(name)


def test_branch_switches_and_pulls(sandbox, project, knows):
    project.git("add", ".claude/settings.json")
    project.git("commit", "-m", "Hooks")
    project.git("branch", "bare")
    project.write_card("a.md", "nightly_job sends mail.")
    project.git("add", "-A")
    project.git("commit", "-m", "Cards")
    for _ in range(2):
        assert "sends mail" in knows("nightly_job")
        project.git("switch", "bare")
        assert not (project.memory / "a.md").exists()
        assert knows("nightly_job") == ""
        project.git("switch", "main")
    project.git("clone", ".", sandbox.root / "clone")
    clone = type(project)(sandbox, sandbox.root / "clone")
    clone.write_card("a.md", "nightly_job sends post.")
    clone.git("commit", "-am", "Change")
    project.git("pull", "--ff-only", clone.path)
    assert "sends post" in knows("nightly_job")
    assert project.git("status", "--porcelain") == ""


def test_the_folder_is_swapped(sandbox, project, knows):
    for word in "mail", "post":
        shutil.copytree(project.memory, sandbox.root / "next")
        (sandbox.root / "next/a.md").write_text(f"nightly_job sends {word}.")
        project.memory.rename(sandbox.root / f"old-{word}")
        (sandbox.root / "next").rename(project.memory)
        assert f"sends {word}" in knows("nightly_job")
