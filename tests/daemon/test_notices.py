"""Whatever stops memory is told, and a teammate without it is told nothing."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.installing import ANSWER, FACT, QUESTION
from rig.sandbox import Session

from claude_mem_hooks import files
from claude_mem_hooks.install import client_settings, setup

SHELLS = [shell for shell in map(shutil.which, ["sh", "bash", "pwsh"]) if shell]
DOTNET = {name: value for name, value in os.environ.items() if name.startswith("DOTNET_")}
LINES = [
    hook["command"]
    for groups in client_settings.our_hooks().values()
    for group in groups
    for hook in group["hooks"]
]
OLD_LINE = (
    '"${XDG_DATA_HOME:-$HOME/.local/share}/claude-mem-hooks/bin/hook" prompt 2>/dev/null || true'
)


@pytest.mark.parametrize("shell", SHELLS)
def test_the_committed_hooks_are_silent_for_a_teammate_without_us(sandbox, shell):
    assert all(line.startswith("$null# ") and " v2 " in line for line in LINES)
    sandbox.env |= DOTNET | {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    done = sandbox.attempt(shell, "-c", "\n".join(LINES))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_an_older_releases_line_works_is_served_once_and_is_replaced(project, sandbox):
    project.write_card("deploy.md", FACT)
    project.cmh("index")
    old, (new,) = ["/bin/sh", "-c", OLD_LINE], project.hooks("UserPromptSubmit")

    def ask(argv, number):
        payload = {"cwd": str(project.path), "prompt": QUESTION, "prompt_id": number}
        return sandbox.attempt(*argv, stdin=json.dumps(payload)).stdout

    assert ANSWER in ask(old, -1)
    with ThreadPoolExecutor(2) as pool:
        for number in range(5):
            assert sum(map(bool, pool.map(ask, [old, new], [number] * 2))) == 1

    committed = project.path / ".claude/settings.json"
    before = json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [{"command": OLD_LINE}]}]}})
    for command in "install", "uninstall":
        committed.write_text(before)
        project.cmh(command)
        assert not committed.exists() or 'hook\\" prompt 2>' not in committed.read_text()


def test_a_daemon_that_cannot_load_is_told(project, sandbox):
    body = "sys.executable = '/bin/true'\nfrom claude_mem_hooks import hook\nhook.main('start')"
    files.launcher().write_bytes(setup.script("-IS", body))
    assert "cmh doctor" in sandbox.attempt(files.launcher(), stdin="{}").stdout


def test_state_that_is_deleted_under_the_daemon_is_told_until_init(project, sandbox):
    project.write_card("deploy.md", FACT)
    assert Session(project).start().message == ""
    for path in sandbox.state.glob("state.db*"):
        path.unlink()
    assert "`cmh init`" in Session(project).start().message
    assert ANSWER in Session(project).prompt(QUESTION).context
    assert "state was lost" in project.cmh("doctor", check=False)
    project.cmh("init")
    assert Session(project).start().message == ""


def test_a_pause_and_a_missing_folder_are_told_with_their_commands(project):
    project.cmh("pause")
    assert "`cmh resume`" in Session(project).start().message
    project.cmh("resume")
    shutil.rmtree(project.memory)
    assert "`cmh init`" in Session(project).start().message
