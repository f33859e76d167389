"""How a card ages, is repeated and is replaced."""

import runpy
import time
from pathlib import Path

import pytest
from helpers.projects import card, clone, commit, ids, recalled_ids

from claude_mem_hooks import CmhError, Filter, Memory, dates

TEXT = "The invoice exporter needs LEDGER_BATCH_SIZE set to 250."
PROMPT = "What LEDGER_BATCH_SIZE does the invoice exporter need?"


@pytest.mark.parametrize(
    ("fields", "status", "reviewed"),
    [
        ({"ttl": 7, "days_old": 6}, "active", []),
        ({"ttl": 7, "days_old": 8}, "expired", ["expired"]),
        ({"ttl": 30, "days_old": 31}, "expired", ["expired"]),
        ({"ttl": 365, "days_old": 366}, "fading", ["expired"]),
        ({"ttl": 7, "days_old": 900, "pinned": True}, "active", []),
        ({"days_old": 3000}, "fading", []),
        ({"days_old": 3000, "type": "decision", "source": "s"}, "fading", []),
        ({"days_old": 3000, "type": "constraint", "source": "s"}, "fading", []),
        ({"status": "archived"}, "archived", []),
    ],
)
def test_what_age_does(repo, memory, fields, status, reviewed):
    path = repo.write_card("a.md", card(TEXT, **fields))
    assert memory.card("a").status == status
    assert [finding.kind for finding in memory.review()] == reviewed
    assert recalled_ids(memory, PROMPT) == ["a"] * (status in ("active", "fading"))
    assert path.exists()


def test_recall_revives_a_fading_card_and_half_life_is_a_setting(repo, memory):
    repo.write_card("a.md", card(TEXT, days_old=70))
    repo.configure(half_life_days=100)
    assert memory.card("a").status == "active"
    repo.configure(half_life_days=30)
    assert memory.card("a").status == "fading"
    memory.recall(PROMPT)
    assert memory.card("a").status == "active"


def test_a_card_that_is_never_recalled_sinks_below_its_equal(repo, memory):
    repo.write_card("a.md", card(TEXT, days_old=200))
    repo.write_card("b.md", card(TEXT, days_old=1))
    assert [each.id for each in memory.recall(PROMPT).cards] == ["b", "a"]


def test_the_temp_bucket_lasts_a_week(memory, monkeypatch):
    name = memory.remember(TEXT, bucket="Temp").card.id
    assert recalled_ids(memory, PROMPT) == [name]
    later = time.time() + 8 * dates.DAY
    monkeypatch.setattr(time, "time", lambda: later)
    assert recalled_ids(memory, PROMPT) == []


def test_a_fresh_clone_recalls_the_same(repo, memory):
    repo.write_card("lapsed.md", card(TEXT, ttl=7, days_old=9))
    repo.write_card("old.md", card(TEXT, key="k", days_old=400))
    repo.write_card("new.md", card(TEXT, key="k", days_old=300))
    repo.write_card("undated.md", card(TEXT, ttl=7))
    commit(repo)
    assert (
        recalled_ids(memory, PROMPT)
        == recalled_ids(Memory(clone(repo, "b").path), PROMPT)
        == ["new", "undated"]
    )


def test_quick_changes_on_one_key_leave_the_last_and_nothing_to_review(memory):
    for size in range(12):
        last = memory.remember(f"The exporter takes {size} rows.", key="rows").card.id
        assert ids(memory.cards()) == [last]
    assert memory.review() == []


def test_a_chain_of_names_outweighs_a_wrong_clock(repo, memory):
    repo.write_card("a.md", card("One.", key="k", days_old=1))
    repo.write_card("b.md", card("Two.", key="k", days_old=2, supersedes="a"))
    repo.write_card("c.md", card("Three.", key="k", days_old=3, supersedes="b"))
    assert ids(memory.cards()) == ["c"]


def test_a_repeat_strengthens_and_a_changed_value_supersedes(memory):
    first = memory.remember(TEXT, pinned=True).card.id
    assert memory.remember(TEXT).known
    changed = memory.remember(TEXT.replace("250", "500"))
    assert (changed.supersedes, changed.card.pinned) == ([first], True)
    assert recalled_ids(memory, PROMPT) == [changed.card.id]
    back = memory.remember(TEXT)
    assert recalled_ids(memory, PROMPT) == [back.card.id]


def test_a_repeat_with_new_fields_keeps_old_and_new(memory):
    memory.remember(TEXT, tags="ledger", type="decision")
    memory.remember(TEXT, files=["export.py"])
    [held] = memory.cards()
    assert (held.files, held.type, held.tags[0]) == (["export.py"], "decision", "ledger")


@pytest.mark.parametrize(
    ("here", "there"), [({}, {"scope": "a"}), ({"bucket": "work"}, {"bucket": "home"})]
)
def test_another_scope_or_bucket_neither_repeats_nor_replaces(memory, here, there):
    memory.remember(TEXT, **here)
    memory.remember(TEXT.replace("250", "500"), **there)
    assert len(memory.cards()) == 2
    assert memory.review() == []


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (" ", {}, "empty"),
        ("x" * 2**21, {}, "1 MB"),
        ("x", {"type": "idea"}, "unknown type"),
        ("x", {"importance": 9}, "importance"),
        ("x", {"bucket": "../up"}, "bucket"),
        ("x", {"supersedes": ["nothing"]}, "no card"),
    ],
    ids=range(6),
)
def test_bad_input_writes_nothing(memory, text, options, cause):
    with pytest.raises(CmhError, match=cause):
        memory.remember(text, **options)
    assert memory.cards(Filter(status="all")) == []


def test_mute_hides_a_card_from_one_user_and_leaves_its_file(repo, memory):
    path = repo.write_card("a.md", card(TEXT))
    repo.cmh("mute", "a")
    assert recalled_ids(memory, PROMPT) == []
    assert recalled_ids(Memory(repo.path, user="other"), PROMPT) == ["a"]
    repo.cmh("mute", "a", "--undo")
    assert recalled_ids(memory, PROMPT) == ["a"]
    assert path.read_text() == card(TEXT)


def test_a_short_year(sandbox):
    script = Path(__file__).parents[2] / "benchmarks/simulate_year.py"
    year = runpy.run_path(str(script))["simulate"](sandbox, 120)
    assert year["reversals"] >= 5
    assert (year["superseded"], year["lost"]) == (0, [])
    assert year["recall"] >= year["clean_recall"] - 5
    active, files = year["active_by_month"], year["files_by_month"]
    assert max(active[6:]) <= 1.5 * max(active[:6]) < files[-1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The gateway calls the ledger service.", "The ledger service calls the gateway."),
        (
            "The billing service's request timeout is 30 seconds.",
            "I changed my mind: the catalog service's request timeout is now 45 seconds.",
        ),
    ],
)
def test_like_words_on_another_subject_cost_no_card(memory, first, second):
    memory.remember(first)
    memory.remember(second)
    memory.review(apply=True)
    assert len(memory.cards()) == 2
