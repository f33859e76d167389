"""The `claude-cli` distiller's call: the user's own `claude -p`, on their plan."""

import json
import os
import shutil
import subprocess
import tempfile
from typing import Any

import msgspec

from claude_mem_hooks.db import accounts
from claude_mem_hooks.distill.llm.calls import ModelError, Question, Usage, http_error

_SWITCHES = (
    *("-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--no-session-persistence"),
    *("--output-format", "json"),
)


class _Result(msgspec.Struct):
    is_error: bool = False
    api_error_status: int | None = None
    terminal_reason: str | None = None
    result: str | None = None
    structured_output: Any = None
    usage: dict[str, Any] = {}


def find_client() -> str | None:
    """On the session's PATH, or else the very program that ran the session."""
    return shutil.which("claude") or shutil.which(os.environ.get("CMH_CLIENT") or "claude")


def call(question: Question, usage: Usage) -> str:
    result = _run(question)
    read = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    usage.read = sum(result.usage.get(name) or 0 for name in read)
    usage.written = result.usage.get("output_tokens") or 0
    if not result.is_error and result.structured_output is not None:
        return json.dumps(result.structured_output)
    said = (result.result or "").lower() if result.is_error else ""
    if result.terminal_reason == "prompt_too_long":
        raise http_error(413, "")
    if result.api_error_status == 429 or ("limit" in said and "reset" in said):
        raise ModelError("the plan's usage limit is reached", "limit")
    if result.api_error_status:
        raise http_error(result.api_error_status, said)
    if "not logged in" in said:
        raise ModelError("`claude` is not logged in", "rejected")
    raise ModelError("`claude -p` gave no structured answer", "outage" if said else "reply")


def _run(question: Question) -> _Result:
    if not (client := find_client()):
        raise ModelError("`claude` is not on the session's PATH", "outage")
    arguments = (
        *("--model", question.model, "--system-prompt", question.system),
        *("--json-schema", json.dumps(question.schema)),
    )
    try:
        # An empty folder of our own, so no project's settings or files come into play.
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                [client, *_SWITCHES, *arguments],
                input=question.prompt.encode(),
                capture_output=True,
                cwd=folder,
                env=_environment(question),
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


def _environment(question: Question) -> dict[str, str]:
    """No key goes in: with one, the client would bill it instead of the plan."""
    inherited = accounts.needed_from(os.environ)
    quieting = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER")
    return {
        **{name: value for name, value in inherited.items() if name not in accounts.KEYS},
        **{name: os.environ[name] for name in ("HOME", "USER", "TMPDIR") if name in os.environ},
        **dict.fromkeys(quieting, "1"),
        "CMH_DISABLE": "1",
        "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or an `@path` in the conversation sends that file
        "CLAUDE_CODE_MAX_RETRIES": "1",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(question.max_tokens),
    }
