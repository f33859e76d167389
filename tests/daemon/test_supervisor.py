"""Sessions as the hooks and the daemon see them."""

import json
import os
import shutil
import time

from helpers.distilling import EXPORT, INVOICES, PORT, Pipeline
from rig.sandbox import Project, Session, wait_until
from rig.stub_api import text, tool

from claude_mem_hooks import Memory
from claude_mem_hooks.daemon.supervisor import IDLE_SESSION_SECONDS, Supervisor
from claude_mem_hooks.db import sessions


def started(project, *prompts):
    session = Session(project)
    session.start()
    session.say(*prompts)
    return session


def gets_card(project, said):
    return wait_until(lambda: said in "".join(project.cards().values()), 120)


def test_two_sessions_in_one_repo_and_a_clear(project):
    first, second = started(project, PORT), started(project, INVOICES, PORT)
    first.fire("SessionEnd", reason="clear")
    cleared = Session(project, first.client)
    cleared.start("clear")
    cleared.say(EXPORT)
    for session in second, cleared, second:
        session.end()
    project.cmh("process", "--pending")
    assert Pipeline(project).facts() == [INVOICES, EXPORT, PORT]


def test_a_running_session_is_distilled_at_each_occasion(project):
    session = started(project, PORT)
    session.fire("PreCompact", trigger="auto")
    assert gets_card(project, PORT)

    session.say(INVOICES)
    project.cmh("compact")
    assert Pipeline(project).facts() == [INVOICES, PORT]

    session.say(EXPORT)
    long_ago = time.time() - IDLE_SESSION_SECONDS - 1
    os.utime(session.transcript, (long_ago, long_ago))
    assert gets_card(project, EXPORT)


def test_compact_window(project):
    def fill(tokens):
        usage = {"input_tokens": 10, "cache_read_input_tokens": tokens}
        record = {"type": "assistant", "message": {"content": [], "usage": usage}}
        with session.transcript.open("a") as transcript:
            transcript.write(json.dumps(record) + "\n")

    project.configure(compact_window=0.5)
    session = started(project, PORT)
    fill(90_000)
    project.cmh("process", "--pending")
    assert not project.cards()
    fill(110_000)
    assert gets_card(project, PORT)


def test_compact_needs_a_running_session(project):
    assert "no session is running" in project.refusal("compact")


def test_working_memory_comes_back_after_a_compaction(client, api, project):
    api.load(
        [
            tool("Write", file_path=str(project.path / "export.py"), content="rows = 1\n"),
            tool("Bash", command="sh -c true"),
            text("Done."),
        ]
    )
    goal = "Write the nightly export. We decided on Parquet, because the warehouse reads it."
    session = client.ask(goal, "--allowedTools", "Write,Bash")["session_id"]
    api.load(lambda request: text("<summary>Some work was done.</summary>"))
    client.ask("/compact", "--resume", session)
    client.ask("go on", "--resume", session)
    given = json.dumps(api.requests[-1].body["messages"]).partition("before the compaction")[2]
    wanted = "Goal: Write the nightly", "Changed: export.py", "Works: sh -c true", "Decision: "
    assert [line for line in wanted if line not in given] == []
    project.cmh("process", "--pending")
    assert len([fact for fact in Pipeline(project).facts() if "Parquet" in fact]) == 1


def test_what_is_said_during_a_pause_is_never_logged(project, sandbox):
    session = started(project, PORT)
    project.cmh("pause")
    session.say(INVOICES)
    whole = started(project, "The audit trail lives in ClickHouse")
    whole.end()
    assert "paused" in project.refusal("process", "--pending")
    project.cmh("resume")
    session.say(EXPORT)
    session.end()
    project.cmh("process", "--pending")
    project.cmh("process", "--history", "--yes")
    assert Pipeline(project).facts() == [EXPORT, PORT]
    stored = sandbox.stored_bytes()
    assert b"tenant" not in stored
    assert b"ClickHouse" not in stored


def test_a_job_waits_for_the_memory_folder_and_outlives_the_transcript(project):
    session = started(project, PORT)
    shutil.rmtree(project.memory)
    session.end()
    pipeline = Pipeline(project)
    assert wait_until(lambda: pipeline.jobs, 120)
    session.transcript.unlink()
    assert "is missing" in Session(project).start().message
    project.memory.mkdir()
    project.cmh("process", "--pending")
    assert pipeline.facts() == [PORT]


def test_cards_outlive_a_worktree_that_goes_before_the_job_runs(project, sandbox):
    project.git("add", "-A")
    project.git("commit", "-m", "Set up memory")
    worktree = Project(sandbox, sandbox.root / "fix")
    project.git("worktree", "add", worktree.path)
    session = started(worktree, PORT)
    project.git("worktree", "remove", "--force", worktree.path)
    session.kill()
    project.cmh("process", "--pending")
    assert Pipeline(project).facts() == [PORT]


def test_a_request_to_forget_is_due_at_its_own_answer_and_once(project):
    workspace, session = Memory(project.path).workspace, Session(project)
    supervisor = Supervisor(workspace.home)
    supervisor.stop()  # so that no worker takes the session
    env = {"CLAUDE_PID": str(os.getpid())}
    supervisor.track(workspace, session.id, str(session.transcript), env, "SessionStart")

    def is_due_after(role, words):
        if role == "user":
            session._append(role, words, origin={"kind": "human"})
        else:
            session._append(role, [{"type": "text", "text": words}])
        supervisor.tick()
        row = sessions.get(workspace.db, workspace.project.id, session.id)
        sessions.mark_read(workspace.db, row)
        return bool(row.due)

    assert not is_due_after("user", "Why is the export slow?")
    assert not is_due_after("assistant", "It reads each row twice.")
    assert not is_due_after("user", "actually forget that")
    assert is_due_after("assistant", "Forgotten.")
    assert not is_due_after("assistant", "Anything else?")
