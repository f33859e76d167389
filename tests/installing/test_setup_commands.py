"""`cmh install`'s options and question, `init`, `config` and `doctor`."""

import json
import os
import pty
import re
import socket
import subprocess

import msgspec
import pytest
from installing_kit import ANSWER, FACT, QUESTION, ROOT, attempt
from rig.sandbox import Project, Session

from claude_mem_hooks import paths, settings, yaml_text


def install_in_a_terminal(repo, typed):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    with open(ours, "rb"), open(theirs, "rb") as terminal:
        argv, env = [repo.sandbox.cmh, "install"], repo.sandbox.env
        return subprocess.check_output(
            argv, cwd=repo.path, env=env, stdin=terminal, text=True, timeout=120
        )


def problems(project):
    done = attempt(project.sandbox, project.sandbox.cmh, "doctor", "--json", cwd=project.path)
    found = [check["text"] for check in json.loads(done.stdout) if check["level"] == "problem"]
    assert done.returncode == bool(found)
    return found


def test_the_distiller_is_asked_for_once_and_only_in_a_terminal(repo):
    assert "local, until you choose" in repo.cmh("install")
    assert "your plan pays" in install_in_a_terminal(repo, "gpt\nclaude-cli\n")
    assert "your plan pays" not in install_in_a_terminal(repo, "api\n")
    assert settings.load().settings.distiller == "claude-cli"


def test_enter_chooses_the_distiller_that_costs_nothing(repo):
    install_in_a_terminal(repo, "\n")
    assert settings.load().settings.distiller == "local"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--distiller", "gpt"], "api, claude-cli, local"),
        (["--project", "missing"], "missing is not a folder"),
        (["--project", ".", "--user"], "not both"),
    ],
)
def test_a_bad_option_installs_nothing(repo, options, cause):
    assert cause in repo.refusal("install", *options)
    assert not (repo.path / ".claude").exists()


def test_with_no_network_for_the_model_keywords_work(repo, sandbox):
    paths.models_folder().unlink()
    sandbox.configure(semantic=True)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        sandbox.env["HF_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = attempt(sandbox, sandbox.cmh, "install", cwd=repo.path)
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
    paths.launcher().unlink()
    (project.path / ".claude/settings.local.json").write_text('{"disableAllHooks": true}')
    project.configure(recal_count=2)
    project.write_card("clash.md", "a\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> main\n")
    found = "\n".join(problems(project))
    for cause in "does not run", "disableAllHooks", "`recall_count`?", "clash.md: line 2":
        assert cause in found
    assert "settings.local.json lacks" in found
    project.cmh("install")
    assert len(problems(project)) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_settings_are_read_and_changed_as_they_were_saved(encoding, newline):
    text = "# 我的设置\nrecall_count: 5  # 条\naliases: {数据库: [db]}\n".replace("\n", newline)
    paths.user_config().write_bytes(text.encode(encoding))
    assert settings.load().settings == settings.Settings(recall_count=5, aliases={"数据库": ["db"]})
    settings.store(paths.user_config(), "recall_count", "2")
    assert paths.user_config().read_bytes() == text.replace("5", "2").encode(encoding)


def test_a_bad_value_is_named_and_the_rest_holds(repo):
    paths.user_config().write_text("recall_count: 5\nstorage_root: ~no-such-user/x\n")
    repo.configure(recall_count="many", distiller="api", auto_tag="no", redact_patterns=["(", "x1"])
    loaded = settings.load(repo.memory / "config.yaml")
    assert loaded.settings == settings.Settings(
        recall_count=5, auto_tag=False, redact_patterns=("x1",)
    )
    named = [re.findall(r"`(\w+)`", problem)[0] for problem in loaded.problems]
    assert named == ["storage_root", "recall_count", "distiller", "redact_patterns"]


def test_config_set_and_get(repo):
    assert "overrides" not in repo.cmh("config", "set", "recall_count", "1", "--project")
    assert "overrides" in repo.cmh("config", "set", "recall_count", "5")
    assert repo.json("config", "get", "recall_count") == 1
    assert "user's settings" in repo.refusal("config", "set", "distiller", "api", "--project")
    paths.user_config().write_text("a: b\n c: d\n")
    assert "line 2" in repo.refusal("config", "set", "recall_count", "2")
    assert paths.user_config().read_text() == "a: b\n c: d\n"


def test_a_linked_memory_folder_is_not_written_through(sandbox):
    repo = sandbox.repo("shop")
    repo.memory.symlink_to(sandbox.root / "run")
    assert "link" in repo.refusal("config", "set", "recall_count", "1", "--project")
    assert not (sandbox.root / "run/config.yaml").exists()


def test_a_setting_made_in_a_worktree_keeps_the_projects_patterns(repo, sandbox):
    repo.configure(redact_patterns=["ACME-1"])
    worktree = Project(sandbox, sandbox.root / "feature")
    repo.git("worktree", "add", worktree.path)
    worktree.cmh("config", "set", "recall_count", "1", "--project")
    assert worktree.json("config", "get", "redact_patterns") == ["ACME-1"]


def test_cards_and_state_follow_the_storage_root_there_and_back(project, sandbox):
    project.cmh("remember", "--personal", FACT)
    root = sandbox.root / "我的 disk"
    for value, cards in (root, root / "cards"), ("", paths.data_folder() / "cards"):
        project.cmh("daemon", "start")
        project.cmh("config", "set", "storage_root", value)
        assert "are logged" in project.cmh("doctor")
        assert ANSWER in Session(project).prompt(QUESTION).context
        holders = [p for p in sandbox.root.rglob("*.md") if ANSWER in p.read_text()]
        assert [cards in path.parents for path in holders] == [True]
        assert len(list(sandbox.root.rglob("state.db"))) == 1


def test_a_move_that_cannot_finish_loses_nothing_and_can_be_repeated(project, sandbox):
    project.cmh("remember", "--personal", FACT)
    cards, root = paths.data_folder() / "cards", sandbox.root / "disk"
    assert "lies inside" in project.refusal("config", "set", "storage_root", cards / "in")
    os.mkfifo(cards / "pipe")
    assert "pipe" in project.refusal("config", "set", "storage_root", root)
    assert len(sandbox.personal_cards()) == 1
    (cards / "pipe").unlink()
    project.cmh("config", "set", "storage_root", root)
    assert len(list(root.rglob("*.md"))) == 1


def test_a_storage_root_that_has_gone_can_be_reset(repo, sandbox):
    (sandbox.root / "unplugged").write_text("")
    sandbox.configure(storage_root=str(sandbox.root / "unplugged/memory"))
    repo.cmh("config", "set", "storage_root", "")
    assert settings.load().settings.storage_root == ""


def test_the_manual_lists_every_setting_with_its_default():
    page = (ROOT / "docs/settings.md").read_text()
    rows = re.findall(r"^\| `(\w+)`( \(user only\))? \| `(.*?)`", page, re.MULTILINE)
    defaults = msgspec.to_builtins(settings.Settings())
    defaults |= {"distiller": "local", "daily_token_limit": settings.Settings().token_limit}
    assert {key: default for key, _, default in rows} == {
        key: yaml_text.dump_value(value) for key, value in defaults.items()
    }
    assert {key for key, user_only, _ in rows if user_only} == settings.USER_ONLY
