"""The `claude-cli` distiller's call: the user's own `claude -p`, on the session's account."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from claude_mem_hooks.distill import accounts
from claude_mem_hooks.distill.accounts import Account
from claude_mem_hooks.distill.llm.calls import (
    ModelError,
    Question,
    Usage,
    cut_off,
    http_error,
    no_account,
)
from claude_mem_hooks.ipc import plain_environment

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
    usage: dict[str, Any] = {}


def find_client(account: Account) -> str | None:
    """First the program that ran the session: a wrapper on PATH may choose another provider."""
    path = account.variables.get("PATH", "")
    return shutil.which(account.program or "claude", path=path) or shutil.which("claude", path=path)


def call(account: Account, question: Question, usage: Usage) -> str:
    result = _run(account, question)
    read = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    usage.read = sum(result.usage.get(name) or 0 for name in read)
    usage.written = result.usage.get("output_tokens") or 0
    if result.is_error:
        raise _error(account, result)
    if result.structured_output is None:  # a gateway's model may answer in text
        return result.result or ""
    return json.dumps(result.structured_output)


def _error(account: Account, result: _Result) -> ModelError:
    said, status = (result.result or "").lower(), result.api_error_status or 0
    if result.terminal_reason == "prompt_too_long":
        return http_error(413, "")
    if "output token maximum" in said:
        return cut_off()
    if (status == 429 and account.is_login) or ("limit" in said and "reset" in said):
        return ModelError("the plan's usage limit is reached", "limit")
    if account.is_login and (status == 401 or (not status and "/login" in said)):
        return no_account("`claude` is not logged in", "run `/login` in it, or set a key")
    if status or "credit balance" in said:
        return http_error(status, said)
    return ModelError("`claude -p` gave no structured answer", "outage" if said else "reply")


def _run(account: Account, question: Question) -> _Result:
    _check_nothing_overrides(account)
    try:
        # An empty folder of our own, so no project's files come into play.
        with tempfile.TemporaryDirectory() as folder:
            settings = Path(folder, "settings.json")  # not an argument, which any user can see
            settings.write_text(
                json.dumps({**account.helpers, "modelOverrides": account.model_overrides})
            )
            arguments = (
                *("--model", question.model, "--system-prompt", question.system),
                *("--json-schema", json.dumps(question.schema), "--settings", str(settings)),
            )
            done = subprocess.run(
                [find_client(account) or "", *_SWITCHES, *arguments],
                input=question.prompt.encode(),
                capture_output=True,
                cwd=folder,
                env=_environment(account, question),
                timeout=question.seconds,
                check=False,
            )
        return msgspec.json.decode(done.stdout, type=_Result)
    except subprocess.TimeoutExpired:
        raise ModelError("`claude -p` did not answer in time", "timeout") from None
    except (OSError, msgspec.DecodeError):
        raise ModelError(
            "`claude -p` failed to run; is Claude Code up to date?", "outage"
        ) from None


def _check_nothing_overrides(account: Account) -> None:
    """No switch keeps the client from applying the `env` of `.claude.json`."""
    forced = {n: str(v) for n, v in accounts.client_state(account.variables).env.items()}
    for name, value in accounts.identifying(account.variables | forced).items():
        if value != account.variables.get(name, ""):
            raise no_account(f"`.claude.json` would change {name}", "move it to settings.json")


def _environment(account: Account, question: Question) -> dict[str, str]:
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
