import errno
import os
import sqlite3
import subprocess
import threading
import time
from dataclasses import replace

import pytest
from rig.sandbox import wait_until
from rig.stub_api import Reply, error, text

from claude_mem_hooks import Memory
from claude_mem_hooks.db import jobs
from claude_mem_hooks.distill import commands, local, worker
from distill.kit import (
    EXPORT,
    INVOICES,
    PORT,
    Talk,
    by_model,
    echo,
    fact,
    reply,
    user_turns,
)

pytestmark = pytest.mark.usefixtures("echoing_model")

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
    desk, api, fault, calls
):
    api.load(lambda request: fault)
    began = time.time()
    desk.tell(PORT).transcript.unlink()
    assert (desk.facts(), by_model(desk)) == ([PORT], [])
    [notice], [job] = desk.notices, desk.jobs
    assert "`local` made the cards for now" in notice
    assert "dummy" not in notice
    assert job.state == "failed" or job.not_before >= began + 5

    for _ in range(8):
        desk.work_later()
    assert (len(api.requests), desk.jobs[0].state) == (calls, "failed")

    api.load(echo)
    commands.retry(desk.workspace, force=False, this_key=False)
    desk.work()
    assert desk.facts() == by_model(desk) == [PORT]
    assert len(desk.project.cards()) == 2
    assert (desk.jobs, desk.notices) == ([], [])


def test_a_time_out_is_counted_as_spent(desk, api, monkeypatch):
    monkeypatch.setattr(worker, "CALL_SECONDS", 0.2)
    api.load([text("late", delay=5)])
    desk.tell(PORT)
    assert desk.facts() == [PORT]
    assert "in time" in desk.notices[0]
    assert jobs.tokens_since(desk.db, 0)[0] > 0


def test_fallback_cards_are_written_for_a_slow_answer_which_is_still_used(desk, api, monkeypatch):
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 0.05)
    was_written = []

    def slow(request):
        was_written.append(wait_until(lambda: len(desk.project.cards()) == 1, 60))
        return echo(request)

    api.load(slow)
    desk.tell(PORT)
    assert was_written == [True]
    assert desk.facts() == by_model(desk) == [PORT]
    assert (len(desk.project.cards()), desk.notices) == (2, [])


def test_a_fallback_card_that_was_committed_or_edited_is_left_alone(desk, api):
    api.load([BUSY])
    desk.tell(PORT, INVOICES)
    committed, edited = desk.cards()
    Memory(desk.project.path).share(committed.id)
    desk.project.git("add", "-A")
    desk.project.git("commit", "-m", "Add a card")
    edited.path.write_text(edited.path.read_text().replace("---", "---\nimportance: 5", 1))
    api.load(echo)
    desk.work_later()
    assert {stored.id for stored in desk.cards()} == {committed.id, edited.id}
    assert (desk.jobs, desk.changed_tracked_files()) == ([], "")


def test_fallback_cards_of_a_session_that_ended_twice_are_all_replaced(desk, api):
    api.load(lambda request: BUSY)
    talk = desk.tell(PORT)
    talk.say(INVOICES)
    desk.distil(talk)
    api.load(echo)
    desk.work_later()
    assert desk.facts() == by_model(desk) == [INVOICES, PORT]
    assert len(desk.cards(sessions=True)) == 1
    assert len(desk.project.cards()) == 3


def test_a_session_too_long_for_the_model_is_split(desk, api):
    too_long = error(400, "invalid_request_error", "prompt is too long")
    api.load(lambda request: too_long if len(user_turns(request)) > 2 else echo(request))
    desk.tell(PORT, INVOICES, EXPORT)
    assert by_model(desk) == [INVOICES, EXPORT, PORT]


def test_a_full_disk_under_the_repo_costs_no_second_call(desk, api, monkeypatch):
    writes = iter([os.fsync])

    def fsync(file):
        if not next(writes, None):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        desk.tell(PORT, INVOICES)
    assert "No space left" in desk.notices[0]
    desk.work_later()
    assert by_model(desk) == [INVOICES, PORT]
    assert (len(api.requests), desk.jobs, desk.notices) == (1, [], [])


def test_forgetting_cancels_a_saved_plan_and_the_rest_is_distilled_again(desk, memory, monkeypatch):
    def fsync(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        desk.tell(PORT, INVOICES)
    assert [job.state for job in desk.jobs] == ["writing"]
    memory.retract("staging database port 6543")
    assert [(job.state, job.plan) for job in desk.jobs] == [("queued", "")]
    desk.work_later()
    assert (desk.facts(), desk.jobs) == ([INVOICES], [])


def test_a_full_disk_under_the_database_loses_no_turn(desk, api):
    api.load(lambda request: reply(fact(PORT)))
    talk = Talk(desk.project, *["filler " * 500] * 10, PORT)
    desk.db.run(f"PRAGMA max_page_count = {desk.db.value('PRAGMA page_count')}")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        desk.distil(talk)
    desk.db.run("PRAGMA max_page_count = 1000000")
    desk.distil(talk)
    assert desk.facts() == [PORT]


def test_a_job_that_crashes_does_not_block_the_others(desk, repo, sandbox, monkeypatch):
    sandbox.configure(distiller="local")
    extract = local.extract
    monkeypatch.setattr(
        local, "extract", lambda turns, *_: 1 / (turns[0].text != PORT) and extract(turns)
    )
    with pytest.raises(ZeroDivisionError):
        desk.distil(Talk(repo, PORT), Talk(repo, INVOICES))
    desk.work()
    assert desk.facts() == [INVOICES]
    assert "ZeroDivisionError" in desk.jobs[0].error


def test_the_daily_limit_parks_a_job_without_using_up_its_retries(desk, api, sandbox):
    sandbox.configure(daily_token_limit=100)
    desk.tell(PORT)
    for _ in range(8):
        desk.work_later()
    [job] = desk.jobs
    assert (job.state, job.attempts, api.requests) == ("retrying", 0, [])
    assert desk.facts() == [PORT]
    assert "daily_token_limit" in desk.notices[0]


def test_the_daily_limit_holds_across_processes_and_stats_shows_the_spending(desk, api, sandbox):
    sandbox.configure(daily_token_limit=5000)
    release = threading.Event()

    def held(request):
        release.wait(120)
        return replace(echo(request), input_tokens=1000)

    api.load(held)
    repos = desk.project, sandbox.repo("blog")
    processes = [
        subprocess.Popen([sandbox.cmh, "process", Talk(r, PORT).transcript], cwd=r.path)
        for r in repos
    ]
    # While one call is under way and nothing is spent yet, the other is already refused.
    assert wait_until(lambda: any(process.poll() == 0 for process in processes), 120)
    release.set()
    assert [process.wait() for process in processes] == [0, 0]
    assert len(api.requests) == 1
    assert desk.project.json("stats")["tokens_today"] == 1020
