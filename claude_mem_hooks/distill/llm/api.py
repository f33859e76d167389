"""The `api` distiller's call: the Messages API, at any ANTHROPIC_BASE_URL."""

import contextlib
import json
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import anthropic
import httpx2
import msgspec

from claude_mem_hooks.distill.accounts import (
    API_KEY,
    AUTH_TOKEN,
    BASE_URL,
    EXTRA_AUTHORITIES,
    Account,
)
from claude_mem_hooks.distill.llm.calls import ModelError, Question, Usage, cut_off, http_error

_ENDPOINT = "https://api.anthropic.com"
_READ_BY_THE_SDK = re.compile(r"ANTHROPIC_\w+|SSL_CERT_\w+|(?i:(https?|all|no)_proxy)")


class _Block(msgspec.Struct):
    type: str
    text: str = ""


class _Counts(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(msgspec.Struct):
    """What we use of a reply. The SDK does not validate, and a login page comes with status 200."""

    content: list[_Block]
    stop_reason: str | None = None
    usage: _Counts | None = None


def call(account: Account, question: Question, usage: Usage) -> str:
    message = _ask(account, question)
    if counted := message.usage:
        cached = (counted.cache_read_input_tokens or 0) + (counted.cache_creation_input_tokens or 0)
        usage.read, usage.written = (counted.input_tokens or 0) + cached, counted.output_tokens or 0
    if message.stop_reason == "model_context_window_exceeded":
        raise http_error(413, "")
    if message.stop_reason == "max_tokens":
        raise cut_off()
    if message.stop_reason not in ("end_turn", "stop_sequence", None):
        raise ModelError(f"the model stopped early ({message.stop_reason})", "reply")
    return "".join(block.text for block in message.content if block.type == "text")


def _ask(account: Account, question: Question) -> _Message:
    """Other servers may ignore `output_config`, as llama.cpp does, or refuse it."""
    schema = json.dumps(question.schema, separators=(",", ":"))
    explained = f"{question.system}\n\nAnswer with one JSON object of this schema: {schema}"
    enforced = {"format": {"type": "json_schema", "schema": question.schema}}
    try:
        system = explained if account.gateway else question.system
        return _send(account, question, system=system, output_config=enforced)
    except ModelError as error:
        if error.status not in (400, 422):
            raise
    return _send(account, question, system=explained)


def _send(account: Account, question: Question, **fields: Any) -> _Message:
    try:
        with new_client(account) as client:
            response = client.messages.with_raw_response.create(
                model=question.model,
                max_tokens=question.max_tokens,
                messages=[{"role": "user", "content": question.prompt}],
                timeout=question.seconds,
                **fields,
            )
            return msgspec.json.decode(response.http_response.read(), type=_Message)
    except anthropic.APIStatusError as error:
        wait = _seconds_until(error.response.headers.get("retry-after", ""))
        raise http_error(error.status_code, error.message, wait) from None
    except anthropic.APITimeoutError:
        raise ModelError("the model did not answer in time", "timeout") from None
    except anthropic.APIConnectionError as error:
        raise ModelError(_why_unreachable(error), "outage") from None
    except (anthropic.AnthropicError, msgspec.DecodeError, ValueError, RecursionError):
        raise ModelError("the endpoint did not answer as the Messages API does", "outage") from None


def new_client(account: Account) -> anthropic.Anthropic:
    variables = account.variables
    try:
        with _as_environment(variables):
            return anthropic.Anthropic(
                api_key=variables.get(API_KEY),
                auth_token=variables.get(AUTH_TOKEN),
                base_url=variables.get(BASE_URL, _ENDPOINT),
                max_retries=0,
                default_headers=_key_header(account),
                http_client=anthropic.DefaultHttpxClient(verify=_trusted(variables)),
            )
    except (ValueError, ImportError, httpx2.InvalidURL):
        raise ModelError(
            f"{BASE_URL} or a proxy variable is not a usable URL", "rejected"
        ) from None


def _key_header(account: Account) -> dict[str, str]:
    """The SDK sends a key as a bearer token. A gateway may know only the header of Claude Code."""
    key = account.variables.get(API_KEY)
    is_custom = "x-api-key" in account.variables.get("ANTHROPIC_CUSTOM_HEADERS", "").lower()
    return {"X-Api-Key": key} if key and account.gateway and not is_custom else {}


@contextlib.contextmanager
def _as_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """A new client takes its proxies, headers and certificates from the process's environment."""
    before = {
        name: os.environ.pop(name) for name in [*filter(_READ_BY_THE_SDK.fullmatch, os.environ)]
    }
    names = list(filter(_READ_BY_THE_SDK.fullmatch, variables))
    try:
        # GNOME writes `socks://`, which httpx does not know.
        os.environ.update({n: re.sub("^socks://", "socks5://", variables[n]) for n in names})
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)


def _trusted(variables: Mapping[str, str]) -> ssl.SSLContext:
    """The usual certificate authorities, and those that the user gave Claude Code."""
    try:
        context = httpx2.create_ssl_context()
    except OSError:
        raise ModelError("SSL_CERT_FILE names no readable certificates", "outage") from None
    if extra := variables.get(EXTRA_AUTHORITIES):
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many a company's own would fail it
        with contextlib.suppress(OSError):  # the client, too, goes on without them
            context.load_verify_locations(extra)
    return context


def _seconds_until(retry_after: str) -> float:
    with contextlib.suppress(ValueError):
        return max(0, float(retry_after))
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _why_unreachable(error: anthropic.APIConnectionError) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error.__cause__):
        return f"the endpoint's certificate is not trusted; name its issuer in {EXTRA_AUTHORITIES}"
    return "the endpoint could not be reached"
