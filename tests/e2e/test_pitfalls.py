"""Ways in which other memory tools have failed their users."""

import json
import stat

import psutil
from rig.sandbox import Session, wait_until

from claude_mem_hooks import Memory
from claude_mem_hooks.db.sessions import still_open

FACT = "Remember: the staging database is on port 6543."


def files_under(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def finish(project):
    session = Session(project)
    session.start()
    session.say(FACT)
    session.end()
    project.cmh("process", "--pending")
    assert any("6543" in card for card in project.cards().values())


def test_fifty_killed_sessions_leave_one_daemon_and_nothing_else(sandbox, project):
    sessions = [Session(project) for _ in range(50)]
    for session in sessions:
        session.start()
    sessions[-1].say(FACT)
    for session in sessions:
        session.kill()
    assert wait_until(project.cards, 60)
    assert wait_until(lambda: len(sandbox.processes()) == 1, 60)
    assert wait_until(lambda: not psutil.Process(sandbox.daemon_pid()).children(), 60)
    assert still_open(Memory(project.path).workspace.db) == []
    project.cmh("daemon", "stop")
    assert wait_until(lambda: not sandbox.processes(), 30)


def test_a_key_in_a_repos_env_file_is_neither_used_nor_kept(sandbox, api):
    project = sandbox.project("shop", distiller="api")
    dotenv = f"ANTHROPIC_API_KEY=from-the-env-file\nANTHROPIC_BASE_URL={api.url}\n"
    (project.path / ".env").write_text(dotenv)
    sandbox.env["ANTHROPIC_BASE_URL"] = api.url
    session = Session(project)
    session.say(FACT)
    session.end()
    project.cmh("process", "--pending", check=False)
    project.cmh("process", session.transcript, check=False)
    assert project.cards()
    assert api.requests == []
    (project.path / ".env").unlink()
    assert b"from-the-env-file" not in sandbox.stored_bytes()


def test_tool_use_and_old_sessions_cost_no_model_call(sandbox, api):
    project = sandbox.project("shop", distiller="api")
    sandbox.env |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url}
    before_us = Session(project)
    before_us.env["CMH_DISABLE"] = "1"
    before_us.say("Remember: invoices are numbered per tenant.")
    session = Session(project)
    session.start()
    session.say("The staging database must be on port 6543, because the proxy expects it there.")
    for _ in range(5):
        session.fire("PostToolUse", tool_name="Edit", tool_input={"file_path": "a.py"})
        session.fire("PostToolUseFailure", tool_name="Bash", error="Exit code 1")
    project.cmh("process", "--pending")
    assert api.requests == []
    session.end()
    project.cmh("process", "--pending", check=False)
    assert api.requests
    assert not any(request.contains("invoices") for request in api.requests)


def test_only_our_own_places_are_written_and_auto_memory_stays_on(sandbox):
    project = sandbox.repo("shop")
    (project.path / "CLAUDE.md").write_text("Use tabs.\n")
    before = files_under(project.path)
    project.cmh("install", "--project", project.path, "--distiller", "local")
    finish(project)
    written = {name for name, _ in files_under(project.path).items() - before.items()}
    ours = (
        ".memory/",
        ".claude/settings.",
        ".claude/commands/",
        ".git/info/exclude",
        ".git/claude-mem-hooks.id",
    )
    assert {name for name in written if not name.startswith(ours)} == set()
    in_home = (name for name in files_under(sandbox.home) if not name.endswith(".jsonl"))
    assert [name for name in in_home if "mem-hooks/" not in name] == []
    for name in "settings.json", "settings.local.json":
        assert list(json.loads((project.path / ".claude" / name).read_bytes())) == ["hooks"]


def test_the_daemon_has_a_private_socket_and_no_port(sandbox, project):
    project.cmh("daemon", "start")
    assert psutil.Process(sandbox.daemon_pid()).net_connections("inet") == []
    assert (sandbox.state / "run/daemon.sock").is_socket()
    assert stat.S_IMODE((sandbox.state / "run").stat().st_mode) == 0o700
