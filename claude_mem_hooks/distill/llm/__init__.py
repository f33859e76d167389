"""Asking a model for structured output, within the daily limit.

The key and the endpoint are those of this process's environment.
"""

import json
from typing import Any, TypeVar

import msgspec

from claude_mem_hooks.db import spending
from claude_mem_hooks.distill.llm.calls import ModelError, Question, Usage
from claude_mem_hooks.text.passages import count_tokens
from claude_mem_hooks.workspace import Workspace

Shape = TypeVar("Shape")
_OUTPUT_TOKENS = range(1024, 8192)
_ESTIMATE_MARGIN = 1.3


def ask(
    workspace: Workspace, system: str, prompt: str, shape: type[Shape], seconds: float
) -> Shape:
    if workspace.settings.distiller == "api":
        from claude_mem_hooks.distill.llm.api import call
    else:
        from claude_mem_hooks.distill.llm.claude_cli import call

    settings, schema = workspace.settings, strict_schema(shape)
    reading = int(_ESTIMATE_MARGIN * count_tokens(system + prompt + json.dumps(schema)))
    reserved = spending.reserve(
        workspace.db, workspace.project.id, settings.token_limit, reading, _OUTPUT_TOKENS
    )
    if reserved is None:
        raise ModelError("today's `daily_token_limit` is used up", "limit")
    reservation, max_tokens = reserved
    usage = Usage()
    try:
        answer = call(Question(settings.model, system, prompt, schema, max_tokens, seconds), usage)
    except ModelError as error:
        if error.kind == "timeout":  # it may have been read and billed
            usage.read = reading
        raise
    finally:
        spending.settle(workspace.db, reservation, usage.read, usage.written)
    try:
        return msgspec.json.decode(answer, type=shape)
    except (msgspec.DecodeError, UnicodeError):
        raise ModelError("the model's reply was not in the form asked for", "reply") from None


def strict_schema(shape: type) -> dict[str, Any]:
    """Structured output wants closed objects; with every field required, none is left to chance."""
    schema = msgspec.json.schema(shape)

    def resolved(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if "properties" in node:
            fields = {name: resolved(field) for name, field in node["properties"].items()}
            closed = {"required": list(fields), "additionalProperties": False}
            return {"type": "object", "properties": fields, **closed}
        if "items" in node:
            return {"type": "array", "items": resolved(node["items"])}
        return (
            {"type": "string", "enum": node["enum"]} if "enum" in node else {"type": node["type"]}
        )

    return resolved(schema)
