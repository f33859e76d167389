"""`Memory` as the manual and the example use it."""

import sys
from pathlib import Path

import pytest
from rig.stub_api import text, tool

from claude_mem_hooks import CmhError, Memory


def test_the_sdk_example_keeps_users_apart(sandbox, api):
    example = Path(__file__).parents[1] / "examples/chat.py"
    sandbox.env |= {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "dummy"}

    def chat(user, line):
        script = 'echo "$3" | "$0" "$1" "$2"'
        return sandbox.run("sh", "-c", script, sys.executable, example, user, line)

    allergy = "The user has a peanut allergy and avoids satay sauce."
    api.load([tool("remember", text=allergy, key="allergy"), text("Noted.")])
    assert chat("alice", "I have a peanut allergy.") == "Noted.\n"
    for user in "alice", "bob":
        chat(user, "Is satay sauce safe with a peanut allergy?")
        assert (allergy in api.requests[-1].body["system"]) == (user == "alice")
    assert chat("alice", "/forget") == "Cards forgotten: 1\n"


@pytest.mark.parametrize("arguments", [{"user": ""}, {"user": 7}, {"project": "/no/such/folder"}])
def test_bad_arguments_to_memory(arguments):
    with pytest.raises(CmhError):
        Memory(**arguments)


def test_the_example_in_the_manual_runs(capsys):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert "at most 5 times" in capsys.readouterr().out
