"""Each turn is stored only in the project that it was said in, and only while memory was on."""

import json
import os

import pytest
from helpers.distilling import EXPORT, INVOICES, PORT, Pipeline, RecordedSession
from hypothesis import given, settings
from hypothesis import strategies as st
from rig.real_client import Client, Terminal
from rig.sandbox import Session, wait_until
from rig.stub_api import text, tool

from claude_mem_hooks import ipc
from claude_mem_hooks.db.sessions import Log
from claude_mem_hooks.distill import consent

AUDIT = "The audit trail lives in ClickHouse"


def logged(project):
    pipeline = Pipeline(project)
    turns = [each.turn for each in Log(pipeline.db, pipeline.workspace.project.id).every()]
    return sorted(turn.text for turn in turns if turn.kind == "user")


def finish(*projects):
    for project in projects:
        project.cmh("process", "--pending")
        project.cmh("process", "--history", "--force", "--yes")


def trusting(client, *projects):
    path = client.config_dir / ".claude.json"
    state = json.loads(path.read_text())
    state["projects"] |= {str(p.path): {"hasTrustDialogAccepted": True} for p in projects}
    path.write_text(json.dumps(state))
    return client


def say(terminal, api, prompt):
    answer = f"Noted ({len(api.requests)})."
    api.load([text(answer)])
    terminal.submit(prompt)
    terminal.wait_for(answer)


def leave(terminal):
    terminal.submit("/exit")
    assert wait_until(lambda: not terminal.alive(), 30)


@pytest.mark.parametrize("again", [["--continue"], ["--continue", "--fork-session"]])
def test_a_disabled_run_stays_out_when_the_session_goes_on(sandbox, project, client, again):
    client.ask(PORT)
    client.extra_env = {"CMH_DISABLE": "1"}
    client.ask(INVOICES, "--continue")
    client.extra_env = {}
    client.ask(EXPORT, *again)
    finish(project)
    project.cmh("process", "--force", *client.transcripts())
    assert logged(project) == [EXPORT, PORT]
    assert b"tenant" not in sandbox.stored_bytes()


def test_a_session_that_was_disabled_throughout_is_no_history(sandbox, project, client):
    client.extra_env = {"CMH_DISABLE": "1"}
    client.ask(INVOICES)
    assert sandbox.daemon_pid() is None
    assert "0 past sessions" in project.cmh("process", "--history", "--force", "--yes")
    assert b"tenant" not in sandbox.stored_bytes()


@settings(max_examples=15)
@given(st.lists(st.booleans(), max_size=6), st.booleans())
def test_any_order_of_on_and_off_logs_just_what_was_said_while_on(repo, switches, forks):
    talk, pipeline, allowed = RecordedSession(repo, "Hello"), Pipeline(repo), ["Hello"]
    for n, is_on in enumerate(switches):
        if is_on:
            consent.switch_on(str(talk.transcript), at_start=False)
            allowed.append(f"Step {n}")
        else:
            ipc.note_switch("off", str(talk.transcript))
        talk.say(f"Step {n}")
        if n % 3 == 1:
            pipeline.distil(RecordedSession(repo, "Another session"))
    if forks:
        fork = talk.transcript.with_stem(f"fork-{talk.id}")
        fork.write_bytes(talk.transcript.read_bytes())
        talk.transcript = fork
    pipeline.distil(talk)
    turns = Log(pipeline.db, pipeline.workspace.project.id).of_session(talk.id)
    assert [each.turn.text for each in turns if each.turn.kind == "user"] == allowed


def test_a_switch_is_dropped_a_day_after_its_transcript(repo):
    for name in "old", "new":
        ipc.note_switch("off", str(repo.path / f'gone/a "{name}" 会话.jsonl'))
    os.utime(ipc.switches_of('a "old" 会话.jsonl'), (0, 0))
    Pipeline(repo).tell(PORT)
    assert os.listdir(ipc.switches_folder()) == ['a "new" 会话.jsonl']


@pytest.mark.parametrize("scope", [[], ["--user"]])
def test_nothing_is_logged_after_an_uninstall(sandbox, claude, api, scope):
    project = sandbox.repo("shop")
    project.cmh("install", "--distiller", "local", *scope)
    project.cmh("init")
    client = Client(claude, sandbox.home, project.path, api.url)
    with Terminal(client) as terminal:
        terminal.wait_for("❯")
        say(terminal, api, PORT)
        assert wait_until(lambda: "Noted" in client.transcripts()[0].read_text(), 30)
        project.cmh("uninstall", *scope)
        say(terminal, api, INVOICES)
        leave(terminal)
    project.cmh("install", *scope)
    client.ask(EXPORT, "--continue")
    finish(project)
    assert logged(project) == [EXPORT, PORT]
    assert b"tenant" not in sandbox.stored_bytes()


def test_a_pause_keeps_prompts_out_while_recall_goes_on(sandbox, project):
    project.write_card("invoices.md", "Invoice numbers come from a sequence for each tenant.")
    project.cmh("pause")
    session = Session(project)
    session.start()
    assert "sequence" in session.prompt("where do Globex's invoice numbers come from?").context
    session.say("Globex is 90 days late")
    session.end()
    project.cmh("resume")
    finish(project)
    assert b"globex" not in sandbox.stored_bytes().lower()


def test_each_turn_belongs_to_the_project_that_it_was_said_in(sandbox, project, client, api):
    other, unlogged = sandbox.project("other"), sandbox.repo("unlogged")
    with Terminal(trusting(client, other, unlogged)) as terminal:
        terminal.wait_for("❯")
        say(terminal, api, PORT)
        for place, prompt in (unlogged, INVOICES), (other, EXPORT):
            terminal.submit(f"/cd {place.path}")
            terminal.wait_for(f"Moved to {place.path}")
            say(terminal, api, prompt)
        leave(terminal)
    client.ask(AUDIT, "--resume", client.transcripts()[0].stem)
    client.project = other.path
    client.ask("Thanks", "--continue", "--fork-session")
    finish(project, other)
    assert (logged(project), logged(other)) == ([AUDIT, PORT], ["Thanks", EXPORT])
    assert PORT not in Pipeline(other).facts()
    assert b"tenant" not in sandbox.stored_bytes()


def test_a_move_just_before_the_end_takes_nothing_along(sandbox, project, client, api):
    other = sandbox.project("other")
    with Terminal(trusting(client, other)) as terminal:
        terminal.wait_for("❯")
        say(terminal, api, PORT)
        terminal.submit(f"/cd {other.path}")
        terminal.wait_for("Moved to")
        leave(terminal)
    finish(other, project)
    assert (Pipeline(project).facts(), logged(other)) == ([PORT], [])


def test_a_cd_in_the_shell_is_no_move(sandbox, project, client, api):
    vendored = sandbox.repo("shop/vendor")
    with Terminal(client, "--allowedTools", "Bash") as terminal:
        terminal.wait_for("❯")
        api.load([tool("Bash", command="cd vendor"), text("I am there.")])
        terminal.submit(PORT)
        terminal.wait_for("I am there.")
        say(terminal, api, EXPORT)
        leave(terminal)
    assert f'"cwd":"{vendored.path}"' in client.transcripts()[0].read_text()
    finish(project)
    assert logged(project) == [EXPORT, PORT]


def test_another_projects_transcript_is_taken_when_the_user_names_it(sandbox, repo):
    pipeline = Pipeline(repo)
    pipeline.distil(RecordedSession(sandbox.repo("other"), PORT))
    assert pipeline.facts() == [PORT]
