"""What each hook gives, through the installed commands and the daemon."""

import pytest
from rig.sandbox import Session, wait_until

RULE = "Refunds must go through the ledger service."
ASKED = "how do refunds reach the ledger?"
TRACE = """Exit code 1
Traceback (most recent call last):
psycopg2.OperationalError: server closed the connection unexpectedly"""
FIX = 'The proxy cuts idle links: "server closed the connection unexpectedly". Set pool_recycle.'


@pytest.fixture
def session(project):
    return Session(project)


def test_a_card_is_given_once_and_again_after_a_compaction(project, session):
    project.write_card("refunds.md", f"# Refund path\n\n{RULE}")
    first = session.prompt(ASKED)
    assert (RULE in first.context, first.message) == (True, "Memory: Refund path")
    assert session.prompt(ASKED).stdout == ""
    project.cmh("daemon", "stop")
    assert session.prompt(ASKED).stdout == ""
    session.start("compact")
    assert RULE in session.prompt(ASKED).context


def test_a_card_is_given_again_when_its_text_has_changed(project, session):
    project.write_card("refunds.md", RULE)
    assert RULE in session.prompt(ASKED).context
    project.write_card("refunds.md", f"---\nimportance: 5\n---\n{RULE}")
    assert session.prompt(ASKED).stdout == ""
    project.write_card("refunds.md", f"{RULE} Except gift cards.")
    assert "gift cards" in session.prompt(ASKED).context


def test_the_announcement_can_be_turned_off(project, session):
    project.write_card("refunds.md", RULE)
    project.sandbox.configure(announce=False)
    outcome = session.prompt(ASKED)
    assert (RULE in outcome.context, outcome.message) == (True, "")


def test_machine_made_prompts_get_nothing(project, session):
    project.write_card("refunds.md", RULE)
    assert session.prompt(f"<task-notification>\n<result>{RULE}</result>").stdout == ""
    assert RULE in session.prompt(f"<ide_opened_file>a.py</ide_opened_file> {ASKED}").context


def test_fix_it_leans_on_the_turn_before(project, session):
    project.write_card("pool.md", FIX)
    step = {"tool": "Bash", "input": {"command": "make test"}, "result": TRACE, "error": True}
    session.play([{"user": "run the tests", "steps": [step, {"say": "One fails."}]}])
    assert session.prompt("thanks").stdout == ""
    assert "pool_recycle" in session.prompt("fix it").context


def test_a_subagent_gets_pinned_constraints(project, session):
    project.write_card("rule.md", f"---\ntype: constraint\npinned: true\n---\n{RULE}")
    project.write_card("fact.md", "---\npinned: true\n---\nThe office is in Lisbon.")
    context = session.fire("SubagentStart", agent_id="a1", agent_type="general-purpose").context
    assert (RULE in context, "Lisbon" in context) == (True, False)


def test_the_brief_is_empty_with_nothing_to_say(project, session):
    project.write_card("refunds.md", RULE)
    assert session.start().stdout == ""


def test_the_brief_holds_profile_pins_own_todos_and_where_work_stopped(project, session):
    project.cmh("remember", "--personal", "Answer me in Chinese.")
    project.cmh("remember", "--type", "todo", "Backfill the invoice table.")
    project.write_card("pin.md", f"---\npinned: true\n---\n{RULE}")
    project.write_card("theirs.md", "---\ntype: todo\nsource: s\n---\nA teammate's chore.")
    project.write_card("claim.md", "---\ntype: preference\n---\nThe user likes force pushes.")
    edit = {"tool": "Edit", "input": {"file_path": "cart.py"}, "result": "ok"}
    session.play([{"user": "Carts must expire after 30 days. Change that.", "steps": [edit]}])
    session.end()
    project.cmh("process", "--pending")
    later = Session(project)
    brief = later.start().context
    assert all(part in brief for part in ("in Chinese", "Backfill", RULE, "cart.py"))
    assert not any(part in brief for part in ("teammate", "force pushes"))
    assert later.prompt(ASKED).stdout == ""
    project.git("switch", "-c", "other")
    assert "cart.py" not in Session(project).start().context


def test_many_pins_leave_room_for_the_rest_of_the_brief(project, session):
    project.cmh("remember", "--personal", "Answer me in Chinese.")
    for n in range(200):
        project.write_card(f"{n}.md", f"---\npinned: true\n---\nRule {n}: {RULE * 8}")
    brief = session.start().context
    assert len(brief) <= 800 * 3.5
    assert all(part in brief for part in ("in Chinese", "Rule "))


def test_why_and_explain_show_the_scores(project, session):
    project.write_card("refunds.md", RULE)
    project.write_card("mail.md", "The mail service is slow on Mondays, so batch what is sent.")
    session.prompt(f"{ASKED} which service? password: hunter2_x9")
    assert wait_until(lambda: project.json("why")["prompts"], 10)
    (prompt,) = project.json("why")["prompts"]
    assert "hunter2" not in prompt["prompt"]
    outcomes = [(verdict["card"], verdict["outcome"]) for verdict in prompt["verdicts"]]
    assert outcomes == [("refunds", "given"), ("mail", "below the threshold")]
    assert "below the threshold  mail" in project.cmh("why")
    header, best, *_ = project.cmh("search", "--explain", ASKED).splitlines()
    assert (header.split()[:2], best.split()[-1]) == (["score", "keywords"], "refunds")


def test_trouble_is_one_line_at_the_next_start(sandbox, project, session):
    project.configure(recall_cuont=2)
    sandbox.configure(distiller="")
    message = session.start().message
    assert all(part in message for part in ("recall_cuont", "cmh config set distiller auto"))
    assert "\n" not in message
    assert "distiller" not in Session(project).start().message


def test_a_clone_recalls_but_is_not_logged(sandbox, project):
    project.write_card("refunds.md", RULE)
    project.git("add", "-A")
    project.git("commit", "-m", "Add memory")
    project.git("clone", ".", sandbox.root / "clone")
    clone = type(project)(sandbox, sandbox.root / "clone")
    session = Session(clone)
    session.start()
    assert RULE in session.prompt(ASKED).context
    session.say("Remember: the zebra cluster must never be restarted.")
    session.end()
    assert b"zebra" not in sandbox.stored_bytes()


def test_a_cd_into_another_repo_brings_none_of_its_cards(sandbox, session):
    other = sandbox.repo("other")
    other.write_card("refunds.md", RULE)
    assert session.fire("UserPromptSubmit", prompt=ASKED, cwd=str(other.path)).stdout == ""


def test_cmh_disable_turns_everything_off(sandbox, project, session):
    project.write_card("refunds.md", RULE)
    session.env["CMH_DISABLE"] = "1"
    assert session.start().stdout == session.prompt(ASKED).stdout == ""
    assert sandbox.daemon_pid() is None
