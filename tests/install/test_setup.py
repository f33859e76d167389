"""`cmh install`'s options and question, `init` and `doctor`."""

import json
import socket

import pytest
from helpers.distilling import RecordedSession
from helpers.installing import ANSWER, FACT, QUESTION, in_a_terminal
from rig.sandbox import Session

from claude_mem_hooks import config, files


def install_in_a_terminal(repo, typed):
    return in_a_terminal(repo, "install", typed=typed)


def problems(project):
    done = project.sandbox.attempt(project.sandbox.cmh, "doctor", "--json", cwd=project.path)
    found = [check["text"] for check in json.loads(done.stdout) if check["level"] == "problem"]
    assert done.returncode == bool(found)
    return found


def test_the_distiller_is_asked_for_once_and_only_in_a_terminal(repo):
    assert "local, until you choose" in repo.cmh("install")
    assert "limits and terms apply" in install_in_a_terminal(repo, "gpt\nclaude-cli\n")
    assert "Who pays" not in install_in_a_terminal(repo, "api\n")
    assert config.load().settings.distiller == "claude-cli"


@pytest.mark.parametrize(("typed", "chosen"), [("\n", "auto"), ("No\n", "local")])
def test_enter_turns_the_model_on(repo, typed, chosen):
    install_in_a_terminal(repo, typed)
    assert config.load().settings.distiller == chosen


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--distiller", "gpt"], "api, auto, claude-cli, local"),
        (["--project", "missing"], "missing is not a folder"),
        (["--project", ".", "--user"], "not both"),
        (["--project", ".", "--no-hooks"], "cannot be used with --project"),
    ],
)
def test_a_bad_option_installs_nothing(repo, options, cause):
    assert cause in repo.refusal("install", *options)
    assert not (repo.path / ".claude").exists()


def test_with_no_network_for_the_model_keywords_work(repo, sandbox):
    files.models_folder().unlink()
    sandbox.configure(semantic=True)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        sandbox.env["HF_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = sandbox.attempt(sandbox.cmh, "install", cwd=repo.path)
    assert done.returncode == 0
    assert "`cmh index`" in done.stderr
    repo.write_card("deploy.md", FACT)
    assert "the model is missing" in repo.cmh("doctor")
    assert "`cmh index`" in Session(repo).start().message
    assert ANSWER in Session(repo).prompt(QUESTION).context


def test_init_turns_on_the_repo_around_a_subfolder(sandbox):
    repo = sandbox.repo("shop")
    (repo.path / "src").mkdir()
    assert "run `cmh install`" in sandbox.run(sandbox.cmh, "init", cwd=repo.path / "src")
    repo.cmh("install", "--user")
    assert "run `cmh install`" not in repo.cmh("init")
    assert f"sessions in {repo.path} are logged" in repo.cmh("doctor")
    assert not (repo.path / "src/.memory").exists()


def test_doctor_names_each_fault_and_install_mends_its_own(project, sandbox):
    assert problems(project) == []
    files.launcher().unlink()
    (project.path / ".claude/settings.local.json").write_text('{"disableAllHooks": true}')
    project.configure(recal_count=2)
    project.write_card("clash.md", "a\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> main\n")
    found = "\n".join(problems(project))
    for cause in "does not run", "disableAllHooks", "`recall_count`?", "clash.md: line 2":
        assert cause in found
    assert "settings.local.json lacks" in found
    project.cmh("install")
    assert len(problems(project)) == 3


def test_doctor_blames_nothing_that_is_as_the_user_chose(project, sandbox):
    assert "`cmh install --user`" in sandbox.run(sandbox.cmh, "doctor")  # outside the project
    sandbox.env["CMH_DISABLE"] = "1"
    assert "none can run" not in project.cmh("doctor")


def test_uninstall_says_that_it_ends_the_logging(repo):
    repo.cmh("init")
    assert "no longer remembered" in repo.cmh("uninstall")
    assert repo.cmh("uninstall") == "No hooks were there.\n"


def test_a_relative_data_folder_is_refused(sandbox, repo):
    sandbox.env["XDG_DATA_HOME"] = "~/data"
    assert "XDG_DATA_HOME" in repo.refusal("install", "--project", ".", "--distiller", "local")
    assert not (repo.path / ".claude").exists()


def test_doctor_proves_the_loop_and_leaves_no_trace(project):
    assert "written, indexed and recalled" in project.cmh("doctor")
    assert project.cards() == {}
    assert project.json("why")["prompts"] == []
    files.launcher().write_text("#!/bin/sh\n")
    assert "did not recall" in project.cmh("doctor", check=False)


def test_doctor_fails_while_sessions_go_unseen(project):
    RecordedSession(project, FACT)
    project.refusal("doctor")
    assert "no hook ran" in project.cmh("doctor", check=False)
    session = Session(project)
    session.start()
    session.say("Hello")
    project.cmh("doctor")
