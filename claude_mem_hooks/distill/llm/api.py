"""The `api` distiller's call: the Messages API, at any ANTHROPIC_BASE_URL."""

import contextlib
import json
import os
import re
import ssl

import anthropic
import httpx2
import msgspec

from claude_mem_hooks.db.accounts import EXTRA_AUTHORITIES, KEYS
from claude_mem_hooks.distill.llm.calls import ModelError, Question, Usage, http_error

_FENCED = re.compile(r"\s*```(?:json)?\n(.*)```", re.DOTALL)
_ENDPOINT = "https://api.anthropic.com"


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


def new_client() -> anthropic.Anthropic:
    api_key, auth_token = (os.environ.get(name) or None for name in KEYS)
    # Without either, the SDK would look for profiles, and bill an account that nobody chose.
    if not api_key and not auth_token:
        raise ModelError("the session had no ANTHROPIC_API_KEY", "rejected")
    url = os.environ.get("ANTHROPIC_BASE_URL") or _ENDPOINT  # the SDK takes an empty one as meant
    return anthropic.Anthropic(
        api_key=api_key,
        auth_token=auth_token,
        base_url=url,
        max_retries=0,
        http_client=anthropic.DefaultHttpxClient(verify=_trusted()),
    )


def _trusted() -> ssl.SSLContext:
    """The usual certificate authorities, and those that the user gave Claude Code."""
    try:
        context = httpx2.create_ssl_context()
    except OSError:
        raise ModelError("SSL_CERT_FILE names no readable certificates", "outage") from None
    if extra := os.environ.get(EXTRA_AUTHORITIES):
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many a company's own would fail it
        with contextlib.suppress(OSError):  # the client, too, goes on without them
            context.load_verify_locations(extra)
    return context


def _send(question: Question) -> _Message:
    try:
        with new_client() as client:
            response = client.messages.with_raw_response.create(
                model=question.model,
                max_tokens=question.max_tokens,
                system=_system(question),
                messages=[{"role": "user", "content": question.prompt}],
                output_config={"format": {"type": "json_schema", "schema": question.schema}},
                timeout=question.seconds,
            )
            return msgspec.json.decode(response.http_response.read(), type=_Message)
    except anthropic.APIStatusError as error:
        raise http_error(error.status_code, error.message) from None
    except anthropic.APITimeoutError:
        raise ModelError("the model did not answer in time", "timeout") from None
    except anthropic.APIConnectionError as error:
        raise ModelError(_why_unreachable(error), "outage") from None
    except (anthropic.AnthropicError, msgspec.DecodeError, ValueError, RecursionError):
        raise ModelError("the endpoint did not answer as the Messages API does", "outage") from None


def _why_unreachable(error: anthropic.APIConnectionError) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error.__cause__):
        return f"the endpoint's certificate is not trusted; name its issuer in {EXTRA_AUTHORITIES}"
    return "the endpoint could not be reached"


def call(question: Question, usage: Usage) -> str:
    message = _send(question)
    if counted := message.usage:
        cached = (counted.cache_read_input_tokens or 0) + (counted.cache_creation_input_tokens or 0)
        usage.read, usage.written = (counted.input_tokens or 0) + cached, counted.output_tokens or 0
    if message.stop_reason == "model_context_window_exceeded":
        raise http_error(413, "")
    if message.stop_reason != "end_turn":
        raise ModelError(f"the model stopped early ({message.stop_reason})", "reply")
    answer = "".join(block.text for block in message.content if block.type == "text")
    return fenced[1] if (fenced := _FENCED.match(answer)) else answer


def _system(question: Question) -> str:
    """Other servers, llama.cpp among them, may ignore `output_config`."""
    if not os.environ.get("ANTHROPIC_BASE_URL"):
        return question.system
    schema = json.dumps(question.schema, separators=(",", ":"))
    return f"{question.system}\n\nAnswer with one JSON object of this schema: {schema}"
