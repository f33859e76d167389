"""Asking a model for structured output, on this process's account and within the daily limit."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, cast

import msgspec
from msgspec import inspect

from claude_mem_hooks.config import Settings
from claude_mem_hooks.db import jobs
from claude_mem_hooks.distill import accounts
from claude_mem_hooks.distill.accounts import API_KEY, AUTH_TOKEN, Account
from claude_mem_hooks.distill.calls import ModelError as ModelError
from claude_mem_hooks.distill.calls import Question, call_api, call_client, find_client, no_account
from claude_mem_hooks.text import count_tokens
from claude_mem_hooks.workspace import Workspace

Shape = TypeVar("Shape")
# Thinking counts as output, so a reply that was cut off is asked for again with more room.
_OUTPUT_TOKENS, _FEWEST_OUTPUT_TOKENS = (8192, 16_384, 32_768), 1024
_ESTIMATE_MARGIN = 1.3
_TEST_SECONDS = 60
_MAY_MEAN_NO_SUCH_MODEL = (400, 403, 404, 422)
_CLAUDE_MODEL = re.compile(r"claude|opus|sonnet|haiku|fable|^default$|^best$", re.I)
_NEEDS_THE_CLIENT = ("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_CLIENT_CERT")
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_FALSE_STARTS = 50
_FROM_A_SHELL = "run `cmh process --pending --this-key` in a shell that has an account"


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
        raise no_account("the daemon no longer holds the session's", _FROM_A_SHELL)
    if account.missing:
        raise no_account(account.missing, f"sign in with `/login`, or {_FROM_A_SHELL}")
    return Route(_distiller(settings, account), account, _models(settings, account))


def _distiller(settings: Settings, account: Account) -> Literal["api", "claude-cli"]:
    blocker = _api_blocker(account)
    if settings.distiller == "api":
        if blocker:
            raise no_account(blocker, "`cmh config set distiller auto` goes through `claude`")
        return "api"
    # Some gateways' plans serve only known clients, and a bearer token may be a plan's.
    is_plain_key = not (blocker or account.gateway or AUTH_TOKEN in account.variables)
    if settings.distiller == "auto" and is_plain_key:
        return "api"
    if find_client(account):
        return "claude-cli"
    if settings.distiller == "auto" and not blocker:
        return "api"
    raise no_account("`claude` is not on the PATH", "add it, or set ANTHROPIC_API_KEY")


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
    call = call_api if chosen.distiller == "api" else call_client
    sent = question.system + question.prompt + json.dumps(question.schema)
    reading = int(_ESTIMATE_MARGIN * count_tokens(sent))
    reservation, allowed = _reserve(workspace, chosen.account, reading, question.max_tokens)
    spent = 0, 0
    try:
        answer = call(chosen.account, replace(question, max_tokens=allowed))
        spent = answer.usage.totals()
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


def _over_the_limit() -> ModelError:
    return ModelError("today's `daily_token_limit` is used up", "limit")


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
