"""Requests as `hook.pack` writes them, and replies."""

import os
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    operation: str
    environment: dict[str, str]
    body: bytes

    @classmethod
    def unpack(cls, data: bytes) -> "Request":
        head, _, body = data.partition(b"\0\0")
        operation, *variables = os.fsdecode(head).split("\0")
        return cls(operation, dict(variable.partition("=")[::2] for variable in variables), body)


@dataclass(frozen=True)
class Reply:
    data: bytes = b""
    # Work that the caller need not wait for. It is told whether the reply got through.
    afterwards: Callable[[bool], None] = lambda delivered: None
