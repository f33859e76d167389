"""A job goes to the account that its session used, whole, or to none."""

import hashlib
import json
import os
import re
import shutil
from dataclasses import replace
from unittest import mock

import pytest
from helpers.distilling import INVOICES, PORT, Pipeline, RecordedSession, by_model, echo
from helpers.providers import (
    PLAN,
    Socks,
    credentials,
    is_ours,
    isolate,
    log_in,
    model,
    write_json,
)
from hypothesis import given
from hypothesis import strategies as st
from rig.real_client import Client
from rig.sandbox import Session, wait_until
from rig.stub_api import StubApi, error, text, thinking

from claude_mem_hooks import ipc
from claude_mem_hooks.distill import accounts, llm
from claude_mem_hooks.distill.llm import ModelError

KEY, URL = {"ANTHROPIC_API_KEY": "dummy-key"}, {"ANTHROPIC_BASE_URL": "STUB"}
TOKEN = {"ANTHROPIC_AUTH_TOKEN": "dummy-token"}
BEDROCK = {
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "ANTHROPIC_BEDROCK_BASE_URL": "STUB",
    "AWS_REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "dummy-id",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
}
VERTEX = {
    "CLAUDE_CODE_USE_VERTEX": "1",
    "ANTHROPIC_VERTEX_BASE_URL": "STUB",
    "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
    "CLOUD_ML_REGION": "europe-west1",
    "ANTHROPIC_VERTEX_PROJECT_ID": "acme",
}
FOUNDRY = {
    "CLAUDE_CODE_USE_FOUNDRY": "1",
    "ANTHROPIC_FOUNDRY_BASE_URL": "STUB",
    "ANTHROPIC_FOUNDRY_API_KEY": "dummy-azure",
}
USERS, PROJECTS, LOCAL = (
    "home/.claude/settings.json",
    "shop/.claude/settings.json",
    "shop/.claude/settings.local.json",
)


@pytest.fixture(autouse=True)
def closed(sandbox):
    with Socks() as dead_end:
        yield isolate(sandbox, dead_end)


def at(api, value):
    return json.loads(json.dumps(value).replace("STUB", api.url))


def add_settings(sandbox, files):
    for name, values in files.items():
        path = sandbox.root / name
        write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | values)


def keys_seen_by(api):
    return [request.headers["x-api-key"] for request in api.requests]


def session_with(project, api, key):
    session = Session(project)
    session.env = {"ANTHROPIC_API_KEY": key, "ANTHROPIC_BASE_URL": api.url}
    session.start()
    return session


def test_two_projects_on_one_daemon_reach_only_their_own_endpoint(sandbox):
    with StubApi(echo) as first, StubApi(echo) as second:
        setups = [
            (sandbox.project("shop", "api"), first, "key-of-the-shop", PORT),
            (sandbox.project("blog", "api"), second, "key-of-the-blog", INVOICES),
        ]
        sessions = [session_with(*setup[:3]) for setup in setups]
        for session, (*_, said) in zip(sessions, setups, strict=True):
            session.say(said)
            session.end()
        for project, api, _, said in setups:
            project.cmh("process", "--pending")
            assert by_model(Pipeline(project)) == [said]
            assert [other for *_, other in setups if api.requests[0].contains(other)] == [said]
    assert [keys_seen_by(first), keys_seen_by(second)] == [["key-of-the-shop"], ["key-of-the-blog"]]
    assert b"key-of-the" not in sandbox.stored_bytes()


def test_a_job_whose_key_is_gone_waits_for_it_and_takes_no_other(sandbox, api):
    api.load(echo)
    project = sandbox.project("shop", "api")
    session = session_with(project, api, "first-key")
    session.say(PORT)
    project.cmh("daemon", "stop")
    session.kill()
    session_with(project, api, "second-key").end()
    project.cmh("process", "--pending")
    assert (Pipeline(project).facts(), api.requests) == ([PORT], [])
    assert "`local` made the cards for now" in Pipeline(project).notices[0]

    session_with(project, api, "first-key")
    project.cmh("process", "--pending")
    assert (by_model(Pipeline(project)), keys_seen_by(api)) == ([PORT], ["first-key"])


def test_a_provider_chosen_after_the_last_prompt_gets_nothing(sandbox, api):
    api.load(echo)
    project = sandbox.project("shop", "auto")
    session = session_with(project, api, "first-key")
    session.say(PORT)
    session.env["ANTHROPIC_API_KEY"] = "second-key"
    session.end()
    project.cmh("process", "--pending")
    assert keys_seen_by(api) == ["first-key"]


@pytest.fixture
def talk_with(sandbox, claude, api, closed):
    """A session of the real client, for a user who is also logged in to a personal plan."""

    def talk(variables, files=None, arguments=(), distiller="auto"):
        project = sandbox.project("shop", distiller)
        log_in(sandbox)
        add_settings(sandbox, at(api, files or {}))
        api.load(model)
        client = Client(claude, sandbox.home, project.path, "")
        client.extra_env = {"ANTHROPIC_API_KEY": "", **closed, **at(api, variables)}
        assert client.ask(PORT, *arguments)["result"] == "OK."
        pipeline = Pipeline(project)
        assert wait_until(pipeline.facts, 90)
        project.cmh("process", "--pending")
        return pipeline

    return talk


HELPER = {"apiKeyHelper": "echo dummy-$TEAM-$(cat .git/HEAD | { read a b; echo ${b##*/}; })"}
SET_UPS = {
    "a plan behind a proxy": (URL,),
    "a gateway's token": (URL | TOKEN, {}, (), "claude-cli"),
    "Bedrock": (BEDROCK | KEY,),
    "Vertex": ({}, {LOCAL: {"env": VERTEX}}),
    "Foundry": (FOUNDRY,),
    "the project's gateway over the user's": (
        {},
        {USERS: {"env": {"ANTHROPIC_AUTH_TOKEN": "other"}}, PROJECTS: {"env": URL | TOKEN}},
    ),
    "a project's key helper": (URL | {"TEAM": "shop"}, {PROJECTS: HELPER}),
    "a helper on the command line": (URL, {}, ("--settings", json.dumps(HELPER))),
    "settings that the session did not load": (
        URL,
        {USERS: {"env": TOKEN, **HELPER}},
        ("--setting-sources", "project"),
    ),
    "a login token in the settings": (URL, {USERS: {"env": {"CLAUDE_CODE_OAUTH_TOKEN": "dummy"}}}),
}


@pytest.mark.parametrize("set_up", SET_UPS.values(), ids=SET_UPS)
def test_the_job_reaches_the_sessions_provider_with_its_credentials(
    sandbox, api, talk_with, set_up
):
    pipeline = talk_with(*set_up)
    assert by_model(pipeline) == [PORT]
    session, job = (request for request in api.requests if request.contains(PORT))
    assert is_ours(job)
    assert "StructuredOutput" in job.tool_names  # through the client, which gateways know
    assert credentials(job) == credentials(session)
    assert job.path.split("claude-")[0] == session.path.split("claude-")[0]
    assert "haiku" in job.path + job.body.get("model", "")
    shutil.rmtree(pipeline.project.path / ".claude")
    assert not re.search(rb"dummy-(token|secret|azure|login)", sandbox.stored_bytes())


@pytest.mark.parametrize(
    ("set_up", "named"),
    [
        ((URL | {"CLAUDE_CODE_OAUTH_TOKEN": "dummy"},), "CLAUDE_CODE_OAUTH_TOKEN.*`/login`"),
        ((URL | TOKEN | {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"},), "keeps its credentials"),
        ((URL, {USERS: HELPER}, (), "api"), "apiKeyHelper.*distiller auto"),
        ((BEDROCK | KEY | URL, {}, (), "api"), "Bedrock.*distiller auto"),
    ],
)
def test_an_account_that_is_not_whole_is_not_used(api, talk_with, set_up, named):
    pipeline = talk_with(*set_up)
    assert (pipeline.facts(), list(filter(is_ours, api.requests))) == ([PORT], [])
    assert re.search(named, pipeline.project.cmh("doctor"))


def test_the_client_gets_the_users_name_and_nothing_that_is_not_the_accounts(sandbox, api, plan):
    session = Session(sandbox.project("blog", "auto"))
    session.env = {"USER": "mei", "GITHUB_TOKEN": "x", "AWS_PROFILE": "x", "CLAUDE_CODE_X": "x"}
    session.start()
    session.say(PORT)
    session.end()
    assert wait_until(lambda: by_model(Pipeline(session.project)), 90)
    lines = (sandbox.root / "env").read_text().splitlines()
    assert {"USER=mei", "CMH_DISABLE=1"} <= set(lines)
    assert [line for line in lines if line.endswith("=x") or "SESSION_ID" in line] == []


@pytest.fixture
def plan(repo, sandbox, claude, api):
    """The real client, logged in to a plan, behind a script that notes its environment."""
    pipeline = Pipeline(repo)
    log_in(sandbox)
    sandbox.configure(distiller="auto")
    for variables in os.environ, sandbox.env:
        variables["ANTHROPIC_BASE_URL"] = api.url
    api.load(model)
    touch = {"type": "command", "command": f"touch {sandbox.root}/fired"}
    hooks = {event: [{"hooks": [touch]}] for event in ("SessionStart", "UserPromptSubmit")}
    add_settings(sandbox, {USERS: {"hooks": hooks}})
    script = sandbox.root / "bin/claude"
    script.write_text(f'#!/bin/sh\nenv > {sandbox.root}/env\nexec {claude} "$@"\n')
    script.chmod(0o755)
    return pipeline


def test_claude_cli_fires_no_hook_leaves_no_transcript_and_attaches_no_file(plan, sandbox, api):
    private = sandbox.root / "private.txt"
    private.write_text("CONTENTS OF THE FILE")
    said = f"The staging ports are listed in @{private} for now"
    talk = plan.tell(said, PORT)
    assert by_model(plan) == [PORT, said]
    assert credentials(api.requests[0]) == ("", f"Bearer {PLAN}")
    assert not any(request.contains("CONTENTS OF THE FILE") for request in api.requests)
    assert not (sandbox.root / "fired").exists()
    assert list(sandbox.home.glob(".claude/projects/**/*.jsonl")) == [talk.transcript]
    assert plan.project.json("stats")["daily_token_limit"] == 200_000


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (error(429, "rate_limit_error", "limit reached"), "usage limit"),
        (error(400, "invalid_request_error", "Your credit balance is too low"), "credit balance"),
    ],
)
def test_a_plans_limit_parks_the_job(plan, api, fault, named):
    api.load(lambda request: fault)
    plan.tell(PORT)
    [job] = plan.jobs
    assert (job.state, job.attempts, plan.facts()) == ("retrying", 0, [PORT])
    assert named in plan.notices[0]


def test_the_client_is_given_more_room_when_thinking_used_it_up(plan, api):
    spent = replace(thinking("Hmm."), stop_reason="max_tokens")
    api.load(lambda request: model(request) if request.body["max_tokens"] > 8192 else spent)
    plan.tell(PORT)
    assert by_model(plan) == [PORT]


def test_a_gateways_model_may_answer_the_client_in_text(plan, api):
    os.environ.update(TOKEN, ANTHROPIC_MODEL="glm-5")
    refusal, answers = error(400, "invalid_request_error", "output_config: not permitted"), []

    def gateway(request):
        if "output_config" in request.body:
            return refusal
        answers.append(answers[0] if answers else echo(request))
        return answers[0]

    api.load(gateway)
    plan.tell(PORT)
    assert by_model(plan) == [PORT]
    assert {request.body["model"] for request in api.requests} == {"glm-5"}


def test_with_no_login_local_is_the_fallback_and_the_user_is_told_once(plan, sandbox, api):
    (sandbox.home / ".claude/.credentials.json").unlink()
    plan.tell(PORT)
    assert "run `/login`" in plan.notices[0]
    plan.db.run("DELETE FROM notices")
    plan.tell(INVOICES)
    assert (plan.facts(), plan.notices, api.requests) == ([INVOICES, PORT], [], [])
    assert "not logged in" in plan.project.cmh("doctor", check=False)


def test_the_clients_oldest_settings_cannot_redirect_a_job(plan, sandbox, api):
    write_json(sandbox.home / ".claude/.claude.json", {"env": TOKEN})
    plan.tell(PORT)
    assert (api.requests, plan.facts()) == ([], [PORT])


GATEWAY = {"ANTHROPIC_BASE_URL": "https://gateway.example/anthropic"}
HAIKU = "claude-haiku-5-5"


@pytest.mark.parametrize(
    ("variables", "has_client", "expected"),
    [
        (KEY, True, ("api", "your key", HAIKU)),
        (
            KEY | {"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"},
            True,
            ("api", "your key", HAIKU),
        ),
        (
            KEY | {"CLAUDE_CODE_USE_BEDROCK": "0", "ANTHROPIC_MODEL": "opus"},
            True,
            ("api", "your key", HAIKU),
        ),
        ({}, True, ("claude-cli", "your plan", HAIKU)),
        ({"ANTHROPIC_API_KEY": "declined"}, True, ("claude-cli", "your plan", HAIKU)),
        (KEY | VERTEX, True, ("claude-cli", "your Vertex account", "haiku")),
        (KEY | GATEWAY, True, ("claude-cli", "your key at gateway.example", HAIKU)),
        (TOKEN | GATEWAY, False, ("api", "your key at gateway.example", HAIKU)),
        ({}, False, None),
        (GATEWAY, False, None),
        (KEY | BEDROCK, False, None),
    ],
)
def test_what_auto_chooses(sandbox, memory, variables, has_client, expected):
    sandbox.configure(distiller="auto")
    answers = {"customApiKeyResponses": {"rejected": ["declined"]}}
    write_json(sandbox.home / ".claude/.claude.json", answers)
    if has_client:
        (sandbox.root / "bin/claude").touch(0o755)
    os.environ.update(variables)
    if expected:
        route = llm.route(memory.workspace)
        assert (route.distiller, route.payer, *route.models) == expected
    else:
        with pytest.raises(ModelError, match="`claude` is not on the PATH"):
            llm.route(memory.workspace)


def test_a_command_takes_the_clients_settings_but_a_repos_only_once_trusted(sandbox, repo, api):
    pipeline = Pipeline(repo)
    sandbox.configure(distiller="auto")
    api.load(echo)
    add_settings(sandbox, at(api, {USERS: {"env": KEY | URL}}))
    pipeline.tell(PORT)
    with StubApi(echo) as other:
        add_settings(sandbox, at(other, {PROJECTS: {"env": URL}}))
        talk = pipeline.tell(INVOICES)
        assert (by_model(pipeline), other.requests, len(api.requests)) == ([PORT], [], 1)
        trust = {"projects": {str(repo.path): {"hasTrustDialogAccepted": True}}}
        write_json(sandbox.home / ".claude/.claude.json", trust)
        pipeline.distil(talk)
        assert (by_model(pipeline), keys_seen_by(other)) == ([INVOICES, PORT], ["dummy-key"])


@pytest.mark.parametrize("variables", [{}, KEY, KEY | GATEWAY, TOKEN | GATEWAY])
def test_a_job_that_0_2_0_queued_matches_its_key_and_never_a_plan(memory, variables):
    """With no key, it may be from a cloud account."""
    os.environ.update(variables, AWS_PROFILE="work", ANTHROPIC_MODEL="glm-5", USER="mei")
    names = "API_KEY", "AUTH_TOKEN", "BASE_URL", "CUSTOM_HEADERS"
    old = [variables.get(f"ANTHROPIC_{name}", "") for name in names]
    data = json.dumps([*old, os.environ["CLAUDE_CONFIG_DIR"]]).encode()
    stored = hashlib.blake2b(data, key=memory.workspace.db.get("salt"), digest_size=12)
    assert (accounts.current_fingerprint(memory.workspace) == stored.hexdigest()) == bool(variables)


@pytest.mark.parametrize(
    ("distiller", "variables", "limit"),
    [("auto", {}, 200_000), ("auto", KEY, 1_000_000), ("local", {}, 1_000_000)],
)
def test_the_daily_limit_is_that_of_the_shells_account(
    sandbox, memory, distiller, variables, limit
):
    sandbox.configure(distiller=distiller)
    os.environ.update(variables)
    assert llm.daily_limit(memory.workspace) == limit


EVERY_VARIABLE = KEY | TOKEN | URL | BEDROCK | VERTEX | FOUNDRY
EVERY_VARIABLE |= dict.fromkeys(["AZURE_TENANT_ID", "GOOGLE_APPLICATION_CREDENTIALS"], "/x")
EVERY_VARIABLE |= dict.fromkeys(["USER", "all_proxy", "CLAUDE_CODE_CLIENT_CERT", "EDITOR"], "/x")


@given(st.sets(st.sampled_from(sorted(EVERY_VARIABLE))))
def test_the_hook_forwards_all_that_makes_an_account(memory, names):
    with mock.patch.dict(os.environ, {name: EVERY_VARIABLE[name] for name in names}):
        forwarded = ipc.unpack(ipc.pack("prompt", b""))[1]
        seen = accounts.of_session(memory.workspace, forwarded, accounts.Launch())
        assert seen == accounts.current(memory.workspace)
        with mock.patch.dict(os.environ, accounts.hand_over(seen)):
            assert accounts.current(memory.workspace) == seen


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_api_works_behind_a_socks_proxy(repo, api, scheme):
    pipeline = Pipeline(repo)
    pipeline.use_api(api)
    with Socks(int(api.url.rpartition(":")[2])) as proxy:
        os.environ.update(all_proxy=f"{scheme}://127.0.0.1:{proxy.port}", NO_PROXY="")
        pipeline.tell(PORT)
    assert (by_model(pipeline), len(proxy.asked)) == ([PORT], 1)


@pytest.mark.parametrize("scheme", ["socks5", "socks4"])
def test_a_socks_proxy_that_fails_costs_no_card_and_no_install(sandbox, repo, api, scheme):
    pipeline = Pipeline(repo)
    pipeline.use_api(api)
    with Socks() as proxy:
        broken = {"all_proxy": f"{scheme}://127.0.0.1:{proxy.port}", "NO_PROXY": ""}
        os.environ.update(broken)
        pipeline.tell(PORT)
        assert (pipeline.facts(), api.requests) == ([PORT], [])
        sandbox.configure(semantic=True)
        sandbox.env |= broken | {"XDG_CACHE_HOME": str(sandbox.root), "HF_ENDPOINT": api.url}
        assert "Hooks are in" in repo.cmh("install")


def test_doctor_makes_one_call_when_asked(sandbox, project, api):
    assert "none is turned on" in project.cmh("doctor", "--model", check=False)
    sandbox.configure(distiller="auto")
    assert "used here instead: no usable account: `claude` is not" in project.cmh("doctor")
    sandbox.env |= at(api, KEY | URL)
    api.load([text('{"ok": true}'), error(401, "authentication_error", "no")])
    assert "your key at 127.0.0.1 pays" in project.cmh("doctor")
    assert api.requests == []
    assert "for 120 tokens" in project.cmh("doctor", "--model")
    [*_, last] = json.loads(project.cmh("doctor", "--model", "--json", check=False))
    assert (last["level"], last["text"]) == ("problem", "the key was refused (HTTP 401)")


def test_history_says_who_would_get_it(sandbox, repo, api):
    sandbox.configure(distiller="auto")
    sandbox.env |= at(api, KEY | URL)
    RecordedSession(repo, PORT)
    assert "input tokens on your key at 127.0.0.1" in repo.cmh("process", "--history", check=False)
    assert api.requests == []
