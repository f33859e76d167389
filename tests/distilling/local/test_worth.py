"""Which sessions are worth distilling."""

import pytest

from claude_mem_hooks.distill.triage import why_not_worth
from claude_mem_hooks.transcripts.turn import Turn
from distilling.local.turns import assistant, command, edit, user


@pytest.mark.parametrize(
    "said",
    [
        "Remember: we deploy only on Tuesdays",
        "我们的订单表用 Postgres 分区",
        "我們的訂單表用 Postgres 分區",
        "The staging database is on port 6543, not 5432.",
        "Invoices are numbered per tenant",
        "订单号是雪花算法生成的",
        "用中文回答我",
        "I prefer short commit messages",
        "never force-push",
        "Use pnpm in this repo",
        "Can you remember that the cron box runs in UTC?",
        "Is it still true that the API caps pages at 100?",
        "TODO: rotate the signing key",
        "Lunch orders must be placed before 11",
        "add a retry, because the carrier drops one call in fifty",
    ],
)
def test_one_lasting_sentence_is_enough(said):
    assert why_not_worth([user(said), assistant("I see.")]) == ""


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("hello there", "small talk"),
        ("今天天气真好，不想上班", "small talk"),
        ("never mind, forget it", "small talk"),
        ("how do I reverse a list in Python?", "a one-off question"),
        ("Python 里怎么反转列表", "a one-off question"),
        ("write me a haiku about autumn", "a trivial request"),
        ("Translate this: you must never park here", "a trivial request"),
    ],
)
def test_an_answer_full_of_rules_does_not_make_chat_worth_keeping(said, reason):
    answer = "You must always copy it first, because the original is changed in place."
    assert why_not_worth([user(said), assistant(answer)]) == reason


def test_a_small_edit_is_trivial_and_many_are_not():
    request = user("make the button blue")
    edits = [edit(f"src/{name}.css") for name in "abc"]
    assert why_not_worth([request, edits[0]]) == "a trivial request"
    assert why_not_worth([request, *edits]) == ""


def test_a_cause_found_by_reading_alone_counts():
    turns = [
        user("why does our export crash?"),
        assistant("It crashes because the cursor is closed before the last page is read."),
    ]
    assert why_not_worth(turns) == ""


@pytest.mark.parametrize(
    "finding",
    [
        "The `ColumnSniffer` reads the first 100 rows and takes postcodes for integers.",
        "`ColumnSniffer` 只看前 100 行，把邮编当成整数，开头的零就没了。",
    ],
)
def test_a_finding_counts_without_any_word_for_a_cause(finding):
    turns = [user("look at the import"), command("make import"), assistant(finding), edit("a.py")]
    assert why_not_worth(turns) == ""


def test_a_rejected_tool_call_counts():
    assert why_not_worth([Turn("1", "user", "the other one", correction=True)]) == ""


def test_an_empty_session_is_not_worth_it():
    assert why_not_worth([])
