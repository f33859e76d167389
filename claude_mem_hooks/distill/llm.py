"""Asking a model for structured output, on this process's account and within the daily limit.

The call goes to the Messages API or through `claude -p`. The SDK takes seconds to load, so it is
imported only where it is used.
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
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import msgspec
from msgspec import inspect

from claude_mem_hooks.config import Settings
from claude_mem_hooks.db import jobs
from claude_mem_hooks.distill import accounts
from claude_mem_hooks.distill.accounts import API_KEY, AUTH_TOKEN, BASE_URL, Account
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.ipc import plain_environment
from claude_mem_hooks.text import count_tokens
from claude_mem_hooks.workspace import Workspace

if TYPE_CHECKING:
    import anthropic

Shape = TypeVar("Shape")
Failure = Literal[
    "outage", "timeout", "reply", "limit", "rejected", "no account", "too long", "cut off"
]

# Thinking counts as output, so a reply that was cut off is asked for again with more room.
_OUTPUT_TOKENS, _FEWEST_OUTPUT_TOKENS = (8192, 16_384, 32_768), 1024
_ESTIMATE_MARGIN = 1.3
_TEST_SECONDS = 60
_MAY_MEAN_NO_SUCH_MODEL = (400, 403, 404, 422)
_CLAUDE_MODEL = re.compile(r"claude|opus|sonnet|haiku|fable|^default$|^best$", re.I)
_NEEDS_THE_CLIENT = ("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_CLIENT_CERT")
_FROM_A_SHELL = "run `cmh process --pending --this-key` in a shell that has an account"
# Providers give these two failures no code of their own.
_NO_CREDIT = re.compile(r"credit balance|insufficient.(balance|credit|quota)|余额不足|欠费", re.I)
_TOO_LONG = re.compile(r"too long|context.(length|window|size|limit)|maximum context", re.I)
_CAUSES = {401: "the key was refused", 403: "access was denied", 404: "no such model or endpoint"}


class ModelError(CmhError):
    """`status` is HTTP's, and `wait` the seconds that the server asked for."""

    def __init__(self, message: str, kind: Failure, status: int = 0, wait: float = 0) -> None:
        super().__init__(message)
        self.kind, self.status, self.wait = kind, status, wait


def _no_account(cause: str, remedy: str) -> ModelError:
    return ModelError(f"no usable account: {cause}; {remedy}", "no account")


def _cut_off() -> ModelError:
    return ModelError("the model used up its output before it had answered", "cut off")


def _over_the_limit() -> ModelError:
    return ModelError("today's `daily_token_limit` is used up", "limit")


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


# Choosing how to call


@dataclass(frozen=True)
class Route:
    distiller: Literal["api", "claude-cli"]
    account: Account
    models: list[str]  # the next is tried when the provider refuses one

    @property
    def payer(self) -> str:
        account = self.account
        if account.cloud:
            return f"your {account.cloud} account"
        payer = "your plan" if account.is_login else "your key"
        return f"{payer} at {account.gateway}" if account.gateway else payer


def route(workspace: Workspace) -> Route:
    """How a call would be made. Raises when none can be, and says why."""
    account, settings = accounts.current(workspace), workspace.settings
    if account is None:
        raise _no_account("the daemon no longer holds the session's", _FROM_A_SHELL)
    if account.missing:
        raise _no_account(account.missing, f"sign in with `/login`, or {_FROM_A_SHELL}")
    return Route(_distiller(settings, account), account, _models(settings, account))


def _distiller(settings: Settings, account: Account) -> Literal["api", "claude-cli"]:
    blocker = _api_blocker(account)
    if settings.distiller == "api":
        if blocker:
            raise _no_account(blocker, "`cmh config set distiller auto` goes through `claude`")
        return "api"
    # Some gateways' plans serve only known clients, and a bearer token may be a plan's.
    is_plain_key = not (blocker or account.gateway or AUTH_TOKEN in account.variables)
    if settings.distiller == "auto" and is_plain_key:
        return "api"
    if _find_client(account):
        return "claude-cli"
    if settings.distiller == "auto" and not blocker:
        return "api"
    raise _no_account("`claude` is not on the PATH", "add it, or set ANTHROPIC_API_KEY")


def _api_blocker(account: Account) -> str:
    needs = [account.cloud, *account.helpers]
    needs += [name for name in _NEEDS_THE_CLIENT if name in account.variables]
    if need := next(filter(None, needs), ""):
        return f"`api` cannot use {need}"
    return "" if account.has_key else f"there is no {API_KEY}"


def _models(settings: Settings, account: Account) -> list[str]:
    """A small one first. Other providers may serve nothing but the session's own."""
    if settings.model != Settings().model:
        return [settings.model]
    small, older_name, own = (
        account.variables.get(f"ANTHROPIC_{name}", "").removesuffix("[1m]")
        for name in ("DEFAULT_HAIKU_MODEL", "SMALL_FAST_MODEL", "MODEL")
    )
    if not (account.cloud or account.gateway):
        return [settings.model]
    if account.cloud:  # the client knows its name there
        small = small or older_name or "haiku"
    elif not (small := small or older_name):
        small = own if own and not _CLAUDE_MODEL.search(own) else settings.model
    return list(dict.fromkeys(filter(None, [small, own])))


def daily_limit(workspace: Workspace) -> int:
    """The limit that a call on this process's account would be held to."""
    settings = workspace.settings
    account = settings.distiller in ("auto", "claude-cli") and accounts.current(workspace)
    return settings.token_limit(on_a_plan=bool(account and account.is_login))


# Asking


@dataclass(frozen=True)
class Question:
    model: str
    system: str
    prompt: str
    schema: dict[str, Any]
    max_tokens: int
    seconds: float


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    def totals(self) -> tuple[int, int]:
        read = self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens
        return sum(filter(None, read)), self.output_tokens or 0


@dataclass(frozen=True)
class _Answer:
    """An answer that is of no use has still been paid for."""

    text: str
    usage: _Usage | None
    error: ModelError | None


def ask(
    workspace: Workspace, system: str, prompt: str, shape: type[Shape], seconds: float
) -> Shape:
    chosen, schema = route(workspace), _strict_schema(shape)
    models, limits = list(chosen.models), list(_OUTPUT_TOKENS)
    while True:
        question = Question(models[0], system, prompt, schema, limits[0], seconds)
        try:
            return parse(_call_within_limit(workspace, chosen, question), shape)
        except ModelError as error:
            if error.kind == "cut off" and limits[1:]:
                del limits[0]
            elif error.status in _MAY_MEAN_NO_SUCH_MODEL and models[1:]:
                del models[0]
            else:
                raise


def test_call(workspace: Workspace) -> int:
    """Ask the smallest question. Returns the tokens that it cost."""
    before = sum(jobs.tokens_since(workspace.db, 0))
    shape = msgspec.defstruct("Greeting", [("ok", bool)])
    ask(workspace, "This tests a connection.", "Set ok to true.", shape, _TEST_SECONDS)
    return sum(jobs.tokens_since(workspace.db, 0)) - before


def _call_within_limit(workspace: Workspace, chosen: Route, question: Question) -> str:
    """Tokens are reserved first, so that calls in other processes count them."""
    call = call_api if chosen.distiller == "api" else _call_client
    sent = question.system + question.prompt + json.dumps(question.schema)
    reading = int(_ESTIMATE_MARGIN * count_tokens(sent))
    reservation, allowed = _reserve(workspace, chosen.account, reading, question.max_tokens)
    spent = 0, 0
    try:
        answer = call(chosen.account, replace(question, max_tokens=allowed))
        spent = (answer.usage or _Usage()).totals()
    except ModelError as error:
        if error.kind == "timeout":  # it may have been read and billed
            spent = reading, 0
        raise
    finally:
        jobs.settle_tokens(workspace.db, reservation, *spent)
    if not answer.error:
        return answer.text
    was_held_short = answer.error.kind == "cut off" and allowed < question.max_tokens
    raise _over_the_limit() if was_held_short else answer.error


def _reserve(workspace: Workspace, account: Account, reading: int, writing: int) -> tuple[int, int]:
    workspace.db.put("on_a_plan", account.is_login)
    limit = workspace.settings.token_limit(on_a_plan=account.is_login)
    room = range(_FEWEST_OUTPUT_TOKENS, writing)
    if reserved := jobs.reserve_tokens(workspace.db, workspace.project.id, limit, reading, room):
        return reserved
    raise _over_the_limit()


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
    usage: _Usage | None = None


def call_api(account: Account, question: Question) -> _Answer:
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
    return _Answer(text, message.usage, _stop_error(message.stop_reason))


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
    usage: _Usage | None = None


def _find_client(account: Account) -> str | None:
    """First the program that ran the session: a wrapper on PATH may choose another provider."""
    path = account.variables.get("PATH", "")
    return shutil.which(account.program or "claude", path=path) or shutil.which("claude", path=path)


def _call_client(account: Account, question: Question) -> _Answer:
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
    return _Answer(text, result.usage, _client_error(account, result) if result.is_error else None)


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
        return _no_account("`claude` is not logged in", "run `/login` in it, or set a key")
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
            [_find_client(account) or "", *_SWITCHES, *arguments],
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
            raise _no_account(f"`.claude.json` would change {name}", "move it to settings.json")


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


# The form of an answer: the schema that asks for it, and reading what comes back

_OBJECT_START = re.compile(r'\{\s*"')
_MOST_FALSE_STARTS = 50


def _strict_schema(shape: type) -> dict[str, Any]:
    """Structured output wants closed objects; with every field required, none is left to chance."""
    schema = msgspec.json.schema(shape)

    def resolved(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if "properties" in node:
            asked = {n: field for n, field in node["properties"].items() if "readOnly" not in field}
            fields = {name: resolved(field) for name, field in asked.items()}
            closed = {"required": list(fields), "additionalProperties": False}
            return {"type": "object", "properties": fields, **closed}
        if "items" in node:
            return {"type": "array", "items": resolved(node["items"])}
        if "enum" in node:
            return {"type": "string", "enum": node["enum"]}
        return {"type": node["type"]}

    return resolved(schema)


def parse(answer: str, shape: type[Shape]) -> Shape:
    """A reply is paid for, so all of it that fits is used. Of several objects, the last counts."""
    kind = inspect.type_info(shape)
    names = {field.encode_name for field in cast(inspect.StructType, kind).fields}
    for value in reversed([found for found in _objects(answer) if names & found.keys()]):
        with contextlib.suppress(msgspec.ValidationError, RecursionError):
            return cast(Shape, _fitted(value, kind))
    raise ModelError("the model's reply was not in the form asked for", "reply")


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder, position, false_starts = json.JSONDecoder(strict=False), 0, 0
    while false_starts < _MOST_FALSE_STARTS and (start := _OBJECT_START.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position, false_starts = start.end(), false_starts + 1
        else:
            yield value


def _fitted(value: Any, kind: inspect.Type) -> Any:
    """The value in the type asked for, forgiving the slips that models make."""
    match kind, value:
        case inspect.StructType(cls=shape, fields=fields), dict():
            given = [field for field in fields if value.get(field.encode_name) is not None]
            fitted = {f.encode_name: _fitted(value[f.encode_name], f.type) for f in given}
            return msgspec.convert(fitted, shape, strict=False)
        case inspect.StructType(), _:
            raise msgspec.ValidationError("expected an object")
        case inspect.ListType(item_type=item), list():
            return _fitting_items(value, item)
        case inspect.ListType(item_type=inspect.StrType() as item), str():
            return _fitting_items([value] if value else [], item)
        case inspect.LiteralType(values=choices), str():
            return next((c for c in choices if str(c).lower() == value.strip().lower()), None)
        case inspect.StrType(), int() | float():
            return str(value)
        case _, str():
            return value.encode(errors="replace").decode()  # half an emoji could not be stored
    return value


def _fitting_items(values: list[Any], kind: inspect.Type) -> list[Any]:
    """One bad item does not cost the others."""
    items = []
    for value in values:
        with contextlib.suppress(msgspec.ValidationError):
            items.append(_fitted(value, kind))
    if values and not items:
        raise msgspec.ValidationError("no item fits")
    return items
