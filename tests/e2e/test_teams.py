import shlex
import shutil

import pytest
from helpers.projects import (
    card,
    clone,
    commit,
    finish_session,
    ids,
    recalled_ids,
    worktree,
    write_file,
)
from rig.sandbox import Project, Session, ask, wait_until

from claude_mem_hooks import CmhError, Filter, Memory

RULE = "Remember: the invoice exporter must retry at most 5 times."
PROMPT = "How many times does the invoice exporter retry?"
OTHER = "Remember: the wombat importer must never run during the nightly backup."


def test_the_three_questions_and_a_clean_git_status(semantic, project):
    commit(project)
    finish_session(Session(project), "From now on always use pnpm for packages.")
    commit(project)
    question = "Install the packages with pnpm or whatever I prefer"

    def known():
        session = Session(project)
        return session.start().context + session.prompt(question).context

    project.cmh("index")  # returns once the model is loaded
    assert "pnpm" in known()
    assert project.git("status", "--porcelain") == ""
    finish_session(
        Session(project), "I changed my mind: from now on use bun instead of pnpm for packages."
    )
    now = known()
    assert "bun" in now
    assert "always use pnpm" not in now
    assert Session(project).prompt("Write a haiku about autumn rain").context == ""
    assert project.git("status", "--porcelain", "--untracked-files=no") == ""


def test_prompts_leave_git_status_alone_in_a_watched_store(project):
    for number in range(120):
        project.write_card(f"n{number}.md", f"Note {number} on gadget{number}.")
    project.write_card("rule.md", RULE)
    commit(project)
    session = Session(project)
    assert ask(session, PROMPT).context
    for _ in range(20):
        ask(session, PROMPT)
    assert project.git("status", "--porcelain") == ""


def test_two_clones_supersede_one_card_and_merge(repo):
    repo.write_card("rule.md", card(RULE, days_old=9))
    commit(repo)
    ours, theirs = clone(repo, "ours"), clone(repo, "theirs")
    for each, times in (theirs, "7"), (ours, "8"):
        Memory(each.path).remember(OTHER)
        last = Memory(each.path).remember(RULE.replace("5", times))
        assert last.supersedes == ["rule"]
        commit(each)
    ours.git("pull", "--no-rebase", theirs.path, "main")
    memory = Memory(ours.path)
    findings = {finding.kind: finding for finding in memory.review()}
    assert sorted(findings) == ["contradiction", "duplicate"]
    memory.update(last.card.id, {"supersedes": [*findings["contradiction"].cards, "rule"]})
    memory.review(apply=True)
    assert (recalled_ids(memory, PROMPT), memory.review()) == ([last.card.id], [])


@pytest.mark.parametrize("share", ["auto", "manual"])
def test_from_worktree_to_squash_merge_to_pull(sandbox, share):
    origin = sandbox.repo("origin")
    main = clone(origin, "main")
    main.cmh("install", "--project", main.path, "--distiller", "local")
    sandbox.configure(share=share)  # the install is not committed
    tree = worktree(main, "fix")
    shutil.copytree(main.path / ".claude", tree.path / ".claude")
    finish_session(Session(tree), RULE)
    shutil.rmtree(tree.path / ".claude")
    assert tree.cards() == {}
    assert (Memory(main.path).drafts() == []) == (share == "auto")
    [learned] = recalled_ids(Memory(tree.path), PROMPT)
    tree.cmh("remember", OTHER)
    tree.cmh("share", *[learned] * (share == "auto"), "--yes")
    commit(tree)
    tree.git("push", "origin", "fix")
    origin.git("merge", "--squash", "fix")
    origin.git("commit", "-m", "Squash")
    main.git("worktree", "remove", tree.path)
    main.git("pull", "--ff-only")
    for each in main, origin:
        memory = Memory(each.path)
        assert recalled_ids(memory, PROMPT) == [learned]
        assert "wombat" in memory.recall("When may the wombat importer run?").text
        assert "Note:" not in memory.recall(PROMPT).text
        assert memory.review() == []


def test_share_moves_nothing_if_one_card_cannot_go(repo, memory):
    repo.write_card("public.md", OTHER)
    private = memory.suggest(RULE).card.id
    with pytest.raises(CmhError, match="not one of"):
        memory.share(private, "public")
    assert (
        ids(memory.cards(Filter(status="all", only="drafts")))
        == recalled_ids(memory, PROMPT)
        == [private]
    )


def test_a_worktree_may_go_before_its_job_runs(project):
    commit(project)
    session = Session(tree := worktree(project, "fix"))
    session.start()
    session.say(RULE)
    project.git("worktree", "remove", "--force", tree.path)
    session.kill()
    assert wait_until(lambda: recalled_ids(Memory(project.path), PROMPT), 90)
    assert not tree.path.exists()


def test_a_worktrees_own_copy_wins(repo):
    repo.write_card("rule.md", RULE)
    commit(repo)
    tree = worktree(repo, "fix")
    Memory(tree.path).update("rule", {"status": "archived"})
    assert (recalled_ids(Memory(tree.path), PROMPT), recalled_ids(Memory(repo.path), PROMPT)) == (
        [],
        ["rule"],
    )


def test_a_moved_repo_keeps_its_state_and_a_copy_starts_anew(sandbox, project):
    project.write_card("rule.md", card(OTHER))
    private = Memory(project.path).suggest("The importer is gone.", supersedes="rule").card.id
    copy = shutil.copytree(project.path, sandbox.root / "copy")
    pending = Filter(status="pending")
    assert (Memory(copy).cards(pending), Memory(copy).workspace.project.capture) == ([], False)
    Memory(copy).remember("Only the copy knows this.")
    moved = Project(sandbox, project.path.rename(sandbox.root / "新 名字"))
    assert ids(Memory(moved.path).cards(pending)) == [private]
    finish_session(Session(moved), RULE)
    assert recalled_ids(Memory(moved.path), PROMPT)
    assert not project.path.exists()


def test_in_an_old_place_a_clone_inherits_and_a_stranger_does_not(sandbox):
    write_file(origin := sandbox.repo("origin"), "a.txt", "a")
    origin.git("add", ".")
    origin.git("commit", "--amend", "-m", "First")
    path = clone(origin, "place").path
    first = Memory(path)
    first.suggest("There is no exporter.", supersedes=first.remember(RULE).card.id)
    for arrive, count in (lambda: sandbox.repo("place"), 1), (lambda: clone(origin, "place"), 2):
        shutil.rmtree(path)
        memory = Memory(arrive().path)
        memory.remember(OTHER)
        assert len(memory.cards(Filter(status="all"))) == count


def test_scope_keeps_one_services_cards_from_anothers(repo):
    for service in "order", "billing":
        write_file(repo, f"services/{service}/src/a.go", "")
        text = f"The exporter must retry at most 5 times; see {service}_backoff."
        repo.write_card(f"{service}.md", card(text, scope=f"services/{service}", key="retries"))
    inside, prompt = Memory(repo.path / "services/order/src"), "How often must the exporter retry?"
    assert recalled_ids(inside, prompt) == ["order"]
    assert "billing" in recalled_ids(inside, f"{prompt} I mean billing_backoff")
    assert recalled_ids(Memory(repo.path), prompt) == ["billing", "order"]
    assert Memory(repo.path).review() == []


def test_buckets_aliases_and_the_profile(sandbox, repo, memory):
    sandbox.configure(aliases={"work": ["工作", "job"]})
    repo.cmh("remember", "--bucket", "工作", "Standup is at ten.")
    repo.cmh("remember", "--personal", "Answer in Chinese.")
    memory.remember("Whisper today.", type="preference", bucket="temp")
    memory.remember("A repo's taste.", type="preference")
    assert [each.bucket for each in memory.cards(Filter(bucket="JOB"))] == ["work"]
    assert [row["text"] for row in repo.json("profile")] == ["Answer in Chinese."]
    assert len(repo.cards()) == 1


@pytest.mark.skipif(not shutil.which("tmux", path="/usr/bin:/bin"), reason="needs tmux")
def test_outside_a_repo_the_tmux_session_names_the_bucket(sandbox, repo, memory):
    sandbox.configure(aliases={"writing": ["写作"]})
    tmux = ("tmux", "-u", "-f", "/dev/null", "-S", sandbox.root / "tmux")
    places = {"写作": sandbox.root, "7": sandbox.root, "shop": repo.path}
    try:
        for (name, folder), words in zip(places.items(), ["Essay", "Plain", "Team"], strict=True):
            command = shlex.join([str(sandbox.cmh), "remember", words])
            sandbox.run(*tmux, "new-session", "-d", "-s", name, "-c", folder, f"{command}; cat")
        assert wait_until(lambda: len(memory.cards()) == 3, 90)
    finally:
        sandbox.run(*tmux, "kill-server")
    buckets = {each.text: each.bucket for each in memory.cards()}
    assert buckets == {"Essay": "writing", "Plain": "facts", "Team": ""}
