"""From a distiller's notes to drafts. The stub model gives the user's turns back as facts."""

import pytest
from helpers.distilling import EXPORT, INVOICES, PORT, RecordedSession, fact, reply

pytestmark = pytest.mark.usefixtures("api_pipeline")
NEW_PORT = "The staging database is on port 7654"


def test_a_session_leaves_drafts_that_git_does_not_see(pipeline):
    talk = pipeline.tell(PORT)
    [told], [summary] = pipeline.cards(), pipeline.cards(sessions=True)
    assert told.card.source == summary.card.source == talk.id
    assert told.path.parent == pipeline.project.memory / "drafts/facts"
    assert summary.path.is_relative_to(pipeline.project.memory / "drafts/sessions")
    assert told.card.told
    assert "drafts" not in pipeline.project.git("status", "--porcelain", "--untracked-files=all")


def test_with_share_auto_only_the_summary_is_a_draft(pipeline, sandbox):
    sandbox.configure(share="auto")
    pipeline.tell(PORT)
    assert pipeline.cards()[0].path.parent == pipeline.project.memory / "facts"
    assert pipeline.cards(sessions=True)[0].store.is_draft


def test_a_repeat_strengthens_the_card_and_writes_nothing(pipeline):
    pipeline.tell(PORT)
    pipeline.commit()
    pipeline.tell(PORT)
    [stored] = pipeline.cards()
    assert pipeline.workspace.usage.of(stored.id).repeats == 1


def test_a_change_of_mind_supersedes_a_shared_card_and_changes_no_tracked_file(pipeline):
    pipeline.tell(PORT)
    pipeline.commit()
    pipeline.tell(NEW_PORT)
    assert (pipeline.facts(), pipeline.facts("superseded")) == ([NEW_PORT], [PORT])
    assert not pipeline.project.git("status", "--porcelain")


def test_a_value_corrected_within_the_session_is_nowhere(pipeline):
    pipeline.tell(PORT, NEW_PORT)
    assert pipeline.facts() == [NEW_PORT]
    assert "6543" not in pipeline.in_repo()


def test_an_action_on_another_object_leaves_the_first(pipeline):
    said = ["Always open port 443 on the firewall", "Always open port 80 on the firewall"]
    for each in said:
        pipeline.tell(each)
    assert pipeline.facts() == said


def test_a_finished_todo_closes_for_the_team_once_that_is_shared(pipeline, api, memory):
    todo, done = "We still need the webhook retries", "The webhook retries are done"
    api.load([reply(fact(todo, type="todo"))])
    pipeline.distil(RecordedSession(pipeline.project, todo), force=True)
    pipeline.commit()
    api.load([reply(fact(done, type="todo", relation="closes", card=pipeline.cards()[0].id))])
    pipeline.distil(RecordedSession(pipeline.project, done), force=True)
    assert not pipeline.facts()
    assert [draft.text for draft in memory.drafts()] == [done]


def answered(pipeline, api, answer, **fields):
    """A session in which the assistant says it, and the model notes it."""
    api.load([reply(fact(answer, **fields))])
    talk = RecordedSession(pipeline.project)
    talk.play([{"user": "have a look", "steps": [{"say": answer}]}])
    pipeline.distil(talk, force=True)


def test_a_guess_is_pending_until_another_session_says_it_too(pipeline, api):
    said = "The flakiness comes from the shared Redis"
    guess = f"{said} on port 6380"  # which nobody said
    answered(pipeline, api, said, text=guess)
    assert (pipeline.facts(), pipeline.facts("pending")) == ([], [guess])
    answered(pipeline, api, said, text=guess)
    assert (pipeline.facts(), pipeline.facts("pending")) == ([guess], [])


@pytest.mark.parametrize(
    "front", ["", "---\nsource: abc\npinned: true\n---\n", "---\nsource: abc\ntold: true\n---\n"]
)
def test_only_the_user_overrules_the_users_card(pipeline, api, front):
    pipeline.project.write_card("db.md", front + PORT)
    for _ in range(2):
        answered(pipeline, api, NEW_PORT)
    assert (pipeline.facts(), pipeline.facts("pending")) == ([PORT], [NEW_PORT])
    assert "cmh review" in pipeline.notices[0]
    api.load([reply(fact(NEW_PORT))])
    pipeline.tell(NEW_PORT)
    assert (pipeline.facts(), pipeline.facts("pending")) == ([NEW_PORT], [])


def test_a_personal_preference_never_reaches_the_repo(pipeline, api, sandbox):
    taste = "I always want terse changelog entries"
    api.load([reply(fact(taste, type="preference"), fact(PORT))])
    pipeline.tell(f"{taste}. {PORT}.")
    [personal] = sandbox.personal_cards()
    assert "terse" in personal
    assert "6543" in pipeline.in_repo()
    assert "terse" not in pipeline.in_repo()


def test_a_card_copies_nothing_else_from_the_prompts(pipeline, api):
    gossip = "Dave broke the export and he is on a performance plan, can you fix it?"
    cues = [gossip, "Dave's export", "which time zone does the export use"]
    api.load([reply(fact(EXPORT, cues=cues))])
    pipeline.tell(gossip, EXPORT)
    assert pipeline.cards()[0].card.cues == tuple(cues[2:])
    assert "dave" not in pipeline.in_repo().lower()


@pytest.mark.parametrize("name", ["CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/db.md"])
def test_what_claude_md_says_gets_no_card(pipeline, name):
    path = pipeline.project.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# Notes\n\n- {PORT}.\n- Use pnpm, not npm\n")
    pipeline.tell(PORT, "Always use pnpm", INVOICES)
    assert pipeline.facts() == [INVOICES]


def test_a_card_removed_by_hand_stays_away(pipeline):
    talk = pipeline.tell(PORT)
    pipeline.cards()[0].path.unlink()
    talk.say(INVOICES)
    pipeline.distil(talk, force=True)
    assert pipeline.facts() == [INVOICES]


@pytest.mark.parametrize("committed", [False, True])
def test_a_session_that_goes_on_has_one_summary(pipeline, committed):
    talk = pipeline.tell(PORT, EXPORT)
    if committed:
        pipeline.commit()
    talk.say(INVOICES)
    pipeline.distil(talk, force=True)
    assert len(pipeline.cards(sessions=True)) == 1
    assert len(pipeline.cards("superseded", sessions=True)) == committed
    assert not pipeline.changed_tracked_files()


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
def test_a_model_may_name_a_card_but_cannot_lose_a_fact(pipeline, api, relation, said, facts):
    pipeline.tell(PORT)
    [old] = pipeline.cards()
    api.load([reply(fact(said, relation=relation, card=old.id))])
    pipeline.distil(
        RecordedSession(pipeline.project, f"{said}. That is about the staging database."),
        force=True,
    )
    assert api.requests[-1].contains(old.id)
    assert pipeline.facts() == facts
