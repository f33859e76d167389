import pytest
from helpers.projects import card, commit, finish_session, ids, recalled_ids, worktree
from rig.sandbox import Session, ask

from claude_mem_hooks import CmhError, Filter, Memory

SAID = "Remember: the quokka exporter must always use zanzibar rounding for ledger lines."
PROMPT = "Which rounding does the quokka exporter use for ledger lines?"
OTHER = "Remember: the wombat importer must never run during the nightly backup."


def traces(sandbox, word="zanzibar"):
    """Whether any file's content or name, outside Claude Code's own folder, has the word."""
    names = " ".join(map(str, sandbox.root.rglob("*")))
    return word.encode() in sandbox.stored_bytes().lower() or word in names


@pytest.mark.parametrize("share", ["auto", "manual"])
def test_all_leaves_no_trace_with_a_live_daemon_and_an_open_session(sandbox, project, share):
    sandbox.configure(share=share)
    finish_session(
        Session(project), SAID, "I prefer zanzibar spelling in all my projects, remember that."
    )
    project.write_card("withheld.md", "<<<<<<< a\nzanzibar\n>>>>>>> b\n")
    project.write_card(".cmh-0123", "zanzibar, half written")
    Memory(worktree(project, "fix").path).remember("Zanzibar holidays stop the payroll run.")
    still_open = Session(project)
    still_open.start()
    assert "zanzibar" in ask(still_open, PROMPT).context
    still_open.say("Remember: zanzibar invoices must never be archived.")
    assert "logged turns" in project.cmh("forget", "--all", "--yes")
    assert ask(still_open, PROMPT).context == ""
    finish_session(still_open, OTHER)
    project.cmh("process", "--history", "--yes")
    assert not traces(sandbox)
    assert traces(sandbox, "wombat")


def test_a_session_goes_with_its_log_and_others_stay(sandbox, project):
    finish_session(first := Session(project), SAID)
    finish_session(Session(project), OTHER)
    assert traces(sandbox)
    project.cmh("forget", "--session", first.id[:8], "--yes")
    assert not traces(sandbox)
    assert "wombat" in project.cmh("search", "--sessions", "wombat")
    assert "wombat" in project.cmh("recall")


def work_on(project, prompt):
    """A session that changes a file, and so leaves a hand-off."""
    session = Session(project)
    edit = {"tool": "Edit", "input": {"file_path": "a.py"}, "result": "ok"}
    session.play([{"user": prompt, "steps": [edit, {"say": prompt}]}])
    finish_session(session)
    return session


def test_a_card_goes_with_its_summary_and_hand_off_and_stays_away(project):
    first = work_on(project, SAID)
    work_on(project, SAID)
    assert "quokka" in Session(project).start().context
    [fact] = [each for each in Memory(project.path).cards() if each.type != "session"]
    assert f"cmh forget --session {first.id}" in project.cmh("forget", fact.id, "--yes")
    assert "quokka" not in Session(project).start().context
    project.cmh("process", "--history", "--force", "--yes")
    assert not traces(project.sandbox)


def test_an_unrelated_hand_off_stays(project):
    project.write_card("a.md", card(SAID, days_old=9))
    work_on(project, OTHER)
    Memory(project.path).forget("a")
    assert "wombat" in Session(project).start().context


def test_before_a_date(sandbox, project):
    project.write_card("old.md", card("Zanzibar.", created="2020-01-01"))
    project.write_card("new.md", card("Wombat.", created="2020-03-01"))
    finish_session(Session(project), OTHER)
    gone = project.json("forget", "--before", "2020年2月1日", "--yes")
    assert (gone["cards"], gone["turns"], traces(sandbox)) == (["old"], 0, False)
    assert project.json("forget", "--before", "2999/1/1", "--yes")["turns"] == 2
    assert not traces(sandbox, "wombat")


def test_use_before_the_project_was_set_up_leaves_no_trace(sandbox, repo, memory):
    repo.write_card("zanzibar.md", SAID)
    assert memory.recall(PROMPT, session="s").cards
    memory.forget(all=True)
    assert not traces(sandbox)


@pytest.mark.usefixtures("semantic")
def test_vectors_go_too(sandbox, repo, memory):
    from claude_mem_hooks.db import cache

    def vectors():
        return cache._run("SELECT count(*) FROM vectors", [[]])[0][0]

    repo.write_card("a.md", SAID)
    repo.write_card("b.md", OTHER)
    memory.recall(PROMPT)
    assert vectors() == 2
    memory.forget("a")
    assert vectors() == 1


def test_it_says_what_git_still_holds(repo):
    repo.write_card("决定.md", SAID)
    commit(repo)
    repo.write_card("loose.md", OTHER)
    assert "Git" not in repo.cmh("forget", "loose", "--yes")
    assert "Git history still holds 1 card" in repo.cmh("forget", "决定", "--yes")


def test_forgetting_the_middle_of_a_chain_revives_nothing(repo, memory):
    repo.write_card("a.md", card("One."))
    repo.write_card("b.md", card("Two.", supersedes="a"))
    repo.write_card("c.md", card("Three.", supersedes="b"))
    repo.write_card("d.md", card("Four.", supersedes="c"))
    assert (memory.forget("b", "c").revived, ids(memory.cards())) == ([], ["d"])
    assert (memory.forget("d").revived, ids(memory.cards())) == (["a"], ["a"])


def test_every_worktrees_copy_goes(repo, memory):
    repo.write_card("a.md", SAID)
    commit(repo)
    other = Memory(worktree(repo, "fix").path)
    assert len(memory.forget("a").files) == 2
    assert recalled_ids(other, PROMPT) == []


def test_nothing_goes_without_consent_or_on_a_mistake(repo, memory):
    repo.write_card("x/a.md", SAID)
    repo.write_card("y/a.md", OTHER)
    assert "add --yes" in repo.refusal("forget", "--all")
    assert memory.forget(all=True, confirm=lambda going: False).cards == []
    for names, options, cause in [
        ([], {}, "name cards"),
        (["x/a"], {"all": True}, "name cards"),
        (["x/a", "nothing"], {}, "no card"),
        (["a"], {}, "several"),
        ([""], {}, "no card"),
        ([], {"session": "s"}, "no session"),
        ([], {"before": "01/02/2027"}, "year first"),
    ]:
        with pytest.raises(CmhError, match=cause):
            memory.forget(*names, **options)
    assert len(repo.cards()) == 2


def test_all_spares_other_projects_and_personal_cards(sandbox, memory):
    other = Memory(sandbox.repo("other").path)
    other.remember(OTHER)
    memory.remember(SAID)
    mine = memory.remember("Answer briefly.", personal=True).card.id
    memory.forget(all=True)
    assert (ids(memory.cards()), len(other.cards())) == ([mine], 2)
    sandbox.run(sandbox.cmh, "forget", "--all", "--yes")
    assert (memory.cards(), len(other.cards())) == ([], 1)


def test_one_of_an_apps_users(sandbox, repo):
    repo.write_card("shared.md", "Opening hours are nine to five.")
    repo.write_card("twin.md", "Opening hours are nine to five.")
    alice, bob = Memory(repo.path, user="alice"), Memory(repo.path, user="../alice")
    alice.remember(SAID)
    bob.remember(OTHER)
    assert (len(alice.recall(PROMPT, session="s").cards), recalled_ids(bob, PROMPT)) == (1, [])
    with pytest.raises(CmhError, match="the project's"):
        alice.forget("shared")
    assert alice.review(apply=True) == []
    alice.forget(all=True)
    assert not traces(sandbox)
    assert (len(alice.cards(Filter(status="all"))), len(bob.cards())) == (2, 3)
