"""Whose key pays, and what the `claude-cli` child may do."""

import json
import os

import pytest
from rig.sandbox import Session
from rig.stub_api import StubApi, error, tool

from distilling.kit import INVOICES, PORT, Desk, by_model, echo, echoed_notes


def keys_seen_by(api):
    keys = []

    class Recording(api._server.RequestHandlerClass):
        def do_POST(self):
            keys.append(self.headers["x-api-key"] or self.headers["authorization"].split()[-1])
            super().do_POST()

    api._server.RequestHandlerClass = Recording
    return keys


def session_with(project, api, key):
    session = Session(project)
    session.env = {"ANTHROPIC_API_KEY": key, "ANTHROPIC_BASE_URL": api.url}
    session.start()
    return session


def test_two_projects_on_one_daemon_reach_only_their_own_endpoint(sandbox):
    with StubApi(echo) as first, StubApi(echo) as second:
        setups = [
            (sandbox.project("shop", "api"), first, "key-of-the-shop", PORT),
            (sandbox.project("blog", "api"), second, "key-of-the-blog", INVOICES),
        ]
        seen = [keys_seen_by(first), keys_seen_by(second)]
        sessions = [session_with(*setup[:3]) for setup in setups]
        for session, (*_, said) in zip(sessions, setups, strict=True):
            session.say(said)
            session.end()
        for project, api, _, said in setups:
            project.cmh("process", "--pending")
            assert by_model(Desk(project)) == [said]
            assert [other for *_, other in setups if api.requests[0].contains(other)] == [said]
    assert seen == [["key-of-the-shop"], ["key-of-the-blog"]]
    assert b"key-of-the" not in sandbox.stored_bytes()


def test_a_job_whose_key_is_gone_waits_for_it_and_takes_no_other(sandbox, api):
    api.load(echo)
    project, seen = sandbox.project("shop", "api"), keys_seen_by(api)
    session = session_with(project, api, "first-key")
    session.say(PORT)
    project.cmh("daemon", "stop")
    session.kill()
    session_with(project, api, "second-key").end()
    project.cmh("process", "--pending")
    assert (Desk(project).facts(), seen) == ([PORT], [])
    assert "local cards stand in" in Desk(project).notices[0]

    session_with(project, api, "first-key")
    project.cmh("process", "--pending")
    assert (by_model(Desk(project)), seen) == ([PORT], ["first-key"])


@pytest.fixture
def plan(project, sandbox, claude, api):
    """The real client, logged in through its own settings, behind a script that notes its env."""
    desk = Desk(project)
    desk.use_api(api, lambda request: tool("StructuredOutput", **echoed_notes(request)))
    sandbox.configure(distiller="claude-cli")
    os.environ["ANTHROPIC_API_KEY"] = "key-of-the-session"
    hook = {"type": "command", "command": f"touch {sandbox.root}/fired"}
    hooks = {event: [{"hooks": [hook]}] for event in ("SessionStart", "UserPromptSubmit")}
    settings = sandbox.home / ".claude/settings.json"
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(json.dumps({"hooks": hooks, "env": {"ANTHROPIC_API_KEY": "login"}}))
    script = sandbox.home / ".local/bin/claude"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\nenv > {sandbox.root}/env\nexec {claude} "$@"\n')
    script.chmod(0o755)
    return desk


def test_claude_cli_fires_no_hook_leaves_no_transcript_and_attaches_no_file(plan, sandbox, api):
    private = sandbox.root / "private.txt"
    private.write_text("CONTENTS OF THE FILE")
    said = f"The staging ports are listed in @{private} for now"
    talk = plan.tell(said, PORT)
    assert by_model(plan) == [PORT, said]
    assert not any(request.contains("CONTENTS OF THE FILE") for request in api.requests)
    assert not (sandbox.root / "fired").exists()
    assert list(sandbox.home.glob(".claude/projects/**/*.jsonl")) == [talk.transcript]
    environment = (sandbox.root / "env").read_text()
    assert "CMH_DISABLE=1" in environment
    assert "key-of-the-session" not in environment


def test_a_plans_limit_parks_the_job(plan, api):
    api.load(lambda request: error(429, "rate_limit_error", "limit reached"))
    plan.tell(PORT)
    [job] = plan.jobs
    assert (job.state, job.attempts, plan.facts()) == ("queued", 0, [PORT])
    assert "usage limit" in plan.notices[0]
