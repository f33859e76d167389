"""One project, however its folders are laid out."""

import json
import os
import shutil

import pytest
from rig.sandbox import Project, Session, wait_until

from claude_mem_hooks import Memory
from claude_mem_hooks.project import find_checkout

FACT = "Remember that we always deploy the billing service with make ship-blue, never with helm."
QUESTION = "How do we deploy the billing service?"


def worktree(repo, name, *branch):
    repo.git("worktree", "add", repo.sandbox.root / name, *branch)
    return Project(repo.sandbox, repo.sandbox.root / name)


def submodule(repo):
    library = repo.sandbox.repo("library")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "vendor/lib")
    return Project(repo.sandbox, repo.path / "vendor/lib")


def dotfiles(sandbox):
    home = Project(sandbox, sandbox.home)
    for folder in ".vim", "client":
        (home.path / folder).mkdir()
    (home.path / ".vim/vimrc").touch()
    home.git("init")
    home.git("add", ".vim")
    return home


# Each gives where to install, where to talk, and where to ask afterwards.
def linked_worktree(repo):
    return repo, worktree(repo, "feat"), repo


def bare_with_siblings(repo):
    repo.git("clone", "--bare", ".", "../shop.git")
    bare = Project(repo.sandbox, repo.sandbox.root / "shop.git")
    main, feat = worktree(bare, "main", "main"), worktree(bare, "feat")
    return feat, feat, main


def in_a_submodule(repo):
    return repo, (library := submodule(repo)), library


def under_dotfiles(repo):
    client = Project(repo.sandbox, dotfiles(repo.sandbox).path / "client")
    return client, client, client


def detached(repo):
    repo.git("switch", "--detach")
    return repo, worktree(repo, "feat", "--detach"), repo


def reftable(repo):
    """As an older Git sees it. The product reads no ref but HEAD."""
    (repo.path / ".git/HEAD").write_text("ref: refs/heads/.invalid\n")
    return repo, repo, repo


@pytest.fixture(autouse=True)
def hooks_as_the_client_finds_them(monkeypatch):
    def hooks(project, event, subject=""):
        main = find_checkout(project.path).main
        is_linked = (project.path / ".git").is_file() and project.path.name == "feat"
        path = (main if is_linked else project.path) / ".claude/settings.local.json"
        (group, *_) = json.loads(path.read_bytes())["hooks"][event]
        yield ["/bin/sh", "-c", group["hooks"][0]["command"]]

    monkeypatch.setattr(Project, "hooks", hooks)


@pytest.mark.parametrize(
    "layout",
    [linked_worktree, bare_with_siblings, in_a_submodule, under_dotfiles, detached, reftable],
)
def test_install_talk_remove_the_worktree_and_recall(sandbox, layout):
    installed, talking, asking = layout(sandbox.repo("shop"))
    installed.cmh("install", "--project", ".", "--distiller", "local")
    session = Session(talking)
    session.start()
    session.say(FACT)
    if talking.path.name == "feat":
        asking.git("worktree", "remove", "--force", talking.path)
    session.kill()
    assert wait_until(lambda: "ship-blue" in Session(asking).prompt(QUESTION).context, 30)
    assert "problem" not in asking.cmh("doctor")
    assert not (sandbox.home / ".claude/settings.json").exists()


def test_a_repository_of_dotfiles_claims_only_the_folders_that_it_tracks(sandbox):
    home = dotfiles(sandbox)
    (home.path / ".memory").mkdir()
    assert find_checkout(home.path).root == find_checkout(home.path / ".vim").root == home.path
    assert find_checkout(home.path / "client") is None


def test_a_submodule_has_its_parents_cards_unless_it_has_a_memory_of_its_own(repo):
    library = submodule(repo)
    repo.write_card("deploy.md", FACT)
    repo.cmh("install")
    assert library.git("status", "--porcelain") == ""
    assert "ship-blue" in Session(library).prompt(QUESTION).context
    library.memory.mkdir()
    assert "has a memory of its own" in Session(library).start().message
    assert Session(library).prompt(QUESTION).context == ""


def test_gitmodules_cannot_lead_the_installer_into_another_repository(sandbox, repo):
    other = sandbox.repo("other")
    (repo.path / "link").symlink_to(other.path)
    (repo.path / ".gitmodules").write_text(f"path = ../other\npath = link\npath = {other.path}\n")
    assert find_checkout(repo.path).submodules() == []


@pytest.mark.parametrize("has_git", [True, False])
def test_two_spellings_of_a_folder_are_one_project(sandbox, repo, monkeypatch, has_git):
    """A link that is not resolved stands in for a bind mount, or for letter case."""
    if not has_git:
        shutil.rmtree(repo.path / ".git")
    repo.cmh("init")
    (sandbox.root / "SHOP2").symlink_to(repo.path)
    monkeypatch.setattr(os.path, "realpath", lambda path, strict=False: os.path.abspath(path))
    first, second = Memory(repo.path).workspace, Memory(sandbox.root / "SHOP2").workspace
    assert first.checkout.root != second.checkout.root
    assert first.checkout.shares_project(second.checkout)
    assert second.project == first.project
    assert second.project.capture
