"""What the ways of calling a model have in common."""

from dataclasses import dataclass
from typing import Any, Literal

from claude_mem_hooks.errors import CmhError

# outage and timeout may pass; a bad reply may not recur; a limit lifts; a rejection stands.
Failure = Literal["outage", "timeout", "reply", "limit", "rejected", "too long"]


class ModelError(CmhError):
    def __init__(self, message: str, kind: Failure) -> None:
        super().__init__(message)
        self.kind = kind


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


def http_error(status: int, message: str) -> ModelError:
    """The server's own words are left out: they may repeat the key or the conversation."""
    if status == 413 or (status == 400 and ("too long" in message or "context" in message)):
        return ModelError("the session is too long for the model", "too long")
    causes = {
        401: "the key was refused",
        403: "access was denied",
        404: "no such model or endpoint",
    }
    passing = status in (408, 409, 429) or status >= 500
    cause = causes.get(status, "the service is busy" if passing else "the request was refused")
    return ModelError(f"{cause} (HTTP {status})", "outage" if passing else "rejected")
