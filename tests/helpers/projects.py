"""Cards, commits, clones and worktrees."""

import time

from rig.sandbox import Project

from claude_mem_hooks import dates


def card(text, *, days_old=None, **fields):
    """A card's file. With a `source` it counts as written by a session."""
    if days_old is not None:
        fields["created"] = dates.iso(time.time() - days_old * dates.DAY)
    lines = "".join(f"{name}: {value}\n" for name, value in fields.items())
    return f"---\n{lines}---\n{text}\n" if fields else f"{text}\n"


def ids(cards):
    return sorted(each.id for each in cards)


def recalled_ids(memory, prompt):
    return ids(memory.recall(prompt).cards)


def commit(project, *paths):
    project.git("add", *paths or ["-A"])
    project.git("commit", "--allow-empty", "-m", "Work")


def write_file(project, name, text):
    path = project.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def clone(origin, name="clone"):
    origin.git("clone", origin.path, origin.sandbox.root / name)
    return Project(origin.sandbox, origin.sandbox.root / name)


def worktree(project, name):
    project.git("worktree", "add", "-b", name, project.sandbox.root / name)
    return Project(project.sandbox, project.sandbox.root / name)


def finish_session(session, *prompts):
    """Say these things, end the session and wait for its cards."""
    session.say(*prompts)
    session.end()
    session.project.cmh("process", "--pending")
