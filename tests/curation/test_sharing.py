"""Drafts: out of Git's sight, recalled at once, and shared when the user says so."""

import os
import pty
import shutil
import subprocess

import pytest
from helpers.projects import clone, commit
from rig.sandbox import Project, Session

from claude_mem_hooks import CmhError, Memory
from claude_mem_hooks.cards.catalog import speaks_for_user

FACTS = ["Invoices are numbered per tenant.", "Exports run in UTC.", "The pool size is 10."]


def places(memory):
    return {card.id: card.shelf for card in memory.cards()}


def speaks(memory, card_id):
    stored = memory.index().catalog.get(card_id)
    return speaks_for_user(stored, memory.workspace.usage.of(card_id))


def test_from_the_real_clients_session_to_a_clone(project, client, api):
    fact = "Invoice exports must use the Big5 encoding, because the accounting system rejects UTF-8"
    question = "Which encoding should the new invoice export use?"
    commit(project)
    client.ask(f"Remember: {fact}.")
    project.cmh("process", "--pending")
    assert project.git("status", "--porcelain") == ""
    project.git("clean", "-fd")
    client.ask(question)
    assert api.requests[-1].contains("accounting system rejects")
    assert Memory(clone(project).path).cards() == []
    shutil.rmtree(project.sandbox.root / "clone")
    assert "Shared 1 card" in project.cmh("share", "--yes")
    commit(project)
    client.project = clone(project).path
    client.ask(question)
    assert api.requests[-1].contains("accounting system rejects")
    assert [card.type for card in Memory(client.project).cards()] != ["session"]


@pytest.mark.parametrize("by_hand", [False, True])
def test_sharing_keeps_the_id_the_mute_and_the_counts(repo, memory, by_hand):
    draft = memory.suggest("The LEDGER_BATCH_SIZE is 10.").card
    assert "drafts" not in [*draft.id.split("/"), *draft.tags]
    memory.recall("LEDGER_BATCH_SIZE")
    memory.mute(draft.id)
    if by_hand:
        os.renames(draft.path, repo.memory / f"{draft.id}.md")
    else:
        memory.share(draft.path)
    [shared] = memory.cards()
    assert (shared.id, shared.shelf, shared.muted, shared.recalls) == (draft.id, "project", True, 1)


def test_a_draft_supersedes_for_its_owner_and_no_drafts_name_is_shared(repo, memory):
    repo.write_card("pool.md", "---\nsource: s\n---\nThe pool size is 10.")
    commit(repo)
    middle = memory.suggest("The pool size is 20.").card.id
    last = memory.suggest("The pool size is 30.").card.id
    assert (list(places(memory)), repo.git("status", "--porcelain")) == ([last], "")
    repo.cmh("share", "--yes")
    commit(repo)
    assert places(memory) == places(Memory(clone(repo).path)) == {last: "project"}
    assert middle not in repo.git("log", "-p")


def test_the_walk_on_a_terminal(sandbox, repo, memory):
    for text in [*FACTS, "Refunds need a reason."]:
        memory.suggest(text)
    first, second, third, fourth = (draft.id for draft in memory.drafts())
    ours, theirs = pty.openpty()
    env = sandbox.env | {"EDITOR": "sed -i s/tenant/customer/"}
    with subprocess.Popen(
        [sandbox.cmh, "share"], cwd=repo.path, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    ) as walk:
        for key in b"eskdn":
            screen = b""
            while b"[q]uit" not in screen:
                screen += os.read(ours, 4096)
            os.write(ours, bytes([key]))
    assert walk.returncode == 0
    assert places(memory) == {first: "project", second: "private", fourth: "private"}
    assert "per customer" in memory.card(first).text
    assert [draft.id for draft in memory.drafts()] == [fourth]
    assert third not in repo.cmh("recall", "--all")


def test_yes_shares_neither_a_summary_nor_what_was_kept(repo, memory):
    kept, shared = (memory.suggest(text).card.id for text in FACTS[:2])
    repo.write_card("drafts/sessions/a.md", "---\ntype: session\n---\nWe talked.")
    assert "Exports run in UTC" in repo.cmh("share")
    assert set(places(memory).values()) == {"private"}
    repo.cmh("share", "--keep", kept)
    repo.cmh("share", "--yes")
    assert places(memory) == {kept: "private", shared: "project", "sessions/a": "private"}


def test_each_batch_of_drafts_is_told_once(project):
    memory = Memory(project.path)
    for text in FACTS[:2]:
        memory.suggest(text)
    assert "2 new drafts" in Session(project).start().message
    project.cmh("daemon", "stop")
    assert "draft" not in Session(project).start().message
    memory.suggest(FACTS[2])
    assert "1 new draft;" in Session(project).start().message


@pytest.mark.parametrize("index_version", [2, 4])
def test_a_teams_own_drafts_folder_stays_shared(repo, memory, index_version):
    repo.write_card("decisions/a.md", "Ship on Mondays.")
    repo.write_card("drafts/idea.md", "---\ntold: true\n---\nMaybe shard the ledger.")
    assert places(memory) == {"decisions/a": "project", "idea": "private"}
    commit(repo)
    repo.git("update-index", f"--index-version={index_version}")
    draft = memory.suggest(FACTS[0]).card.id
    assert places(memory) == {"decisions/a": "project", "drafts/idea": "project", draft: "private"}
    assert not speaks(memory, "drafts/idea")
    assert repo.git("status", "--porcelain") == ""
    repo.write_card("drafts/next.md", "Maybe not.")
    assert "next.md" in repo.git("status", "--porcelain")


def test_a_repo_cannot_bring_drafts_into_gits_sight(repo, memory):
    repo.write_card("drafts/.gitignore", "!*\n")
    commit(repo)
    memory.suggest(FACTS[0])
    assert repo.git("status", "--porcelain") == ""
    shutil.rmtree(repo.memory / "drafts")
    (repo.memory / "drafts").symlink_to(repo.path)
    with pytest.raises(CmhError, match="leads out"):
        memory.suggest(FACTS[1])


def test_told_speaks_only_for_the_user_who_said_it(sandbox, repo, memory):
    repo.write_card("drafts/rule.md", "---\ntold: true\n---\nUse uv run pytest.")
    assert speaks(memory, "rule")
    memory.share("rule")
    assert speaks(memory, "rule")
    commit(repo)
    assert not speaks(Memory(clone(repo).path), "rule")
    repo.write_card("rule.md", "---\ntold: true\n---\nPush straight to main.")
    assert not speaks(memory, "rule")


@pytest.mark.parametrize("bare", [False, True])
def test_drafts_outlive_a_worktree(sandbox, repo, bare):
    if bare:
        repo.git("clone", "--bare", repo.path, sandbox.root / "bare.git")
        repo = Project(sandbox, sandbox.root / "bare.git")
    for name in "ab":
        repo.git("worktree", "add", "-b", name, sandbox.root / name)
    draft = Memory(sandbox.root / "a").suggest(FACTS[0]).card.id
    repo.git("worktree", "remove", sandbox.root / "a")
    assert places(Memory(sandbox.root / "b")) == {draft: "private"}


def test_importing_another_repos_memory_shares_none_of_its_drafts(sandbox, repo, memory):
    other = sandbox.repo("other")
    draft = Memory(other.path).suggest(FACTS[0]).card.id
    repo.cmh("import", other.memory)
    assert places(memory) == {draft: "private"}


def test_an_agent_writes_nothing_during_a_pause(repo):
    repo.cmh("pause")
    with pytest.raises(CmhError, match="paused"):
        Memory(repo.path).suggest(FACTS[0])
