import errno
import os
import sqlite3
import subprocess
import threading
import time
from dataclasses import replace

import pytest
from helpers.distilling import (
    EXPORT,
    INVOICES,
    PORT,
    RecordedSession,
    by_model,
    echo,
    fact,
    reply,
    user_turns,
)
from rig.sandbox import wait_until
from rig.stub_api import Reply, error, text

from claude_mem_hooks import Memory
from claude_mem_hooks.db import jobs
from claude_mem_hooks.distill import commands, local, worker

pytestmark = pytest.mark.usefixtures("api_pipeline")

BUSY = error(529, "overloaded_error", "busy")
# Each with the number of calls after which the job is given up.
FAULTS = {
    "401": (error(401, "authentication_error", "bad key: dummy"), 1),
    "429": (error(429, "rate_limit_error", "slow down"), 6),
    "529": (BUSY, 6),
    "refusal": (Reply([], stop_reason="refusal"), 3),
    "cut off": (replace(text('{"facts": ['), stop_reason="max_tokens"), 3),
    "prose": (text("You have hit your limit."), 3),
    "wrong shape": (text('{"facts": 1}'), 3),
    "invented": (reply(fact("Releases are pushed straight to trunk")), 3),
}


@pytest.mark.parametrize(("fault", "calls"), FAULTS.values(), ids=FAULTS)
def test_fallback_cards_are_written_retries_end_and_a_later_run_replaces_them(
    pipeline, api, fault, calls
):
    api.load(lambda request: fault)
    began = time.time()
    pipeline.tell(PORT).transcript.unlink()
    assert (pipeline.facts(), by_model(pipeline)) == ([PORT], [])
    [notice], [job] = pipeline.notices, pipeline.jobs
    assert "`local` made the cards for now" in notice
    assert "dummy" not in notice
    assert job.state == "failed" or job.not_before >= began + 5

    for _ in range(8):
        pipeline.work_later()
    assert (len(api.requests), pipeline.jobs[0].state) == (calls, "failed")

    api.load(echo)
    commands.retry(pipeline.workspace, force=False, this_key=False)
    pipeline.work()
    assert pipeline.facts() == by_model(pipeline) == [PORT]
    assert len(pipeline.project.cards()) == 2
    assert (pipeline.jobs, pipeline.notices) == ([], [])


def test_a_time_out_is_counted_as_spent(pipeline, api, monkeypatch):
    monkeypatch.setattr(worker, "CALL_SECONDS", 0.2)
    api.load([text("late", delay=5)])
    pipeline.tell(PORT)
    assert pipeline.facts() == [PORT]
    assert "in time" in pipeline.notices[0]
    assert jobs.tokens_since(pipeline.db, 0)[0] > 0


def test_fallback_cards_are_written_for_a_slow_answer_which_is_still_used(
    pipeline, api, monkeypatch
):
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 0.05)
    was_written = []

    def slow(request):
        was_written.append(wait_until(lambda: len(pipeline.project.cards()) == 1, 60))
        return echo(request)

    api.load(slow)
    pipeline.tell(PORT)
    assert was_written == [True]
    assert pipeline.facts() == by_model(pipeline) == [PORT]
    assert (len(pipeline.project.cards()), pipeline.notices) == (2, [])


def test_a_fallback_card_that_was_committed_or_edited_is_left_alone(pipeline, api):
    api.load([BUSY])
    pipeline.tell(PORT, INVOICES)
    committed, edited = pipeline.cards()
    Memory(pipeline.project.path).share(committed.id)
    pipeline.project.git("add", "-A")
    pipeline.project.git("commit", "-m", "Add a card")
    edited.path.write_text(edited.path.read_text().replace("---", "---\nimportance: 5", 1))
    api.load(echo)
    pipeline.work_later()
    assert {stored.id for stored in pipeline.cards()} == {committed.id, edited.id}
    assert (pipeline.jobs, pipeline.changed_tracked_files()) == ([], "")


def test_fallback_cards_of_a_session_that_ended_twice_are_all_replaced(pipeline, api):
    api.load(lambda request: BUSY)
    talk = pipeline.tell(PORT)
    talk.say(INVOICES)
    pipeline.distil(talk)
    api.load(echo)
    pipeline.work_later()
    assert pipeline.facts() == by_model(pipeline) == [INVOICES, PORT]
    assert len(pipeline.cards(sessions=True)) == 1
    assert len(pipeline.project.cards()) == 3


def test_a_session_too_long_for_the_model_is_split(pipeline, api):
    too_long = error(400, "invalid_request_error", "prompt is too long")
    api.load(lambda request: too_long if len(user_turns(request)) > 2 else echo(request))
    pipeline.tell(PORT, INVOICES, EXPORT)
    assert by_model(pipeline) == [INVOICES, EXPORT, PORT]


def test_a_full_disk_under_the_repo_costs_no_second_call(pipeline, api, monkeypatch):
    writes = iter([os.fsync])

    def fsync(file):
        if not next(writes, None):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    pipeline.project.cmh("init")  # so that the disk fills at the cards, not at the folder's set-up
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        pipeline.tell(PORT, INVOICES)
    assert "No space left" in pipeline.notices[0]
    pipeline.work_later()
    assert by_model(pipeline) == [INVOICES, PORT]
    assert (len(api.requests), pipeline.jobs, pipeline.notices) == (1, [], [])


def test_forgetting_cancels_a_saved_plan_and_the_rest_is_distilled_again(
    pipeline, memory, monkeypatch
):
    def fsync(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    pipeline.project.cmh("init")  # so that the disk fills at the cards, not at the folder's set-up
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        pipeline.tell(PORT, INVOICES)
    assert [job.state for job in pipeline.jobs] == ["writing"]
    memory.retract("staging database port 6543")
    assert [(job.state, job.plan) for job in pipeline.jobs] == [("queued", "")]
    pipeline.work_later()
    assert (pipeline.facts(), pipeline.jobs) == ([INVOICES], [])


def test_a_full_disk_under_the_database_loses_no_turn(pipeline, api):
    api.load(lambda request: reply(fact(PORT)))
    talk = RecordedSession(pipeline.project, *["filler " * 500] * 10, PORT)
    pipeline.db.run(f"PRAGMA max_page_count = {pipeline.db.value('PRAGMA page_count')}")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        pipeline.distil(talk)
    pipeline.db.run("PRAGMA max_page_count = 1000000")
    pipeline.distil(talk)
    assert pipeline.facts() == [PORT]


def test_a_job_that_crashes_does_not_block_the_others(pipeline, repo, sandbox, monkeypatch):
    sandbox.configure(distiller="local")
    extract = local.extract
    monkeypatch.setattr(
        local, "extract", lambda turns, *_: 1 / (turns[0].text != PORT) and extract(turns)
    )
    with pytest.raises(ZeroDivisionError):
        pipeline.distil(RecordedSession(repo, PORT), RecordedSession(repo, INVOICES))
    pipeline.work()
    assert pipeline.facts() == [INVOICES]
    assert "ZeroDivisionError" in pipeline.jobs[0].error


def test_the_daily_limit_parks_a_job_without_using_up_its_retries(pipeline, api, sandbox):
    sandbox.configure(daily_token_limit=100)
    pipeline.tell(PORT)
    for _ in range(8):
        pipeline.work_later()
    [job] = pipeline.jobs
    assert (job.state, job.attempts, api.requests) == ("retrying", 0, [])
    assert pipeline.facts() == [PORT]
    assert "daily_token_limit" in pipeline.notices[0]


def test_the_daily_limit_holds_across_processes_and_stats_shows_the_spending(
    pipeline, api, sandbox
):
    sandbox.configure(daily_token_limit=5000)
    release = threading.Event()

    def held(request):
        release.wait(120)
        return replace(echo(request), input_tokens=1000)

    api.load(held)
    repos = pipeline.project, sandbox.repo("blog")
    processes = [
        subprocess.Popen([sandbox.cmh, "process", RecordedSession(r, PORT).transcript], cwd=r.path)
        for r in repos
    ]
    # While one call is under way and nothing is spent yet, the other is already refused.
    assert wait_until(lambda: any(process.poll() == 0 for process in processes), 120)
    release.set()
    assert [process.wait() for process in processes] == [0, 0]
    assert len(api.requests) == 1
    assert pipeline.project.json("stats")["tokens_today"] == 1020
