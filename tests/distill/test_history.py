"""`process --history`, and the logs."""

import os
import signal
import subprocess
import threading

from helpers.distilling import EXPORT, INVOICES, PORT, RecordedSession, by_model, echo
from rig.sandbox import wait_until

from claude_mem_hooks.daemon.work import expire_logs
from claude_mem_hooks.dates import DAY


def dated(talk, day):
    lines = talk.transcript.read_text().replace('"timestamp": "20', f'"timestamp": "{day}", "x": "')
    talk.transcript.write_text(lines)
    return talk


def test_history_shows_the_cost_asks_and_takes_only_this_projects_sessions(pipeline, api, sandbox):
    pipeline.use_api(api)
    for said in PORT, INVOICES, "hello":
        RecordedSession(pipeline.project, said)
    RecordedSession(sandbox.repo("shop-admin"), EXPORT)
    assert "--yes" in pipeline.project.refusal("process", "--history")
    assert not api.requests
    shown = pipeline.project.cmh("process", "--history", "--yes")
    assert "2 past sessions" in shown
    assert "input tokens on your key at 127.0.0.1, $" in shown
    assert by_model(pipeline) == [INVOICES, PORT]
    assert "0 past sessions" in pipeline.project.cmh("process", "--history")


def test_history_can_be_stopped_in_mid_call_and_resumed(pipeline, api, sandbox):
    release = threading.Event()

    def second_hangs(request):
        if len(api.requests) == 2:
            release.wait(120)
        return echo(request)

    pipeline.use_api(api, second_hangs)
    told = [
        f"The {name} service is on port {7000 + n}"
        for n, name in enumerate(["aa", "bb", "cc", "dd", "ee", "ff"])
    ]
    for n, said in enumerate(told):
        os.utime(RecordedSession(pipeline.project, said).transcript, (n + 1, n + 1))
    command = [sandbox.cmh, "process", "--history", "--yes"]
    with subprocess.Popen(command, cwd=pipeline.project.path, stderr=subprocess.PIPE) as process:
        assert wait_until(lambda: len(api.requests) == 2, 120)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    release.set()
    assert by_model(pipeline) == told[:4]
    assert "2 past sessions" in pipeline.project.cmh("process", "--history", "--yes")
    assert (by_model(pipeline), len(api.requests)) == (told, 3)


def test_an_old_session_does_not_overturn_a_newer_card(pipeline):
    pipeline.tell(PORT)
    pipeline.distil(
        dated(
            RecordedSession(pipeline.project, "The staging database is on port 1111"), "2020-01-01"
        )
    )
    assert pipeline.facts() == [PORT]
    assert pipeline.facts("superseded") == pipeline.facts("pending") == []


def test_files_that_are_no_transcripts_are_refused(pipeline, sandbox):
    (sandbox.root / "notes.txt").write_text("hello")
    assert "not a Claude Code transcript" in pipeline.project.refusal("process", "../notes.txt")
    assert "not a file" in pipeline.project.refusal("process", "missing.jsonl")


def test_the_log_is_searched_until_its_retention_ends(pipeline):
    project, talk = (
        pipeline.project,
        pipeline.tell(PORT, "what is a zebra?", "订单号是雪花算法生成的"),
    )
    [card] = [stored.id for stored in pipeline.cards() if "6543" in stored.card.body]
    [found] = project.json("search", "zebra", "--sessions")
    assert (found["session"], found["text"]) == (talk.id, "what is a zebra?")
    assert "雪花算法" in project.cmh("search", "雪花", "--sessions")
    assert project.json("show", card, "--source")[0]["text"] == PORT

    pipeline.db.run("UPDATE turns SET logged = logged - ?", 29 * DAY)
    expire_logs(pipeline.workspace)
    assert project.json("search", "zebra", "--sessions")
    pipeline.db.run("UPDATE turns SET logged = logged - ?", 2 * DAY)
    expire_logs(pipeline.workspace)
    assert pipeline.distil(talk)[0].startswith("nothing new")
    assert b"zebra" not in project.sandbox.stored_bytes()


def test_a_big_transcript_without_turns_is_reported(pipeline):
    talk = RecordedSession(pipeline.project, *["hello"] * 20)
    talk.transcript.write_text(talk.transcript.read_text().replace('"message"', '"renamed"'))
    pipeline.distil(talk)
    assert "no turns could be read" in pipeline.notices[0]
