"""One call to a model: by the Messages API, or through the user's own `claude -p`.

The SDK takes seconds to load, so it is imported only where it is used.
"""

import contextlib
import json
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from claude_mem_hooks.distill import accounts
from claude_mem_hooks.distill.accounts import API_KEY, AUTH_TOKEN, BASE_URL, Account
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.ipc import plain_environment

if TYPE_CHECKING:
    import anthropic

Failure = Literal[
    "outage", "timeout", "reply", "limit", "rejected", "no account", "too long", "cut off"
]

# Providers give these two failures no code of their own.
_NO_CREDIT = re.compile(r"credit balance|insufficient.(balance|credit|quota)|余额不足|欠费", re.I)
_TOO_LONG = re.compile(r"too long|context.(length|window|size|limit)|maximum context", re.I)
_CAUSES = {401: "the key was refused", 403: "access was denied", 404: "no such model or endpoint"}


class ModelError(CmhError):
    """`status` is HTTP's, and `wait` the seconds that the server asked for."""

    def __init__(self, message: str, kind: Failure, status: int = 0, wait: float = 0) -> None:
        super().__init__(message)
        self.kind, self.status, self.wait = kind, status, wait


def no_account(cause: str, remedy: str) -> ModelError:
    return ModelError(f"no usable account: {cause}; {remedy}", "no account")


def _cut_off() -> ModelError:
    return ModelError("the model used up its output before it had answered", "cut off")


def _http_error(status: int, message: str, wait: float = 0) -> ModelError:
    """The server's own words are left out: they may repeat the key or the conversation."""
    if status == 402 or _NO_CREDIT.search(message):
        return ModelError("the account's credit balance is too low", "limit")
    if status == 413 or (status == 400 and _TOO_LONG.search(message)):
        return ModelError("the session is too long for the model", "too long")
    if status in (408, 409, 429) or status >= 500:
        return ModelError(f"the service is busy (HTTP {status})", "outage", status, wait)
    cause = _CAUSES.get(status, "the request was refused")
    return ModelError(f"{cause} (HTTP {status})", "rejected", status)


@dataclass(frozen=True)
class Question:
    model: str
    system: str
    prompt: str
    schema: dict[str, Any]
    max_tokens: int
    seconds: float


class Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    def totals(self) -> tuple[int, int]:
        read = self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens
        return sum(filter(None, read)), self.output_tokens or 0


@dataclass(frozen=True)
class Answer:
    """An answer that is of no use has still been paid for."""

    text: str
    usage: Usage
    error: ModelError | None


# The Messages API, at any ANTHROPIC_BASE_URL

_ENDPOINT = "https://api.anthropic.com"
_EXTRA_AUTHORITIES = "NODE_EXTRA_CA_CERTS"
_READ_BY_THE_SDK = re.compile(r"ANTHROPIC_\w+|SSL_CERT_\w+|(?i:(https?|all|no)_proxy)")


class _Block(msgspec.Struct):
    type: str
    text: str = ""


class _Message(msgspec.Struct):
    """What we use of a reply. The SDK does not validate, and a login page comes with status 200."""

    content: list[_Block]
    stop_reason: str | None = None
    usage: Usage | None = None


def call_api(account: Account, question: Question) -> Answer:
    """Other servers may ignore `output_config`, as llama.cpp does, or refuse it."""
    schema = json.dumps(question.schema, separators=(",", ":"))
    explained = f"{question.system}\n\nAnswer with one JSON object of this schema: {schema}"
    enforced = {"format": {"type": "json_schema", "schema": question.schema}}
    try:
        system = explained if account.gateway else question.system
        message = _send(account, question, system=system, output_config=enforced)
    except ModelError as error:
        if error.status not in (400, 422):
            raise
        message = _send(account, question, system=explained)
    text = "".join(block.text for block in message.content if block.type == "text")
    return Answer(text, message.usage or Usage(), _stop_error(message.stop_reason))


def _stop_error(reason: str | None) -> ModelError | None:
    if reason in ("end_turn", "stop_sequence", None):
        return None
    if reason == "model_context_window_exceeded":
        return _http_error(413, "")
    if reason == "max_tokens":
        return _cut_off()
    return ModelError(f"the model stopped early ({reason})", "reply")


def _send(account: Account, question: Question, **fields: Any) -> _Message:
    import anthropic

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
        raise _http_error(error.status_code, error.message, wait) from None
    except anthropic.APITimeoutError:
        raise ModelError("the model did not answer in time", "timeout") from None
    except anthropic.APIConnectionError as error:
        raise ModelError(_why_unreachable(error), "outage") from None
    except (anthropic.AnthropicError, msgspec.DecodeError, ValueError, RecursionError):
        raise ModelError("the endpoint did not answer as the Messages API does", "outage") from None


def new_client(account: Account) -> "anthropic.Anthropic":
    import anthropic
    import httpx2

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
        message = f"{BASE_URL} or a proxy variable is not a usable URL"
        raise ModelError(message, "rejected") from None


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
    import httpx2

    try:
        context = httpx2.create_ssl_context()
    except OSError:
        raise ModelError("SSL_CERT_FILE names no readable certificates", "outage") from None
    if extra := variables.get(_EXTRA_AUTHORITIES):
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many company CAs would fail it
        with contextlib.suppress(OSError):  # the client, too, goes on without them
            context.load_verify_locations(extra)
    return context


def _seconds_until(retry_after: str) -> float:
    with contextlib.suppress(ValueError):
        return max(0, float(retry_after))
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _why_unreachable(error: BaseException | None) -> str:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    if error:
        return f"the endpoint's certificate is not trusted; name its issuer in {_EXTRA_AUTHORITIES}"
    return "the endpoint could not be reached"


# The user's own `claude -p`

_SWITCHES = (
    *("-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--no-session-persistence"),
    *("--output-format", "json"),
    # The account is complete. Today's settings could only mix another one into it.
    *("--setting-sources", ""),
)


class _Result(msgspec.Struct):
    is_error: bool = False
    api_error_status: int | None = None
    terminal_reason: str | None = None
    result: str | None = None
    structured_output: Any = None
    usage: Usage | None = None


def find_client(account: Account) -> str | None:
    """First the program that ran the session: a wrapper on PATH may choose another provider."""
    path = account.variables.get("PATH", "")
    return shutil.which(account.program or "claude", path=path) or shutil.which("claude", path=path)


def call_client(account: Account, question: Question) -> Answer:
    _check_nothing_overrides(account)
    try:
        result = msgspec.json.decode(_run_client(account, question), type=_Result)
    except subprocess.TimeoutExpired:
        raise ModelError("`claude -p` did not answer in time", "timeout") from None
    except (OSError, msgspec.DecodeError):
        message = "`claude -p` failed to run; is Claude Code up to date?"
        raise ModelError(message, "outage") from None
    structured = result.structured_output  # a gateway's model may answer in text
    text = (result.result or "") if structured is None else json.dumps(structured)
    error = _client_error(account, result) if result.is_error else None
    return Answer(text, result.usage or Usage(), error)


def _client_error(account: Account, result: _Result) -> ModelError:
    """The client reports most failures in words alone."""
    said, status = (result.result or "").lower(), result.api_error_status or 0
    if result.terminal_reason == "prompt_too_long":
        return _http_error(413, "")
    if "output token maximum" in said:
        return _cut_off()
    if (status == 429 and account.is_login) or ("limit" in said and "reset" in said):
        return ModelError("the plan's usage limit is reached", "limit")
    if account.is_login and (status == 401 or (not status and "/login" in said)):
        return no_account("`claude` is not logged in", "run `/login` in it, or set a key")
    if status or "credit balance" in said:
        return _http_error(status, said)
    return ModelError("`claude -p` gave no structured answer", "outage" if said else "reply")


def _run_client(account: Account, question: Question) -> bytes:
    """In an empty folder, so that no project's files come into play."""
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "settings.json")  # not an argument, which any user can see
        values = {**account.helpers, "modelOverrides": account.model_overrides}
        settings.write_text(json.dumps(values))
        arguments = (
            *("--model", question.model, "--system-prompt", question.system),
            *("--json-schema", json.dumps(question.schema), "--settings", str(settings)),
        )
        return subprocess.run(
            [find_client(account) or "", *_SWITCHES, *arguments],
            input=question.prompt.encode(),
            capture_output=True,
            cwd=folder,
            env=_client_environment(account, question),
            timeout=question.seconds,
            check=False,
        ).stdout


def _check_nothing_overrides(account: Account) -> None:
    """No switch keeps the client from applying the `env` of `.claude.json`."""
    forced = {n: str(v) for n, v in accounts.client_state(account.variables).env.items()}
    for name, value in accounts.identifying(account.variables | forced).items():
        if value != account.variables.get(name, ""):
            raise no_account(f"`.claude.json` would change {name}", "move it to settings.json")


def _client_environment(account: Account, question: Question) -> dict[str, str]:
    return {
        **plain_environment(),
        **account.for_helpers,
        **account.variables,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        # It goes in `output_config`, which some gateways refuse.
        **({"CLAUDE_CODE_EFFORT_LEVEL": "unset"} if account.gateway else {}),
        "CMH_DISABLE": "1",
        "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or an `@path` in the conversation sends that file
        "CLAUDE_CODE_MAX_RETRIES": "1",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(question.max_tokens),
    }
