"""Gateways differ, and a reply that was paid for is used."""

import json
import os
import time
from dataclasses import replace
from email.utils import formatdate
from typing import Literal

import msgspec
import pytest
from helpers.distilling import PORT, by_model, echo
from hypothesis import given
from hypothesis import strategies as st
from rig.stub_api import Reply, error, thinking

from claude_mem_hooks.distill.accounts import Account
from claude_mem_hooks.distill.calls import Question, call_api
from claude_mem_hooks.distill.llm import ModelError, parse


@pytest.mark.parametrize("words", ["output_config: Extra inputs are not permitted", "参数错误"])
def test_a_gateway_that_refuses_the_schema_is_asked_without_it(api_pipeline, api, words):
    refusal = error(400, "invalid_request_error", words)
    api.load(lambda request: refusal if "output_config" in request.body else echo(request))
    api_pipeline.tell(PORT)
    assert (by_model(api_pipeline), len(api.requests)) == ([PORT], 2)
    assert "JSON object of this schema" in api.requests[1].body["system"]


@pytest.mark.parametrize(
    ("named", "asked"),
    [
        ({"DEFAULT_HAIKU_MODEL": "glm-5-air", "MODEL": "glm-5"}, ["glm-5-air"]),
        ({"SMALL_FAST_MODEL": "deepseek-chat"}, ["deepseek-chat"]),
        ({"MODEL": "kimi-k3[1m]"}, ["kimi-k3"]),
        ({"MODEL": "claude-opus-5-6"}, ["claude-haiku-5-5"]),
        ({"MODEL": "claude-opus-5-6"}, ["claude-haiku-5-5", "claude-opus-5-6"]),
    ],
)
def test_a_gateway_is_asked_for_the_smallest_model_that_it_serves(api_pipeline, api, named, asked):
    os.environ.update({f"ANTHROPIC_{name}": model for name, model in named.items()})
    unknown = error(404, "not_found_error", "no such model")
    api.load(lambda request: echo(request) if request.body["model"] == asked[-1] else unknown)
    api_pipeline.tell(PORT)
    assert (by_model(api_pipeline), [request.body["model"] for request in api.requests]) == (
        [PORT],
        asked,
    )


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "invalid_request_error", "Your credit balance is too low to access the API"),
        error(402, "billing_error", "Payment required"),
        error(429, "1113", "余额不足或无可用资源包,请充值。"),
    ],
)
def test_an_empty_account_is_named_and_the_job_waits_for_credit(api_pipeline, api, fault):
    api.load([fault])
    api_pipeline.tell(PORT)
    assert "credit balance is too low" in api_pipeline.notices[0]
    api.load(echo)
    api_pipeline.work_later()
    assert by_model(api_pipeline) == [PORT]


@pytest.mark.parametrize(
    ("header", "seconds"), [("900", 900), ("date", 900), ("1", 5), ("soon", 5), ("1e99", 86_400)]
)
def test_retry_after_is_honoured(api_pipeline, api, header, seconds):
    began = time.time()
    header = formatdate(began + 901, usegmt=True) if header == "date" else header
    api.load([replace(error(429, "rate_limit_error", "slow"), headers={"retry-after": header})])
    api_pipeline.tell(PORT)
    assert began + seconds <= api_pipeline.jobs[0].not_before <= time.time() + seconds + 1


def test_thinking_that_uses_up_the_output_gets_more_room(api_pipeline, api):
    spent = replace(thinking("Hmm."), stop_reason="max_tokens")
    api.load(lambda request: echo(request) if request.body["max_tokens"] > 10_000 else spent)
    api_pipeline.tell(PORT)
    assert (by_model(api_pipeline), len(api.requests)) == ([PORT], 2)


class Item(msgspec.Struct):
    type: Literal["decision", "fact"]
    turn: int = 0
    tags: list[str] = []


class Items(msgspec.Struct):
    items: list[Item] = []


GOOD = '{"items": [{"type": "decision", "turn": 1, "tags": ["db"]}]}'


@pytest.mark.parametrize(
    "answer",
    [
        f"Here are the notes {{as asked}}:\n```json\n{GOOD}\n```\nAnything else?",
        f'<think>Maybe {{"items": []}}, or {{"items": [</think>{GOOD} {{"done": true}}',
        GOOD.replace("decision", " Decision"),
        '{"items": [{"type": "decision", "turn": "1", "tags": "db", "more": 1}]}',
        GOOD.replace("[{", '[{"type": "rumour"}, 7, {"turn": 2}, {'),
    ],
)
def test_all_of_a_reply_that_fits_is_used(answer):
    assert parse(answer, Items) == Items([Item("decision", 1, ["db"])])


@pytest.mark.parametrize(
    "answer",
    ["", "No.", GOOD[:-2], '{"error": 1}', '{"items": [{}]}', '{"a":' * 100_000],
    ids=range(6),
)
def test_a_reply_with_nothing_that_fits_is_refused(answer):
    with pytest.raises(ModelError, match="not in the form"):
        parse(answer, Items)


KEYS = st.sampled_from(["items", "type", "turn", "tags"])
LEAVES = st.none() | st.integers() | st.floats() | st.sampled_from(["fact", "\ud83d", "", "1"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(st.lists(VALUES), st.text())
def test_whatever_else_a_reply_holds_its_good_item_is_kept(others, before):
    answer = json.dumps({"items": [{"type": "fact", "tags": ["\ud83d"]}, *others]})
    parsed = parse(f"{before}\n{answer}", Items)
    assert parsed.items[0] == Item("fact", 0, ["?"])
    assert msgspec.json.encode(parsed)


def test_an_empty_endpoint_variable_means_the_usual_endpoint(memory):
    from claude_mem_hooks.distill import accounts
    from claude_mem_hooks.distill.calls import new_client

    os.environ |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": ""}
    with new_client(accounts.current(memory.workspace)) as client:
        assert client.base_url.host == "api.anthropic.com"


@pytest.mark.parametrize("block", [{"type": "text", "text": None}, {"type": "text", "text": 5}])
def test_a_gateways_malformed_reply_is_an_outage(api, block):
    account = Account({"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url})
    api.load([Reply([block])])
    with pytest.raises(ModelError, match="did not answer as the Messages API does"):
        call_api(account, Question("model", "system", "prompt", {}, 100, 30))
