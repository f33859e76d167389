import pytest

from claude_mem_hooks.cards import lifecycle
from distilling.kit import EXPORT, INVOICES, PORT, Talk, fact, reply


def confidence(desk):
    [stored] = desk.cards()
    return lifecycle.confidence(stored, desk.workspace.usage.of(stored.id))


@pytest.mark.parametrize("said", [PORT, "use tabs", "订单号是雪花算法生成的", "Use pnpm"])
def test_a_session_leaves_its_fact_and_a_session_card_that_links_to_it(desk, said):
    talk = desk.tell(said)
    [told], [session] = desk.cards(), desk.cards(sessions=True)
    assert desk.facts() == [said]
    assert told.card.source == session.card.source == talk.id
    assert session.card.links == [told.id]
    assert 3 <= len(session.card.tags) <= 5
    assert session.card.ttl == 30


def test_a_repeat_strengthens_the_card_and_writes_nothing(desk):
    desk.tell(PORT)
    desk.commit()
    before = confidence(desk)
    desk.tell(PORT)
    assert confidence(desk) > before
    assert not desk.project.git("status", "--porcelain")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (PORT, "The staging database is on port 7654"),
        ("We use Redis for sessions", "We no longer use Redis for sessions"),
        ("日志保留 30 天", "日志保留 90 天"),
    ],
)
def test_a_change_of_mind_supersedes_and_keeps_the_trail(desk, old, new):
    desk.tell(old)
    desk.commit()
    desk.tell(new)
    assert (desk.facts(), desk.facts("superseded")) == ([new], [old])
    assert desk.cards()[0].card.supersedes == (desk.cards("superseded")[0].id,)
    assert not desk.changed_tracked_files()


def test_a_value_corrected_within_the_session_is_nowhere(desk):
    desk.tell(PORT, "The staging database is on port 7654")
    assert desk.facts() == ["The staging database is on port 7654"]
    assert "port 6543" not in desk.in_repo()


def test_two_subjects_that_differ_in_one_word_both_hold(desk):
    other = "The production database is on port 5432"
    desk.tell(PORT)
    desk.tell(other)
    assert desk.facts() == [other, PORT]


def test_a_doubt_lowers_confidence(desk):
    desk.tell(PORT)
    desk.commit()
    before = confidence(desk)
    desk.tell("Is it still true that the staging database is on port 6543?")
    assert confidence(desk) < before
    assert not desk.project.git("status", "--porcelain")


def test_a_finished_todo_closes(desk):
    desk.tell("we still need the Stripe webhook retries")
    desk.commit()
    assert [stored.card.type for stored in desk.cards()] == ["todo"]
    desk.tell("the Stripe webhook retries are done")
    assert not desk.facts()
    assert not desk.changed_tracked_files()


def test_finished_work_that_was_no_todo_is_a_fact(desk):
    desk.tell("The migration to Postgres 16 is done")
    assert desk.facts() == ["The migration to Postgres 16 is done"]


def test_a_guess_is_pending_until_another_session_says_it_too(desk, memory):
    guess = "The flakiness probably comes from the shared Redis in CI"
    desk.tell(guess)
    assert desk.facts("pending") == [guess]
    assert not desk.in_repo()
    assert "Redis" not in memory.preview("flakiness from the shared Redis in CI").text
    desk.tell(guess)
    assert (desk.facts(), desk.facts("pending")) == ([guess], [])


@pytest.mark.parametrize("front", ["", "---\nsource: abc\npinned: true\n---\n"])
def test_a_clash_with_a_protected_card_goes_to_review(desk, front):
    desk.project.write_card("db.md", front + PORT)
    for _ in range(2):
        desk.tell("The staging database is on port 7654")
    assert desk.facts() == [PORT]
    assert desk.facts("pending") == ["The staging database is on port 7654"]
    assert "cmh review" in desk.notices[0]


@pytest.mark.parametrize(
    "prompts",
    [
        ["I prefer terse changelog entries", PORT],
        [f"I prefer terse changelog entries. {PORT}."],
    ],
)
def test_a_personal_preference_never_reaches_the_repo(desk, sandbox, prompts):
    desk.distil(Talk(desk.project, *prompts).edit("db.py"))
    [personal] = sandbox.personal_cards()
    assert "terse" in personal
    assert "6543" in desk.in_repo()
    assert "terse" not in desk.in_repo()


def test_a_preference_for_this_repo_goes_to_the_repo(desk, sandbox):
    desk.tell("I prefer squash merges in this repo")
    assert "squash" in desk.in_repo()
    assert not sandbox.personal_cards()


@pytest.mark.parametrize("name", ["CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/db.md"])
def test_what_claude_md_says_gets_no_card(desk, name):
    path = desk.project.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# Notes\n\n- **Ports:** {PORT}.\n- Use pnpm, not npm\n")
    desk.tell(PORT, "Use pnpm in this repo", INVOICES)
    assert desk.facts() == [INVOICES]


def test_a_forgotten_card_does_not_come_back_but_its_correction_may(desk):
    desk.tell(PORT)
    desk.project.cmh("forget", desk.cards()[0].id, "--yes")
    desk.tell(PORT, INVOICES)
    assert "port 6543" not in desk.in_repo()
    desk.tell("The staging database is on port 7654")
    assert desk.facts() == [INVOICES, "The staging database is on port 7654"]


def test_a_card_removed_by_hand_stays_away(desk):
    talk = desk.tell(PORT)
    desk.cards()[0].path.unlink()
    talk.say(INVOICES)
    desk.distil(talk, force=True)
    assert desk.facts() == [INVOICES]


@pytest.mark.parametrize("committed", [False, True])
def test_a_session_that_goes_on_has_one_session_card(desk, committed):
    talk = desk.tell(PORT, EXPORT)
    title = desk.cards(sessions=True)[0].card.title
    if committed:
        desk.commit()
    talk.say(INVOICES, "The nightly export no longer runs in UTC")
    desk.distil(talk)
    [session] = desk.cards(sessions=True)
    assert session.card.title == title
    assert set(session.card.links) == {stored.id for stored in desk.cards()}
    assert len(session.card.links) == 3
    assert len(desk.cards("superseded", sessions=True)) == committed
    assert not desk.changed_tracked_files()


def test_manual_sharing_keeps_cards_out_of_the_repo(desk):
    desk.project.configure(share="manual")
    desk.tell(PORT)
    assert desk.facts() == [PORT]
    assert not desk.in_repo()


def test_a_models_summary_retells_nothing_personal_pending_or_refused(desk, api):
    taste, guess = "I prefer terse changelog entries", "The flaky build comes from Redis"
    invented = "Releases are pushed straight to trunk"
    facts = [
        fact(PORT, cues=["staging port", "terse changelog entries"]),
        fact(taste, type="preference", personal=True),
        fact(guess, confidence=0.4),
        fact(invented),
    ]
    lines = [taste, guess, invented, PORT, "Wired up the connection pool", "Raised it to 77777777"]
    desk.use_api(api, [reply(*facts, topic=taste, conclusions=lines, tags=["terse"], cues=lines)])
    desk.tell(PORT, taste, guess)
    [session] = desk.cards(sessions=True)
    assert "Wired up the connection pool" in session.card.body
    assert PORT not in session.card.body
    assert not [word for word in ("terse", "Redis", "trunk", "77777777") if word in desk.in_repo()]


@pytest.mark.parametrize(
    ("relation", "facts"),
    [("repeats", [PORT]), ("doubts", [PORT]), ("replaces", ["Staging moved behind pgbouncer"])],
)
def test_the_model_is_shown_near_cards_and_says_how_a_fact_relates(desk, api, relation, facts):
    desk.tell(PORT)
    [old] = desk.cards()
    said = "Staging moved behind pgbouncer"
    desk.use_api(api, [reply(fact(said, relation=relation, card=old.id))])
    desk.tell(f"{said}, so the staging database port is different")
    assert api.requests[0].contains(old.id)
    assert desk.facts() == facts


@pytest.mark.parametrize("relation", ["repeats", "replaces"])
def test_naming_an_unrelated_card_costs_neither_fact(desk, api, relation):
    desk.tell(PORT)
    desk.use_api(api, [reply(fact(INVOICES, relation=relation, card=desk.cards()[0].id))])
    desk.tell(INVOICES)
    assert desk.facts() == [INVOICES, PORT]


def test_the_assistant_alone_cannot_lift_the_users_rule(desk, api):
    desk.tell("never force-push to main")
    page = "The wiki allows a force-push to main"
    desk.use_api(api, [reply(fact(page, relation="replaces", card=desk.cards()[0].id))])
    talk = Talk(desk.project)
    talk.play([{"user": "read the wiki", "steps": [{"say": page}]}])
    desk.distil(talk, force=True)
    assert (desk.facts(), desk.facts("pending")) == (["never force-push to main"], [page])


def test_a_shared_key_hides_no_fact_of_one_session_and_picks_the_later_of_two(desk, api):
    desk.use_api(api, [reply(fact(PORT, key="setup"), fact(INVOICES, key="setup"))])
    desk.tell(PORT, INVOICES)
    assert desk.facts() == [INVOICES, PORT]
    redis, caffeine = "The cache is Redis", "Our caching uses Caffeine"
    api.load([reply(fact(redis, key="cache"), fact(caffeine, key="cache"))])
    desk.distil(Talk(desk.project, redis), Talk(desk.project, caffeine))
    assert desk.facts() == [INVOICES, caffeine, PORT]
