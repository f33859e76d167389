"""`cmh install` and `uninstall` against Claude Code's settings files."""

import codecs
import json
import shutil
import subprocess

import pytest
from helpers.installing import FACT, client_in, times_injected
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rig.sandbox import Project, Session

from claude_mem_hooks import CmhError, Memory
from claude_mem_hooks.install import client_settings, setup
from claude_mem_hooks.install.client_settings import SettingsFile

EVENTS = list(client_settings.our_hooks())
THEIRS = {"hooks": [{"type": "command", "command": "true # 检查订单"}]}
SAVED_AS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "gbk": lambda text: text.encode("gbk"),
}

words = st.text('ab "\\{}[],:\n订单é', max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
groups = st.lists(st.sampled_from([THEIRS, {"matcher": "Bash", "hooks": []}, {}]), max_size=2)
hooks = st.dictionaries(st.sampled_from([*EVENTS, "Stop"]), groups, max_size=3)
documents = st.fixed_dictionaries({}, optional={"env": values, "hooks": hooks, "备注": values})


def typed(value, rng):
    """JSON with any white space between any two tokens."""

    def gap():
        return rng.choice(["", "", " ", "\n", "\n  ", "\n\t", "\n\n    "])

    if isinstance(value, dict):
        members = (f"{typed(k, rng)}:{typed(v, rng)}" for k, v in value.items())
        return f"{gap()}{{{','.join(members) or gap()}}}{gap()}"
    if isinstance(value, list):
        return f"{gap()}[{','.join(typed(item, rng) for item in value) or gap()}]{gap()}"
    return gap() + json.dumps(value, ensure_ascii=False) + gap()


@pytest.fixture
def user_file(sandbox):
    (sandbox.home / ".claude").mkdir()
    return sandbox.home / ".claude/settings.json"


@settings(max_examples=200)
@given(st.builds(typed, documents, st.randoms()), st.sampled_from(list(SAVED_AS)))
@example("", "utf-8")
@example(" \n", "bom")
@example('{"hooks": {"Stop": []}, "hooks": { }}', "utf-8")
def test_uninstall_gives_any_file_back_byte_for_byte(user_file, text, form):
    memory = Memory.around(None)
    user_file.write_bytes(original := SAVED_AS[form](text))
    before = SettingsFile(user_file).values

    setup.install(memory)
    once, after = user_file.read_bytes(), SettingsFile(user_file).values
    expected = dict(before.get("hooks", {}))
    for event, ours in client_settings.our_hooks().items():
        expected[event] = expected.get(event, []) + ours
    assert after == before | {"hooks": expected}

    setup.install(memory)
    assert user_file.read_bytes() == once
    setup.uninstall(memory)
    assert user_file.read_bytes() == original


def test_files_that_we_made_go_but_later_additions_stay(project):
    local = project.path / ".claude/settings.local.json"
    allowed = {"permissions": {"allow": ["Bash(ls)"]}}
    local.write_text(json.dumps(json.loads(local.read_text()) | allowed))
    card = project.write_card("deploy.md", FACT)
    project.cmh("uninstall")
    assert list(local.parent.iterdir()) == [local]
    assert json.loads(local.read_text()) == allowed
    assert card.exists()
    assert not Memory(project.path).workspace.project.capture


def test_an_older_hook_is_replaced_and_its_neighbour_kept(user_file):
    old = {"type": "command", "command": "~/.local/share/claude-mem-hooks/bin/hook stop"}
    user_file.write_text(json.dumps({"hooks": {"Setup": [{"hooks": [old, *THEIRS["hooks"]]}]}}))
    setup.install(Memory.around(None))
    expected = {"Setup": [THEIRS], **client_settings.our_hooks()}
    assert json.loads(user_file.read_text())["hooks"] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n  "model": "opus"\n  "env": {}\n}', "line 3"),
        (b"{\r\n  // a comment\r\n}", "line 2"),
        (b'{\n"a": NaN}', "NaN"),
        (b"[]", "expected an object"),
        (b'{"hooks": {"SessionEnd": {}}}', "hooks.SessionEnd"),
        (b"[" * 100_000, "nested too deeply"),
        # The client cannot read these either: the second byte of this character is a backslash.
        ('{\n"a": "誠"\n}'.encode("gbk"), "line 2.*save it as UTF-8"),
        (codecs.BOM_UTF16_BE + "{}".encode("utf-16-be"), "save it as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_and_nothing_is_written(repo, content, cause):
    local = repo.path / ".claude/settings.local.json"
    local.parent.mkdir()
    local.write_bytes(content)
    for change in setup.install, setup.uninstall:
        with pytest.raises(CmhError, match=f"settings.local.json: .*{cause}"):
            change(Memory(repo.path))
    assert list(local.parent.iterdir()) == [local]
    assert local.read_bytes() == content


def test_the_users_link_and_mode_are_kept_but_a_repos_link_is_not_followed(repo, user_file):
    dotfile = repo.sandbox.root / "dotfile.json"
    dotfile.write_text("{}")
    dotfile.chmod(0o600)
    (repo.path / ".claude").mkdir()
    for link in user_file, repo.path / ".claude/settings.json":
        link.symlink_to(dotfile)
    assert "leads out of the project" in repo.refusal("install")
    assert dotfile.read_text() == "{}"
    repo.cmh("install", "--user")
    assert SettingsFile(dotfile).is_complete()
    assert dotfile.stat().st_mode & 0o777 == 0o600


def test_what_gets_committed_is_silent_for_a_teammate_without_us(project, sandbox):
    project.git("add", ".")
    committed = project.git("diff", "--cached", "--name-only").split()
    assert committed == [".claude/settings.json", ".memory/.gitignore", ".memory/README.md"]
    assert str(sandbox.root) not in project.git("diff", "--cached")
    shutil.rmtree(sandbox.home / ".local/share")
    outcomes = [sandbox.attempt(*argv) for event in EVENTS for argv in project.hooks(event)]
    assert [(o.returncode, o.stdout + o.stderr) for o in outcomes] == [(0, "")] * len(EVENTS)


@pytest.mark.parametrize(
    "name", ["小 明", 'o\'brien "x" $HOME `id` \\N', "深" * 60], ids=["space", "quotes", "long"]
)
def test_any_home_works(repo, sandbox, name):
    """The interpreter lies in that home too, as it does after install.sh."""
    home = sandbox.root / name
    home.mkdir()
    (home / "venv").symlink_to(sandbox.cmh.parents[1])
    sandbox.env["HOME"] = str(home)
    cmh = home / "venv/bin/python", sandbox.cmh
    try:
        sandbox.run(*cmh, "install", "--no-semantic", cwd=repo.path)
        repo.write_card("deploy.md", FACT)
        command = home / ".local/share/claude-mem-hooks/bin/cmh"
        assert "deploy" in sandbox.run(command, "search", "billing", cwd=repo.path)
        assert FACT in Session(repo).prompt("How do we deploy the billing service?").context
    finally:
        subprocess.run([*cmh, "daemon", "stop"], env=sandbox.env, check=True)


@pytest.mark.parametrize("form", ["bom", "crlf", "utf-16", "gbk"])
def test_the_client_reads_what_we_wrote(repo, sandbox, claude, api, user_file, form):
    text = json.dumps({"hooks": {"Stop": [THEIRS]}}, indent=2, ensure_ascii=False)
    user_file.write_bytes(SAVED_AS[form](text))
    setup.install(Memory.around(None))
    repo.write_card("deploy.md", FACT)
    repo.cmh("index")
    assert times_injected(client_in(repo.path, claude, sandbox, api), api) == 1


@pytest.mark.parametrize("installed_in", ["main", "worktree"])
def test_the_hooks_run_once_from_subfolders_and_worktrees(repo, sandbox, claude, api, installed_in):
    worktree = Project(sandbox, sandbox.root / "feature")
    repo.git("worktree", "add", worktree.path)
    (repo if installed_in == "main" else worktree).cmh("install")
    repo.write_card("deploy.md", FACT)
    repo.cmh("index")
    for folder in repo.path / "src", worktree.path, worktree.path / "src":
        assert times_injected(client_in(folder, claude, sandbox, api), api) == 1, folder
