"""Asking a model for structured output, on this process's account and within the daily limit."""

import json
import re
from dataclasses import dataclass, replace
from typing import Literal

from claude_mem_hooks.config import Settings
from claude_mem_hooks.db import jobs
from claude_mem_hooks.distill import accounts
from claude_mem_hooks.distill.accounts import Account
from claude_mem_hooks.distill.llm import claude_cli, shapes
from claude_mem_hooks.distill.llm.calls import ModelError, Question, Usage, no_account
from claude_mem_hooks.distill.llm.shapes import Shape
from claude_mem_hooks.text import count_tokens
from claude_mem_hooks.workspace import Workspace

# Thinking counts as output, so a reply that was cut off is asked for again with more room.
_OUTPUT_TOKENS, _FEWEST_OUTPUT_TOKENS = (8192, 16_384, 32_768), 1024
_ESTIMATE_MARGIN = 1.3
_MAY_MEAN_NO_SUCH_MODEL = (400, 403, 404, 422)
_CLAUDE_MODEL = re.compile(r"claude|opus|sonnet|haiku|fable|^default$|^best$", re.I)
_ONLY_THE_CLIENT_SPEAKS = ("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_CLIENT_CERT")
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
    obstacle = _obstacle_to_api(account)
    if settings.distiller == "api":
        if obstacle:
            raise no_account(obstacle, "`cmh config set distiller auto` goes through `claude`")
        return "api"
    # Some gateways' plans serve only known clients, and a bearer token may be a plan's.
    is_plain_key = not (obstacle or account.gateway or accounts.AUTH_TOKEN in account.variables)
    if settings.distiller == "auto" and is_plain_key:
        return "api"
    if claude_cli.find_client(account):
        return "claude-cli"
    if settings.distiller == "auto" and not obstacle:
        return "api"
    raise no_account("`claude` is not on the PATH", "add it, or set ANTHROPIC_API_KEY")


def _obstacle_to_api(account: Account) -> str:
    needs = [account.cloud, *account.helpers]
    needs += [name for name in _ONLY_THE_CLIENT_SPEAKS if name in account.variables]
    if need := next(filter(None, needs), ""):
        return f"`api` cannot use {need}"
    return "" if account.has_key else f"there is no {accounts.API_KEY}"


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


def ask(
    workspace: Workspace, system: str, prompt: str, shape: type[Shape], seconds: float
) -> Shape:
    chosen = route(workspace)
    models, limits = list(chosen.models), list(_OUTPUT_TOKENS)
    while True:
        schema = shapes.strict_schema(shape)
        question = Question(models[0], system, prompt, schema, limits[0], seconds)
        try:
            return shapes.parse(_call(workspace, chosen, question), shape)
        except ModelError as error:
            if error.kind == "cut off" and limits[1:]:
                del limits[0]
            elif error.status in _MAY_MEAN_NO_SUCH_MODEL and models[1:]:
                del models[0]
            else:
                raise


def _call(workspace: Workspace, chosen: Route, question: Question) -> str:
    if chosen.distiller == "api":
        from claude_mem_hooks.distill.llm.api import call  # the SDK takes seconds to load
    else:
        from claude_mem_hooks.distill.llm.claude_cli import call

    sent = question.system + question.prompt + json.dumps(question.schema)
    reading = int(_ESTIMATE_MARGIN * count_tokens(sent))
    reservation, allowed = _reserve(workspace, chosen, reading, question.max_tokens)
    usage = Usage()
    try:
        return call(chosen.account, replace(question, max_tokens=allowed), usage)
    except ModelError as error:
        if error.kind == "timeout":  # it may have been read and billed
            usage.read = reading
        if error.kind == "cut off" and allowed < question.max_tokens:
            raise _used_up() from None
        raise
    finally:
        jobs.settle_tokens(workspace.db, reservation, usage.read, usage.written)


def _reserve(workspace: Workspace, chosen: Route, reading: int, writing: int) -> tuple[int, int]:
    db, on_a_plan = workspace.db, chosen.account.is_login
    jobs.note_payer(db, on_a_plan=on_a_plan)
    limit = workspace.settings.token_limit(on_a_plan=on_a_plan)
    room = range(_FEWEST_OUTPUT_TOKENS, writing)
    if reserved := jobs.reserve_tokens(db, workspace.project.id, limit, reading, room):
        return reserved
    raise _used_up()


def _used_up() -> ModelError:
    return ModelError("today's `daily_token_limit` is used up", "limit")
