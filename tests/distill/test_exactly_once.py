import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.distilling import (
    EXPORT,
    INVOICES,
    PORT,
    Pipeline,
    RecordedSession,
    by_model,
    user_turns,
)

from claude_mem_hooks.db import Database

pytestmark = pytest.mark.usefixtures("api_pipeline")

ROOT = Path(__file__).parents[2]


def sent(api):
    return [line["user"] for request in api.requests for line in user_turns(request)]


def fork(talk):
    copy = RecordedSession(talk.project)
    copy.transcript.write_text(talk.transcript.read_text().replace(talk.id, copy.id))
    copy._last_record = talk._last_record
    return copy


def test_a_session_that_is_resumed_and_ends_many_times(pipeline, api):
    talk = RecordedSession(pipeline.project)
    for said in PORT, INVOICES, EXPORT:
        talk.say(said)
        pipeline.distil(talk)
        pipeline.distil(talk)
    assert sent(api) == [PORT, INVOICES, EXPORT]
    assert len(pipeline.cards(sessions=True)) == 1


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_fork_repeats_nothing_whichever_ends_first(pipeline, api, order):
    talk = RecordedSession(pipeline.project, PORT)
    both = talk, fork(talk)
    both[0].say(INVOICES)
    both[1].say(EXPORT)
    for n in order:
        pipeline.distil(both[n])
    assert sorted(sent(api)) == by_model(pipeline) == sorted([PORT, INVOICES, EXPORT])


def test_what_a_rewind_took_back_is_not_distilled(pipeline, api):
    talk = RecordedSession(pipeline.project, PORT)
    point = talk._last_record
    talk.say(INVOICES)
    talk._last_record = point
    talk.say(EXPORT)
    talk.edit("export.py")
    pipeline.distil(talk)
    assert sent(api) == [PORT, EXPORT]


def test_turns_not_worth_a_call_join_those_that_follow(pipeline, api):
    talk = pipeline.tell("hello")
    talk.say(PORT)
    pipeline.distil(talk)
    assert sent(api) == ["hello", PORT]


def test_a_line_that_is_half_written_is_read_once_it_is_whole(pipeline, api):
    talk = RecordedSession(pipeline.project, PORT, INVOICES)
    whole = talk.transcript.read_bytes()
    talk.transcript.write_bytes(whole[: whole.index(b"numbered")])
    pipeline.distil(talk)
    talk.transcript.write_bytes(whole)
    pipeline.distil(talk)
    assert sent(api) == [PORT, INVOICES]


def dies_at_write(number, pipeline, talk):
    """Distil in a child that drops dead before its nth change to the database or a file."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 9
    count, run, fsync = itertools.count(), Database.run, os.fsync

    def step():
        if next(count) == number:
            os._exit(9)

    def counted_run(db, sql, *parameters):
        if not sql.startswith("SELECT"):
            step()
        return run(db, sql, *parameters)

    try:
        Database.run, os.fsync = counted_run, lambda file: (step(), fsync(file))
        sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and step())
        Pipeline(pipeline.project).distil(talk)
    finally:
        os._exit(0)


def test_a_death_at_any_write_loses_and_doubles_nothing(pipeline, repo, sandbox):
    sandbox.configure(distiller="local")
    pipeline.tell(EXPORT)
    for number in itertools.count():
        name = "".join("bcdfghjklm"[int(digit)] * 3 for digit in str(number))
        talk = pipeline.tell(f"The {name}x gateway is on port 1{number:03}")
        talk.say(f"The {name}y queue holds 2{number:03} messages", "go on")
        talk.edit("queue.py")
        pipeline.db._local.__dict__.pop("connection").close()  # SQLite's must not cross a fork
        died = dies_at_write(number, pipeline, talk)
        pipeline.distil(talk)
        own = [card for card in repo.cards().values() if talk.id in card]
        assert sorted("type: session" in card for card in own) == [False, False, True], number
        assert not pipeline.jobs
        assert not list(repo.memory.rglob(".cmh-*"))
        if not died:
            break
    assert number > 15


def test_the_quick_fault_run(sandbox):
    command = [sys.executable, ROOT / "benchmarks/run_faults.py", sandbox.cmh, "6"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(json.loads(done.stdout)["kills"]) == {"client", "daemon", "worker"}
