"""What a new card does to the store, through each author's way in."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cards.pairs import BOTH_HOLD, CONFLICTS, EQUAL, REPLACES
from claude_mem_hooks import Filter, Memory
from claude_mem_hooks.text.similarity import Statement, compare

TABLE = [
    *((*pair, {"equal"}) for pair in EQUAL),
    *((*pair, {"replaces"}) for pair in REPLACES),
    *((*pair, {"conflicts"}) for pair in CONFLICTS),
    *((*pair, {"similar", "unrelated"}) for pair in BOTH_HOLD),
]


def texts(memory, status=""):
    return sorted(card.text for card in memory.cards(Filter(status=status)))


def test_the_table_of_pairs():
    found = {(old, new): compare(Statement(new), Statement(old)) for old, new, _ in TABLE}
    assert [
        (old, new, found[old, new]) for old, new, ok in TABLE if found[old, new] not in ok
    ] == []


@pytest.mark.parametrize("way", ["remember", "suggest"])
def test_the_table_holds_for_the_user_and_for_an_agent(memory, way):
    for old, new, relations in TABLE:
        first, second = (getattr(memory, way)(text) for text in (old, new))
        holding = {"equal": [old], "replaces": [new]}.get(min(relations), sorted([old, new]))
        assert texts(memory) == holding
        assert second.known == ("equal" in relations)
        assert second.supersedes == [first.card.id] * ("replaces" in relations)
        for card in memory.cards(Filter(status="all")):
            memory.workspace.stores[card.shelf].root.joinpath(f"{card.id}.md").unlink()


def test_review_removes_no_card_of_a_pair_that_is_not_equal(repo, memory):
    for number, (old, new) in enumerate([*BOTH_HOLD, *CONFLICTS]):
        for name, text, year in ("old", old, 2025), ("new", new, 2026):
            front = f"---\nscope: s{number}\ncreated: {year}-01-01\n---\n"
            repo.write_card(f"{number}/{name}.md", front + text)
    before = repo.cards()
    findings = memory.review(apply=True)
    assert repo.cards() == before
    blocking = {finding.cards[0] for finding in findings if finding.blocking}
    conflicts = {f"{len(BOTH_HOLD) + number}/old" for number in range(len(CONFLICTS))}
    assert {f"{len(BOTH_HOLD) + 1}/old"} <= blocking <= conflicts


def test_the_user_is_shown_a_similar_card(repo):
    repo.cmh("remember", "Retry only when status >= 500")
    answer = repo.cmh("remember", "Retry only when status < 500")
    assert answer.startswith("Remembered")
    assert "A similar card exists" in answer
    assert "status >= 500" in answer
    assert repo.cmh("review", "--check") == "0 findings.\n"


SUBJECTS = ["The pool size is {}", "The batch limit is {}", "连接超时是 {} 秒"]
ACTIONS = ["Open port {} on the firewall", "Retry when status >= {}", "Retry when status < {}"]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["remember", "suggest", "share", "review"]),
            st.sampled_from(SUBJECTS + ACTIONS),
            st.sampled_from([80, 443]),
        ),
        max_size=12,
    )
)
def test_no_fact_is_lost_unless_the_user_asks(repo, steps):
    memory = Memory(repo.path)
    memory.forget(all=True)
    said, last = set(), {}
    for way, template, number in steps:
        if way == "share":
            memory.share(*(draft.id for draft in memory.drafts()))
        elif way == "review":
            memory.review(apply=True)
        else:
            text = template.format(number)
            said.add(text)
            if getattr(memory, way)(text).card.status != "pending":
                last[template if template in SUBJECTS else text] = text
    assert set(texts(memory, "all")) == said
    assert texts(memory) == sorted(last.values())


def test_an_agent_cannot_lift_the_users_rule(memory):
    rule = memory.remember("Never migrate without a backup.", type="constraint").card.id
    done = memory.suggest("Migrations need no backup.", supersedes=rule)
    assert (done.card.status, texts(memory)) == ("pending", ["Never migrate without a backup."])
    memory.approve(done.card.id)
    assert texts(memory) == ["Migrations need no backup."]
    assert memory.card(rule).status == "superseded"


def test_saying_what_a_draft_says_shares_it(memory):
    draft = memory.suggest("Invoices are numbered per tenant.").card
    done = memory.remember("Invoices are numbered per tenant.")
    assert (done.known, done.card.id, done.card.shelf) == (True, draft.id, "project")
    assert memory.cards(Filter(status="all", only="drafts")) == []


@pytest.mark.parametrize(
    "text",
    [
        "The emulator reaches the host at 10.0.2.2",
        "Oracle client 10.2.0.4",
        "The token is base64url encoded",
        "List<Private> is the DTO list",
    ],
)
def test_what_the_user_types_into_a_card_is_meant(memory, text):
    assert memory.remember(text).card.text == text
    assert memory.review() == []


def test_an_imported_note_goes_through_the_writer(sandbox, repo, memory):
    repo.write_card("pool.md", "---\ncreated: 2020-01-01\n---\nThe pool size is 10.")
    repo.write_card("lint.md", "Run the linter first.")
    (notes := sandbox.root / "notes").mkdir()
    (notes / "a.md").write_text("The pool size is 20.")
    (notes / "b.md").write_text("run the  linter first")
    repo.cmh("import", notes)
    assert texts(memory) == ["Run the linter first.", "The pool size is 20."]


@pytest.mark.parametrize("prompt", ["How many retries does a webhook get?", "webhook 重试几次"])
def test_cards_that_disagree_are_both_given_the_newer_first(repo, memory, prompt):
    repo.write_card("ours.md", "---\ncreated: 2026-01-01\n---\nA webhook gets 5 retries.")
    repo.write_card("theirs.md", "---\ncreated: 2026-02-01\n---\n重试次数改成 2 次")
    assert [card.id for card in memory.recall(prompt).cards] == ["theirs", "ours"]
    assert "ours, theirs" in repo.cmh("review")
    repo.refusal("review", "--check")


def test_a_card_with_conflict_markers_still_supersedes(repo, memory):
    repo.write_card("old.md", "The LEDGER_BATCH_SIZE is 10.")
    conflict = "<<<<<<< a\nThe LEDGER_BATCH_SIZE is 20.\n=======\nIt is 30.\n>>>>>>> b\n"
    path = repo.write_card("new.md", f"---\nsupersedes: [old]\n---\n{conflict}")
    assert memory.recall("What is LEDGER_BATCH_SIZE?").text == ""
    path.unlink()
    assert "is 10" in memory.recall("What is LEDGER_BATCH_SIZE?").text


def test_a_card_past_its_time_says_so(repo, memory):
    repo.write_card("a.md", "---\nttl: 31\ncreated: 2020-01-01\n---\nThe LEDGER_BATCH_SIZE is 10.")
    assert (
        "past its time; it was to hold until 2020-02-01" in memory.recall("LEDGER_BATCH_SIZE").text
    )
