"""The plugin in the real client."""

import json
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers.installing import (
    ANSWER,
    FACT,
    QUESTION,
    ROOT,
    TOOLS,
    assert_whole_loop,
    client_in,
    download,
    put_on_path,
    release,
    sent_to_model,
    times_injected,
)
from rig.sandbox import Project, wait_until
from rig.stub_api import text, tool

from claude_mem_hooks import config, files
from claude_mem_hooks.install import client_settings, setup

PLUGIN = "mem-hooks@claude-mem-hooks"


def plugin_command(client, *arguments):
    done = client.run("plugin", *map(str, arguments))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def add_plugin(client, copy):
    plugin_command(client, "marketplace", "add", copy.path)
    plugin_command(client, "install", PLUGIN)


def own_file(name):
    return files.data_folder() / "plugin" / name


def wait_for_version(version):
    ready = own_file("ready")
    done = wait_until(lambda: ready.exists() and f'"{version}"' in ready.read_text(), 600)
    assert done, [log.read_text() for log in ready.parent.glob("*.log")]


def replace_installer(copy, script):
    (copy.path / "install.sh").write_text(script)


def assert_mcp_finds_the_fact(client, api):
    search = "mcp__plugin_mem-hooks_memory__search"
    api.load([tool(search, query="deploy billing"), text("Done.")])
    replace(client, starts_mcp_servers=True).ask("Hello", "--allowedTools", search, timeout=180)
    result = json.dumps([m for m in api.requests[-1].body["messages"] if m["role"] == "user"][-1])
    assert "tool_result" in result
    assert ANSWER in result


@pytest.fixture
def copy(sandbox):
    return download(sandbox)


@pytest.fixture
def plugin_client(sandbox, copy, repo, claude, api):
    """A client with the plugin, which has found the tests' own installation and uses it."""
    release(copy, "0.0.1")
    replace_installer(copy, "exit 1")
    repo.cmh("install", "--no-hooks")
    repo.cmh("index")
    client = client_in(repo.path, claude, sandbox, api)
    add_plugin(client, copy)
    client.ask("Hello")
    wait_for_version("0.0.1")
    return client


def test_it_is_valid_and_has_the_packages_version(sandbox, copy, claude, api):
    client = client_in(sandbox.root, claude, sandbox, api)
    for target in copy.path, copy.path / ".claude-plugin/plugin.json":
        assert "Validation passed" in plugin_command(client, "validate", "--strict", target)
    manifest = json.loads((ROOT / ".claude-plugin/plugin.json").read_bytes())
    package = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert manifest["version"] == package["version"]


def test_it_sets_itself_up_gives_the_loop_and_follows_an_update(sandbox, copy, claude, api):
    project, go = sandbox.repo("shop"), sandbox.root / "go"
    release(copy, "1.9.0")
    # The installation cannot finish before the test allows it, so no prompt may wait for it.
    slow_uv = sandbox.root / "uv"
    slow_uv.write_text(f'#!/bin/sh\nuntil [ -e {go} ]; do sleep 1; done\nexec "{TOOLS}/uv" "$@"\n')
    slow_uv.chmod(0o755)
    put_on_path(sandbox, python3=sys.executable, uv=slow_uv)
    client = client_in(project.path, claude, sandbox, api)
    add_plugin(client, copy)
    try:
        assert client.ask("Hello")["result"] == "OK."
        assert "setting itself up" in client.transcripts()[0].read_text()
        assert wait_until((files.data_folder() / "install.lock").is_symlink, 60)
        assert "Not ready yet" in client.ask("/mem-hooks:setup")["result"]
    finally:
        go.touch()
    wait_for_version("1.9.0")
    assert not list(own_file("").glob("setup-*.log"))  # two sessions, but no second set-up
    sandbox.cmh = sandbox.home / ".local/bin/cmh"
    assert "Cards go to" in client.ask("/mem-hooks:setup local")["result"]
    assert_whole_loop(project, client, api)
    assert_mcp_finds_the_fact(client, api)
    assert "from the plugin" in project.cmh("doctor")
    assert not (project.path / ".claude").exists()

    release(copy, "1.10.0")
    plugin_command(client, "update", PLUGIN)
    client.ask("Hello")
    wait_for_version("1.10.0")
    assert project.cmh("--version") == "1.10.0\n"
    project.cmh("daemon", "start")
    assert ANSWER in sent_to_model(client, api)


def test_without_the_marketplace_the_user_has_commands_and_tools_until_the_last_uninstall(
    sandbox, project, claude, api
):
    other, client = sandbox.project("other"), client_in(project.path, claude, sandbox, api)
    assert "Remembered" in client.ask(f"/mem-hooks:remember {FACT}")["result"]
    assert not api.requests
    assert project.json("why")["prompts"] == []
    assert_mcp_finds_the_fact(client, api)
    assert "mem-hooks:" not in (project.path / ".claude/settings.json").read_text()
    assert "slash commands" not in project.cmh("uninstall")
    assert "Removed the slash commands" in other.cmh("uninstall")
    assert not setup.plugin_folder().exists()


def test_a_skill_of_the_same_name_is_left_alone(repo):
    setup.plugin_folder().mkdir(parents=True)
    (setup.plugin_folder() / "SKILL.md").write_text("Mine.")
    repo.cmh("install")
    repo.cmh("uninstall")
    assert [path.name for path in setup.plugin_folder().iterdir()] == ["SKILL.md"]


def test_a_failed_set_up_is_reported_and_tried_again(sandbox, copy):
    runs = sandbox.root / "runs"
    replace_installer(copy, f"echo >>{runs}; echo 'install.sh: no \"Python\".' >&2; exit 1")
    start = "sh", copy.path / "hooks/plugin.sh", "start"
    sandbox.env["CMH_DISABLE"] = "1"
    assert sandbox.run(*start) == ""
    assert not files.data_folder().exists()
    del sandbox.env["CMH_DISABLE"]
    sandbox.run(*start)
    assert wait_until(lambda: own_file("failure.log").exists(), 60)
    message = json.loads(sandbox.run(*start))["systemMessage"]
    assert f"no Python. See {own_file('failure.log')}" in message
    assert wait_until(lambda: runs.read_text() == "\n\n", 60)


def test_a_slash_command_starts_the_set_up_when_no_session_start_has(sandbox, copy):
    replace_installer(copy, "exit 0")
    assert "setting itself up" in sandbox.run("sh", copy.path / "hooks/plugin.sh", "slash")
    assert wait_until(own_file("ready").exists, 60)


def test_a_card_is_injected_once_whichever_settings_the_client_loads(
    plugin_client, repo, sandbox, api
):
    def count(folder, *options):
        """The daemon gives a card once per session anyway, so count what reaches it too."""
        client, place = (
            client_in(folder, plugin_client.binary, sandbox, api),
            Project(sandbox, folder),
        )
        before = len(place.json("why", "-n", "99")["prompts"])
        injected = times_injected(client, api, *options)
        assert len(place.json("why", "-n", "99")["prompts"]) == before + 1
        return injected

    repo.write_card("deploy.md", FACT)
    assert count(repo.path) == 1
    assert count(repo.path, "--settings", client_settings.with_hooks("{}")) == 1  # as `cmh run`
    repo.cmh("install")
    repo.git("add", ".")
    repo.git("commit", "-m", "Add memory")
    repo.git("worktree", "add", sandbox.root / "feature")
    repo.git("clone", ".", sandbox.root / "teammate")
    for name in "shop", "shop/src", "feature", "teammate", "teammate/src":
        assert count(sandbox.root / name) == 1, name
    assert count(repo.path, "--setting-sources", "user") == 1
    repo.cmh("install", "--user")
    assert count(repo.path) == 1


def test_with_both_a_session_is_briefed_and_distilled_once(plugin_client, repo, api):
    repo.cmh("install")
    repo.write_card("rule.md", "---\npinned: true\n---\nPrices are kept in fen-units.\n")
    assert sent_to_model(plugin_client, api, FACT).count("fen-units") == 1
    repo.cmh("process", "--pending")
    assert len(repo.json("search", "--sessions", ANSWER)) == 1
    facts = [card for card in repo.cards().values() if "type: session" not in card]
    assert sum(ANSWER in card for card in facts) == 1


def test_of_two_hooks_that_race_exactly_one_is_served(project, sandbox):
    project.write_card("deploy.md", FACT)
    project.cmh("index")
    own_file("claims").touch()
    (argv,) = project.hooks("UserPromptSubmit")
    as_plugin = ["env", "CLAUDE_PLUGIN_DATA=/data/mem-hooks-market", *argv]
    # With no session id the daemon cannot tell a repeat, and the same input comes again and again.
    payload = json.dumps({"cwd": str(project.path), "prompt": QUESTION})
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            pair = pool.map(lambda a: sandbox.attempt(*a, stdin=payload).stdout, [argv, as_plugin])
            assert sum(map(bool, pair)) == 1
    for alone in as_plugin, as_plugin:
        assert sandbox.attempt(*alone, stdin=payload).stdout


def test_slash_commands_take_text_as_text_and_call_no_model(plugin_client, repo, sandbox, api):
    def slash(line):
        return plugin_client.ask(f"/mem-hooks:{line}", "--allowedTools", "Bash")["result"]

    api.requests.clear()
    assert "/mem-hooks:setup auto" in slash("setup")
    assert "expected one of" in slash("setup gpt; touch ran")
    assert "Distiller: local" in slash("setup local")
    assert config.load().settings.distiller == "local"

    words = "部署 billing: 'a' \"b\" $(touch ran) !`touch ran` $ARGUMENTS; touch ran\n--pinned \\n"
    assert "Remembered" in slash(f"remember {words}")
    ((path, card),) = repo.cards().items()
    assert all(line in card for line in words.splitlines())
    assert "pinned: true" not in card
    assert "Remembered" in slash("remember --personal I like tabs")
    assert len(sandbox.personal_cards()) == 1
    assert "Usage" in slash("remember")

    card_id = str(path.relative_to(repo.memory).with_suffix(""))
    assert card_id in slash("search --billing 部署 $(touch ran)")
    assert not api.requests
    plugin_client.ask("How is billing deployed?")
    api.requests.clear()
    explained = slash("why")
    assert card_id in explained
    assert "/mem-hooks:" not in explained

    assert "add --yes" in slash(f"forget {card_id}")
    assert "Forgot 0 cards" in slash("forget `touch ran` --yes")
    assert path.exists()
    assert "Forgot 1 card" in slash(f"forget {card_id} --yes")
    repo.cmh("process", "--pending")
    assert repo.cards() == {}
    assert not api.requests
    assert not list(sandbox.root.rglob("ran"))
