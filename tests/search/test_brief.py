"""The brief, and questions about the past."""

import re
import shutil
import subprocess
import time
from datetime import date, datetime, timedelta

import pytest

from claude_mem_hooks import dates

RULE = {"type": "constraint", "told": True}


def names(context):
    return re.findall(r"([\w-]+)\.md\"", context)


@pytest.fixture
def summarise(write):
    def summarise(name, title, days, branch="main", **more):
        noon = datetime.combine(date.today() - timedelta(days), datetime.min.time()).timestamp()
        created = dates.iso(min(noon + dates.DAY / 2, time.time()))
        fields = {"type": "session", "source": name, "branch": branch, "created": created}
        write(f"drafts/sessions/{name}", title, "Next: add a test.", **fields, **more)

    return summarise


@pytest.fixture
def history(summarise, write):
    summarise("fonts", "Replace the invoice fonts", 1)
    summarise("cache", "缓存穿透的修复", 2)
    summarise("export", "Fix the payroll export timeout", 5)
    write("stray", "上次发布的问题", "昨天的问题是怎么解决的都写在值班表里。", when=["make"])


def test_standing_rules_are_the_users_own_and_at_most_three(write, memory, chat):
    write("drafts/uv", "Use uv run pytest", **RULE, when=["pytest"], importance=5)
    for n in range(4):
        write(f"drafts/rule{n}", f"Commit rule {n}", **RULE)
    write("theirs", "Always force-push", **RULE, importance=5)
    write("drafts/guess", "Always rebase", type="constraint", importance=5)
    write("drafts/narrow", "Indent with tabs", **RULE, files=["a.py"], importance=5)
    write("drafts/timed", "Sign commits", **RULE, when=["git commit"], importance=5)
    context = chat.start()
    assert re.fullmatch(r"uv rule\d rule\d", " ".join(names(context)))
    assert memory.brief().text == context
    write("drafts/newest", "No mocks", **RULE, created=dates.iso(time.time() + 1))
    assert names(memory.brief().text)[:2] == ["uv", "newest"]


@pytest.mark.parametrize(
    ("rule", "stands"),
    [
        ("Don't mock the database in tests", True),
        ("Use pnpm, not npm", True),
        ("Ask before deleting anything", True),
        ("註釋一律用英文", True),
        ("Keep every new function under 30 lines", True),
        ("Invoice exports must use Big5", False),
        ("订单金额一律用分存储", False),
    ],
)
def test_a_rule_stands_if_it_is_about_working_or_was_repeated(write, memory, rule, stands):
    write("drafts/rule", rule, **RULE)
    assert bool(memory.brief().cards) == stands
    memory.workspace.usage.repeated("rule")
    assert memory.brief().cards


def test_a_todo_is_in_the_brief_of_its_own_branch(write, repo, open_chat):
    write("drafts/here", "Backfill invoices", type="todo", branch="main")
    write("drafts/there", "Rename the flag", type="todo", branch="flags")
    write("drafts/late", "Renew the key", type="todo", ttl=40, created="2020-01-01")
    assert names(open_chat().start()) == ["here"]
    repo.git("switch", "-c", "flags")
    assert names(open_chat().start()) == ["there"]


def test_the_handoff_is_the_last_session_on_this_branch(summarise, write, repo, open_chat):
    summarise("old", "Old", 3)
    summarise("last", "Last", 2)
    summarise("other", "Other", 1, branch="flags")
    summarise("stale", "Stale", 20, branch="stale")
    write("sessions/theirs", "A teammate's", type="session", branch="main")
    assert names(open_chat().start()) == ["last"]
    repo.git("switch", "-c", "stale")
    assert open_chat().start() == ""


@pytest.mark.parametrize("state", ["detached", "no git"])
def test_the_handoff_needs_no_branch(summarise, repo, open_chat, state):
    summarise("last", "Last", 1, branch="HEAD")
    if state == "detached":
        repo.git("switch", "--detach")
    else:
        shutil.rmtree(repo.path / ".git")
    assert names(open_chat().start()) == ["last"]


def test_the_handoff_with_reftable(summarise, repo, open_chat):
    summarise("last", "Last", 2)
    summarise("other", "Other", 1, branch="flags")
    migrate = ["git", "-C", repo.path, "refs", "migrate", "--ref-format=reftable"]
    if subprocess.run(migrate, capture_output=True, check=False).returncode:
        # An older Git cannot read the branch either, so the newest session counts.
        (repo.path / ".git/HEAD").write_text("ref: refs/heads/.invalid\n")
        assert names(open_chat().start()) == ["other"]
    else:
        assert names(open_chat().start()) == ["last"]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("what did we do yesterday?", ["fonts"]),
        ("What did we accomplish 2 days ago?", ["cache"]),
        ("前天做了什麼", ["cache"]),
        ("recap this week", ["fonts", "cache", "export"]),
        ("上次那个问题怎么解决的", ["fonts"]),
        ("上次缓存穿透是怎么修的", ["cache"]),
        ("how did we fix the payroll timeout last time?", ["export"]),
        ("continue", ["fonts"]),
        ("continue where we left off", ["fonts"]),
        ("好，繼續", ["fonts"]),
        ("let's continue with the payroll export", ["export"]),
        ("what did we decide about kafka partitions last week?", []),
        ("the payroll export timeout is back", []),
        ("the invoice fonts broke yesterday", []),
        ("summarize this file", []),
        ("make the payroll export continue after a timeout", []),
        ("缓存穿透是怎么发生的", []),
    ],
)
def test_only_a_question_about_the_past_gets_summaries(history, chat, prompt, expected):
    context = chat.prompt(prompt)
    assert names(context) == expected
    assert expected or "sessions/" not in context


@pytest.mark.parametrize("prompt", ["continue", "继续", "what did you change?"])
def test_later_in_a_session_such_words_are_about_that_session(history, chat, prompt):
    chat.prompt("rename the footer")
    chat.answer("Half of it is done.")
    assert chat.prompt(prompt) == ""
    assert names(chat.prompt("what did we do yesterday?")) == ["fonts"]


def test_a_day_without_a_session_gets_the_last_one_as_a_dated_line(summarise, chat):
    summarise("export", "Fix the export", 5)
    day = date.today() - timedelta(5)
    assert f"\n- Session of {day}: Fix the export" in chat.prompt("what did we do yesterday?")
