"""From a distiller's notes to drafts. The stub model gives the user's turns back as facts."""

import pytest

from distill.kit import EXPORT, INVOICES, PORT, Talk, fact, reply

pytestmark = pytest.mark.usefixtures("echoing_model")
NEW_PORT = "The staging database is on port 7654"


def test_a_session_leaves_drafts_that_git_does_not_see(desk):
    talk = desk.tell(PORT)
    [told], [summary] = desk.cards(), desk.cards(sessions=True)
    assert told.card.source == summary.card.source == talk.id
    assert told.path.parent == desk.project.memory / "drafts/facts"
    assert summary.path.is_relative_to(desk.project.memory / "drafts/sessions")
    assert told.card.told
    assert "drafts" not in desk.project.git("status", "--porcelain", "--untracked-files=all")


def test_with_share_auto_only_the_summary_is_a_draft(desk, sandbox):
    sandbox.configure(share="auto")
    desk.tell(PORT)
    assert desk.cards()[0].path.parent == desk.project.memory / "facts"
    assert desk.cards(sessions=True)[0].store.is_draft


def test_a_repeat_strengthens_the_card_and_writes_nothing(desk):
    desk.tell(PORT)
    desk.commit()
    desk.tell(PORT)
    [stored] = desk.cards()
    assert desk.workspace.usage.of(stored.id).repeats == 1


def test_a_change_of_mind_supersedes_a_shared_card_and_changes_no_tracked_file(desk):
    desk.tell(PORT)
    desk.commit()
    desk.tell(NEW_PORT)
    assert (desk.facts(), desk.facts("superseded")) == ([NEW_PORT], [PORT])
    assert not desk.project.git("status", "--porcelain")


def test_a_value_corrected_within_the_session_is_nowhere(desk):
    desk.tell(PORT, NEW_PORT)
    assert desk.facts() == [NEW_PORT]
    assert "6543" not in desk.in_repo()


def test_an_action_on_another_object_leaves_the_first(desk):
    said = ["Always open port 443 on the firewall", "Always open port 80 on the firewall"]
    for each in said:
        desk.tell(each)
    assert desk.facts() == said


def test_a_finished_todo_closes_for_the_team_once_that_is_shared(desk, api, memory):
    todo, done = "We still need the webhook retries", "The webhook retries are done"
    api.load([reply(fact(todo, type="todo"))])
    desk.distil(Talk(desk.project, todo), force=True)
    desk.commit()
    api.load([reply(fact(done, type="todo", relation="closes", card=desk.cards()[0].id))])
    desk.distil(Talk(desk.project, done), force=True)
    assert not desk.facts()
    assert [draft.text for draft in memory.drafts()] == [done]


def answered(desk, api, answer, **fields):
    """A session in which the assistant says it, and the model notes it."""
    api.load([reply(fact(answer, **fields))])
    talk = Talk(desk.project)
    talk.play([{"user": "have a look", "steps": [{"say": answer}]}])
    desk.distil(talk, force=True)


def test_a_guess_is_pending_until_another_session_says_it_too(desk, api):
    said = "The flakiness comes from the shared Redis"
    guess = f"{said} on port 6380"  # which nobody said
    answered(desk, api, said, text=guess)
    assert (desk.facts(), desk.facts("pending")) == ([], [guess])
    answered(desk, api, said, text=guess)
    assert (desk.facts(), desk.facts("pending")) == ([guess], [])


@pytest.mark.parametrize(
    "front", ["", "---\nsource: abc\npinned: true\n---\n", "---\nsource: abc\ntold: true\n---\n"]
)
def test_only_the_user_overrules_the_users_card(desk, api, front):
    desk.project.write_card("db.md", front + PORT)
    for _ in range(2):
        answered(desk, api, NEW_PORT)
    assert (desk.facts(), desk.facts("pending")) == ([PORT], [NEW_PORT])
    assert "cmh review" in desk.notices[0]
    api.load([reply(fact(NEW_PORT))])
    desk.tell(NEW_PORT)
    assert (desk.facts(), desk.facts("pending")) == ([NEW_PORT], [])


def test_a_personal_preference_never_reaches_the_repo(desk, api, sandbox):
    taste = "I always want terse changelog entries"
    api.load([reply(fact(taste, type="preference"), fact(PORT))])
    desk.tell(f"{taste}. {PORT}.")
    [personal] = sandbox.personal_cards()
    assert "terse" in personal
    assert "6543" in desk.in_repo()
    assert "terse" not in desk.in_repo()


def test_a_card_copies_nothing_else_from_the_prompts(desk, api):
    gossip = "Dave broke the export and he is on a performance plan, can you fix it?"
    cues = [gossip, "Dave's export", "which time zone does the export use"]
    api.load([reply(fact(EXPORT, cues=cues))])
    desk.tell(gossip, EXPORT)
    assert desk.cards()[0].card.cues == tuple(cues[2:])
    assert "dave" not in desk.in_repo().lower()


@pytest.mark.parametrize("name", ["CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/db.md"])
def test_what_claude_md_says_gets_no_card(desk, name):
    path = desk.project.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# Notes\n\n- {PORT}.\n- Use pnpm, not npm\n")
    desk.tell(PORT, "Always use pnpm", INVOICES)
    assert desk.facts() == [INVOICES]


def test_a_card_removed_by_hand_stays_away(desk):
    talk = desk.tell(PORT)
    desk.cards()[0].path.unlink()
    talk.say(INVOICES)
    desk.distil(talk, force=True)
    assert desk.facts() == [INVOICES]


@pytest.mark.parametrize("committed", [False, True])
def test_a_session_that_goes_on_has_one_summary(desk, committed):
    talk = desk.tell(PORT, EXPORT)
    if committed:
        desk.commit()
    talk.say(INVOICES)
    desk.distil(talk, force=True)
    assert len(desk.cards(sessions=True)) == 1
    assert len(desk.cards("superseded", sessions=True)) == committed
    assert not desk.changed_tracked_files()


@pytest.mark.parametrize(
    ("relation", "said", "facts"),
    [
        ("repeats", "Staging listens on 6543", [PORT]),
        ("repeats", NEW_PORT, [NEW_PORT]),
        ("replaces", "Staging moved behind pgbouncer", ["Staging moved behind pgbouncer"]),
        ("repeats", INVOICES, [INVOICES, PORT]),
        ("replaces", INVOICES, [INVOICES, PORT]),
    ],
)
def test_a_model_may_name_a_card_but_cannot_lose_a_fact(desk, api, relation, said, facts):
    desk.tell(PORT)
    [old] = desk.cards()
    api.load([reply(fact(said, relation=relation, card=old.id))])
    desk.distil(Talk(desk.project, f"{said}. That is about the staging database."), force=True)
    assert api.requests[-1].contains(old.id)
    assert desk.facts() == facts
