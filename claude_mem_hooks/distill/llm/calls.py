"""What the ways of calling a model have in common."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from claude_mem_hooks.errors import CmhError

# outage and timeout may pass; a bad reply may not recur; a limit lifts; a rejection stands.
Failure = Literal["outage", "timeout", "reply", "limit", "rejected", "too long", "cut off"]
NO_ACCOUNT = "no usable account"
_NO_CREDIT = re.compile(r"credit balance|insufficient.(balance|credit|quota)|余额不足|欠费", re.I)
_TOO_LONG = re.compile(r"too long|context.(length|window|size|limit)|maximum context", re.I)
_CAUSES = {401: "the key was refused", 403: "access was denied", 404: "no such model or endpoint"}


class ModelError(CmhError):
    """`status` is HTTP's, and `wait` the seconds that the server asked for."""

    def __init__(self, message: str, kind: Failure, status: int = 0, wait: float = 0) -> None:
        super().__init__(message)
        self.kind, self.status, self.wait = kind, status, wait


@dataclass(frozen=True)
class Question:
    model: str
    system: str
    prompt: str
    schema: dict[str, Any]
    max_tokens: int
    seconds: float


@dataclass
class Usage:
    read: int = 0
    written: int = 0


def no_account(cause: str, remedy: str) -> ModelError:
    return ModelError(f"{NO_ACCOUNT}: {cause}; {remedy}", "rejected")


def cut_off() -> ModelError:
    return ModelError("the model used up its output before it had answered", "cut off")


def http_error(status: int, message: str, wait: float = 0) -> ModelError:
    """The server's own words are left out: they may repeat the key or the conversation."""
    if status == 402 or _NO_CREDIT.search(message):
        return ModelError("the account's credit balance is too low", "limit")
    if status == 413 or (status == 400 and _TOO_LONG.search(message)):
        return ModelError("the session is too long for the model", "too long")
    if status in (408, 409, 429) or status >= 500:
        return ModelError(f"the service is busy (HTTP {status})", "outage", status, wait)
    cause = _CAUSES.get(status, "the request was refused")
    return ModelError(f"{cause} (HTTP {status})", "rejected", status)
