"""Told in one session, known in the next: the real Claude Code against the stub API.

All settings are the defaults, so the embedding model is on.
"""

import json
import os
import re
import signal
import subprocess
from dataclasses import replace

import pytest
from rig.sandbox import Session, wait_until
from rig.stub_api import text, tool

FACT = "Invoice exports must use the Big5 encoding, because the accounting system rejects UTF-8."
RELATED = "Which encoding should the new invoice export use?"
IN_CHINESE = "导出发票的时候应该用什么编码？"  # no word of the fact, so only the model can find it
MARK = "accounting system rejects"
BASH = ("--permission-mode", "default", "--allowedTools", "Bash,Read")


@pytest.fixture
def project(sandbox, semantic):
    sandbox.waits_for_daemon = False
    project = sandbox.repo("shop")
    project.cmh("install")
    return project


def as_the_model(request):
    """Answers a distiller with the fact, and a session with a word."""
    if not request.contains("long-term memory of a software team"):
        return text("OK.")
    fact = {
        "type": "constraint",
        "title": "By the model",
        "text": FACT,
        "turn": 0,
        "quote": "use the Big5",
    }
    notes = {"summaries": [], "facts": [fact]}
    if "StructuredOutput" not in request.tool_names:
        return text(json.dumps(notes))
    if request.contains("tool_result"):
        return text("Done.")
    schema = request.body["tools"][0]["input_schema"]["properties"]["facts"]["items"]["properties"]
    empty = {"string": "", "array": [], "boolean": False, "integer": 4, "number": 1}
    whole = (
        {name: empty[field["type"]] for name, field in schema.items()} | {"relation": "new"} | fact
    )
    return tool("StructuredOutput", summaries=[], facts=[whole])


def has_the_card(project):
    return any(MARK in card for card in project.cards().values())


def first_request(client, api, prompt):
    start = len(api.requests)
    client.ask(prompt)
    return next(request for request in api.requests[start:] if request.contains(prompt))


def assert_given_only_where_it_matters(project, client, api):
    project.cmh("index")  # returns once the daemon has loaded the model and embedded the cards
    assert first_request(client, api, RELATED).contains(MARK)
    assert first_request(client, api, IN_CHINESE).contains(MARK)
    unrelated = first_request(client, api, "Make the footer a little darker.")
    assert not unrelated.contains(MARK)
    assert not unrelated.contains("<memory>")


@pytest.mark.parametrize("distiller", [None, "api", "auto"])
def test_a_fact_from_one_session_reaches_the_next(project, client, api, distiller):
    if distiller:
        project.cmh("config", "set", "distiller", distiller)
    api.load(as_the_model)
    replace(client, starts_mcp_servers=True).ask(FACT)
    assert wait_until(lambda: has_the_card(project), 90)
    assert any("By the model" in card for card in project.cards().values()) == bool(distiller)
    assert_given_only_where_it_matters(project, client, api)


def test_a_killed_session_is_distilled(project, client, api):
    api.load([tool("Bash", command="true"), text("Too late.", delay=300)])
    command = [client.binary, "-p", FACT, *client.session_options, *BASH]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=project.path, env=client.env, **quiet) as running:
        wait_until(
            lambda: (
                len(api.requests) > 1 and any(MARK in p.read_text() for p in client.transcripts())
            ),
            60,
        )
        running.kill()
    assert wait_until(lambda: has_the_card(project), 30)
    assert_given_only_where_it_matters(project, client, api)


def test_after_a_reboot_the_next_start_distils(sandbox, project):
    project.cmh("daemon", "start")
    lost = Session(project)
    lost.start()
    lost.say(FACT)
    os.kill(sandbox.daemon_pid(), signal.SIGKILL)
    lost.kill()
    assert not has_the_card(project)
    Session(project).start()
    assert wait_until(lambda: has_the_card(project), 60)


def test_tools_and_subagents_get_their_cards(project, client, api):
    (project.path / "export.py").write_text("pass\n")
    project.write_card("file.md", f"---\nwhen: [export.py]\n---\n{FACT}")
    project.write_card("fix.md", 'For "could not open the ledger socket", start ledgerd first.')
    project.write_card(
        "pin.md", "---\ntype: constraint\npinned: true\n---\nNever touch the thermostat."
    )
    steps = [
        tool("Read", file_path=str(project.path / "export.py")),
        tool("Bash", command="echo 'Error: could not open the ledger socket'; exit 1"),
        tool(
            "Agent", description="Look", prompt="Count the ducks.", subagent_type="general-purpose"
        ),
    ]

    def is_subagent(request):
        return not request.contains("Have a look.")

    api.load(lambda request: steps.pop(0) if steps and not is_subagent(request) else text("OK."))
    project.cmh("index")
    client.ask("Have a look.", *BASH)
    given = [
        re.findall(r"\.memory/(\w+)\.md", json.dumps(r.body["messages"])) for r in api.requests
    ]
    assert given[:3] == [["pin"], ["pin", "file"], ["pin", "file", "fix"]]
    assert any(is_subagent(request) and request.contains("thermostat") for request in api.requests)
