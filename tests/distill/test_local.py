import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mem_hooks.distill.local import extract
from claude_mem_hooks.distill.progress import skip_reason
from claude_mem_hooks.distill.progress import summary as local_summary
from claude_mem_hooks.transcripts import Turn

KINDS = {">": "user", "<": "assistant", "$": "command", "!": "command", "+": "edit"}
KINDS |= {"P": "plan", "T": "todos"}
DIAGNOSIS = """< ## Root cause

The pool never recycles connections (line 42), so MySQL closes them after 300 seconds of idling.

## The fix

Set `pool_recycle` to 240 in `db.py`.

All 61 tests pass."""
PLAN = """P # Fix: the export hangs on large accounts

## Context

Exports of large accounts never finish.

## Root Cause

`export_rows` loads every invoice row before writing, so the worker runs out of memory.

## Changes

Stream the rows with a server-side cursor.

## Decisions

- CSV stays the only export format.
"""


def session(*lines):
    return [
        Turn(str(n), KINDS[line[0]], line[2:], failed=line[0] == "!")
        for n, line in enumerate(lines)
    ]


def facts(*lines):
    return extract(session(*lines))


def texts(*lines):
    return [fact.text for fact in facts(*lines)]


@pytest.mark.parametrize(
    ("said", "kind", "text"),
    [
        ("Remember: staging is on port 6543", "fact", "Staging is on port 6543."),
        ("Can you remember that cron runs in UTC?", "fact", "Cron runs in UTC."),
        ("don't forget that Ana owns billing. Now fix the test.", "fact", "Ana owns billing."),
        ("Ana owns billing. Remember that.", "fact", "Ana owns billing."),
        ("Ana owns billing, remember that", "fact", "Ana owns billing."),
        ("請記住：發版在週四", "fact", "發版在週四。"),
        ("Never migrate without a backup", "constraint", "Never migrate without a backup."),
        ("ok. 金额一律用整数分存储", "constraint", "金额一律用整数分存储。"),
        (
            "We decided to keep orders in Postgres",
            "decision",
            "We decided to keep orders in Postgres.",
        ),
        ("我们决定用 Kafka 做消息队列", "decision", "我们决定用 Kafka 做消息队列。"),
        ("批量大小改成 50，不再用 20", "decision", "批量大小改成 50，不再用 20。"),
        ("Our server has 512GB of RAM. Does that help?", "fact", "Our server has 512GB of RAM."),
    ],
)
def test_what_the_user_lays_down_is_kept(said, kind, text):
    assert [(fact.type, fact.text) for fact in facts(f"> {said}")] == [(kind, text)]


@pytest.mark.parametrize(
    "said",
    [
        "I like Option C",
        "then go back and change your replies",
        "go with A, we ship this week",
        "make the button blue",
        "don't commit it yet",
        "Remember the bug we fixed last week?",
        "When I turn on caching there is always an error",
        "Should we always pin versions?",
        "Translate this: you must never park here",
        "Why does it say this?\n```\nYou must never call render twice\n```",
        "我决定了，中午吃螺蛳粉",
        "死链检查已经搞定了",
    ],
)
def test_passing_words_leave_no_card(said):
    assert facts(f"> {said}", "< You must always copy it first, because it changes.") == []


def test_a_plain_statement_is_kept_only_if_it_sets_off_no_work():
    said = "The staging database is on port 6543"
    assert texts(f"> {said}", "< Noted.") == [f"{said}."]
    assert not facts(f"> {said}", "+ config.py", "< Done.")


def test_a_statement_whose_point_was_redacted_is_kept_only_on_request():
    said = "The staging creds are deploy:[redacted:password]"
    assert facts(f"> {said.replace('[redacted:password]', 'shared')}", "< Noted.")
    assert not facts(f"> {said}", "< Noted.")
    assert facts(f"> Remember: {said}", "< Noted.")


def after_a_change(said, reply):
    return texts("> add the export", "+ export.py", "< Added.", f"> {said}", "+ export.py", reply)


def test_a_reason_that_is_acted_on_at_once_is_kept_with_what_became_of_it():
    said = "The bank takes 500 rows a file, bigger batches bounce"
    assert after_a_change(said, "< BATCH_SIZE is 500.") == [f"{said}. BATCH_SIZE is 500."]
    assert after_a_change("銀行的系統是舊的，檔名有中文會退件", "< 好了。") == [
        "銀行的系統是舊的，檔名有中文會退件。"
    ]
    assert not after_a_change(said, "< Let me look at the batches.")
    assert not texts(f"> {said}", "+ export.py", "< Done.")


def test_a_rule_takes_no_words_from_the_reply():
    assert after_a_change("Never export salaries", "< Salaries are gone, and HR_ONLY is set.") == [
        "Never export salaries."
    ]


@pytest.mark.parametrize(
    "said",
    [
        "the header is too tall, the logo is tiny",
        "the total is wrong, the last row is missing",
        "delete the old button, move the logo left",
        "my train is late, the station is packed",
        "把标题改成蓝色，按钮放在右边",
        "表格有点挤，列宽都不一样",
    ],
)
def test_a_complaint_or_an_order_that_is_acted_on_leaves_no_card(said):
    assert not after_a_change(said, "< Done.")


def test_narration_and_passing_state_leave_no_card():
    assert not facts(
        "> the table looks wrong",
        "< It's a column alignment issue on line 234",
        "+ table.css",
        "< Still waiting on 3 more reviews",
    )


def test_a_command_that_passes_another_way_teaches_nothing():
    assert not facts("> run the tests", "! npm test", "$ git stash && npm test", "< They pass.")


def test_only_the_users_correction_is_kept():
    assert texts(
        "> add tests for the orders",
        "+ test_orders.py",
        "< I mock the database, because that keeps the tests fast.",
        "> no, don't mock the database, because mocks hid a broken migration",
    ) == ["Don't mock the database, because mocks hid a broken migration."]


def test_a_choice_says_what_was_chosen():
    options = "< **Option A:** Poll a jobs table in Postgres\n\n**Option B:** Add Celery"
    assert texts("> options?", options, "> go with A, we ship this week") == [
        "Go with “Poll a jobs table in Postgres”, we ship this week."
    ]


def test_a_decision_that_is_taken_back_is_not_kept():
    assert not facts("> Let's go with Redis locks for stock", "< Done.", "> hm, scrap the locks")


def test_everything_that_the_user_asks_to_remember_is_kept():
    told = [f"Service {n} listens on port {8000 + n}." for n in range(14)]
    assert texts(*(f"> Remember: {fact}" for fact in told)) == told
    assert texts("> Remember these:\n" + "\n".join(f"- {fact}" for fact in told)) == told


@pytest.mark.parametrize(
    ("said", "personal"),
    [
        ("From now on, answer me in Chinese", True),
        ("以後回覆都用繁體中文", True),
        ("Always run the linter before committing", False),
        ("Remember: I like short answers", False),
    ],
)
def test_a_preference_is_personal_only_when_it_is_for_always(said, personal):
    assert [fact.type == "preference" for fact in facts(f"> {said}")] == [personal]


def test_a_rule_is_tied_to_an_activity_only_where_it_names_one():
    found = facts("> Always run the linter before committing", "> Never log patient names")
    assert [fact.when for fact in found] == [["git commit"], []]


def test_a_cause_is_kept_with_its_fix_and_nothing_of_the_prompt():
    (fact,) = facts("> Dave broke the nightly job, can you fix it?", "+ src/db.py", DIAGNOSIS)
    cause = "The pool never recycles connections, so MySQL closes them after 300 seconds of idling"
    assert (fact.type, fact.title, fact.files) == ("gotcha", cause, ["src/db.py"])
    assert fact.text.startswith(f"{cause}.\n\nFix: Set `pool_recycle` to 240 in `db.py`.")
    assert "Dave" not in repr(fact)


def test_a_failed_command_is_trouble_enough_for_a_plain_diagnosis():
    cause = "The driver never sends null keys, so the join skips those rows."
    mended = ["> hm", f"< {cause}", "+ join.py", "< Added `keep_nulls` to the join."]
    assert texts("> port the job", "! make parity", *mended) == [
        f"{cause}\n\nFix: Added `keep_nulls` to the join."
    ]
    assert not facts("> port the job", "$ make parity", *mended)


def test_a_chinese_cause_is_kept_with_its_fix():
    answer = "< **根因**：連線池不回收閒置連線，導致資料庫斷線。\n\n**修法**：改成四分鐘回收。"
    assert texts("> 半夜會斷線", "+ db.py", answer) == [
        "連線池不回收閒置連線，導致資料庫斷線。\n\n修法：改成四分鐘回收。"
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ["> why does it drop?", DIAGNOSIS],
        ["> it drops", "+ db.py", DIAGNOSIS, "> still the same error"],
        ["> it drops", "+ db.py", DIAGNOSIS.partition("## The fix")[0]],
        ["> it drops", "+ db.py", DIAGNOSIS.replace("never recycles", "probably never recycles")],
    ],
    ids=["not applied", "did not help", "no fix", "a guess"],
)
def test_a_doubtful_diagnosis_is_not_kept(lines):
    assert not facts(*lines)


@pytest.mark.parametrize(
    "cause",
    [
        "The pool variable is never read, so the linter rejects the module.",
        "The label takes 300px, so the icon never fits in a 320px toolbar.",
        "Currently there is no export button, so users never reach the report page.",
        "My last edit never closed the cursor, so the pool ran dry.",
        "Tests 2 and 5 never reset the pool, so connections leak.",
    ],
    ids=["lint", "pixels", "a missing feature", "its own slip", "not whole"],
)
def test_a_fix_that_leaves_no_lesson_is_not_kept(cause):
    answer = "< Root cause: {}\n\nFix: Set `pool_recycle` to 240."
    assert facts(
        "> it fails", "+ db.py", answer.format("MySQL closes idle pool links, so jobs die.")
    )
    assert not facts("> it fails", "+ db.py", answer.format(cause))


def test_a_plan_for_a_fix_gives_one_card_however_often_it_is_revised():
    (fact,) = facts(PLAN.replace("Stream", "Keep"), PLAN)
    assert fact.title.startswith("`export_rows` loads every invoice row")
    assert fact.text.endswith("large accounts.\n\nFix: Stream the rows with a server-side cursor.")


def test_a_planning_session_has_a_summary_without_its_prompt():
    turns = session(
        "> Dave says exports hang", PLAN, "T Stream\nTest", "< The plan is ready to go."
    )
    summary = local_summary(turns)
    assert summary.title == "Fix: the export hangs on large accounts"
    assert summary.goal == "Exports of large accounts never finish."
    assert summary.decisions == ["CSV stays the only export format."]
    assert summary.next_steps == ["Stream", "Test"]
    assert "Dave" not in repr(summary)


def test_a_summary_without_a_plan_tells_of_the_last_change():
    turns = session(
        "> tidy up",
        "< Let me look at the importer module first.",
        "+ importer.py",
        "< The importer now skips blank rows.",
        "> commit",
        '$ git commit -m "Skip blank rows"',
        "< Done.",
    )
    summary = local_summary(turns)
    assert summary.title == "Skip blank rows"
    assert summary.outcome == "The importer now skips blank rows."


def test_a_session_without_work_has_no_summary():
    assert not local_summary(session("> what is a mutex?", "< A lock with one owner."))
    assert local_summary(session("> rename it", "$ git mv a.py b.py", "< Done."))


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([], "small talk"),
        (["> hello there"], "small talk"),
        (["> how do I reverse a list in Python?"], "a one-off question"),
        (["> Python 里怎么反转列表"], "a one-off question"),
        (["> make the button blue", "+ a.css"], "a trivial request"),
        (["> make the button blue", "+ a.css", "+ b.css"], ""),
        (["> Invoices are numbered per tenant"], ""),
        (["> 我們的訂單表用 Postgres 分區"], ""),
        (["> why does our export crash?"], ""),
        (["> never force-push"], ""),
        ([PLAN], ""),
    ],
)
def test_only_idle_sessions_are_not_worth_distilling(lines, reason):
    assert skip_reason(session(*lines)) == reason


PIECES = ["Remember", ":", "Root cause", "Fix", "\n", "\n\n", "# ", "- ", "```", "`", "|", "|-|-|"]
PIECES += ["never", "记住", "根因：", "go with A", "。", "?", "the pool size", DIAGNOSIS, PLAN]
LINES = st.tuples(st.sampled_from(list(KINDS)), st.lists(st.sampled_from(PIECES), max_size=7))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(LINES.map(lambda line: f"{line[0]} {' '.join(line[1])}"), max_size=6))
def test_every_card_has_a_title_and_comes_from_a_turn_with_words(lines):
    for fact in facts(*lines):
        assert fact.title.strip()
        assert fact.text.strip()
        assert lines[fact.turn][0] in "><P"
