"""A scripted stand-in for the Messages API: loopback only, standard library only.

    with StubApi([tool("Bash", command="ls"), text("Done.")]) as api:
        ...  # point ANTHROPIC_BASE_URL at api.url
        api.requests  # every request that arrived

Pass a function instead of a list to choose each reply from the request.
"""

from __future__ import annotations

import base64
import json
import re
import struct
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
_MESSAGES = re.compile(r".*(/v1/messages|/invoke(-with-response-stream)?|:(streamR|r)awPredict)")


@dataclass(frozen=True)
class Reply:
    """One answer: content blocks, or an HTTP error when ``status`` is not 200."""

    blocks: Sequence[Json] = ()
    status: int = 200
    error: Json | None = None
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0.0
    stop_reason: str | None = None
    input_tokens: int = 100

    def __add__(self, other: Reply) -> Reply:
        """Join two replies into one message: ``text("Looking.") + tool("Read", ...)``."""
        return Reply([*self.blocks, *other.blocks], delay=self.delay + other.delay)


@dataclass(frozen=True)
class Request:
    path: str
    body: Json
    at: float
    headers: dict[str, str] = field(default_factory=dict)  # with names in lower case

    def contains(self, needle: str) -> bool:
        return needle in json.dumps(self.body, ensure_ascii=False)

    @property
    def tool_names(self) -> list[str]:
        return [t["name"] for t in self.body.get("tools", [])]

    @property
    def asks_for_session_title(self) -> bool:
        """Whether this is the side request with which the interactive client names a session."""
        output_format = self.body.get("output_config", {}).get("format") or {}
        return list(output_format.get("schema", {}).get("properties", {})) == ["title"]


Script = Sequence[Reply] | Callable[[Request], Reply]


def text(value: str, *, delay: float = 0.0) -> Reply:
    return Reply([{"type": "text", "text": value}], delay=delay)


def thinking(value: str) -> Reply:
    return Reply([{"type": "thinking", "thinking": value, "signature": "c3R1Yg=="}])


def tool(name: str, /, **arguments: Any) -> Reply:
    return Reply([{"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": arguments}])


def error(status: int, kind: str, message: str) -> Reply:
    return Reply(status=status, error={"type": kind, "message": message})


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _message(reply: Reply, model: str) -> Json:
    uses_tool = any(block["type"] == "tool_use" for block in reply.blocks)
    return {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": list(reply.blocks),
        "stop_reason": reply.stop_reason or ("tool_use" if uses_tool else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": 20},
    }


def _events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        deltas: list[Json]
        if block["type"] == "tool_use":
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        elif block["type"] == "thinking":
            start = {**block, "thinking": "", "signature": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": block["signature"]},
            ]
        else:
            start = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": block["text"]}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _aws_event(event: Json) -> bytes:
    """One frame of Bedrock's binary event stream."""
    fields = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


class StubApi:
    """Serves ``POST /v1/messages``, also at the paths of gateways, Bedrock, Vertex and Foundry.

    A list script is consumed in order and then answers "OK.". Session-title requests
    are answered on the side and do not consume it.
    """

    def __init__(self, script: Script = (), *, log: Path | None = None) -> None:
        self.requests: list[Request] = []
        self._log = log
        self._lock = threading.Lock()
        self.load(script)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))

    def load(self, script: Script) -> None:
        """Replace what is left of the script."""
        self._script = script if callable(script) else list(script)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> StubApi:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request)
            if self._log:
                with self._log.open("a", encoding="utf-8") as out:
                    out.write(json.dumps(vars(request), ensure_ascii=False) + "\n")
            if callable(self._script):
                return self._script(request)
            if request.asks_for_session_title:
                return text('{"title": "Stub session"}')
            return self._script.pop(0) if self._script else text("OK.")


def _handler_for(api: StubApi) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, format: str, *args: Any) -> None:
            pass

        def do_HEAD(self) -> None:
            self._send(200, "")

        def do_POST(self) -> None:
            raw = self.rfile.read(int(self.headers.get("content-length", 0)))
            route = self.path.partition("?")[0]
            if route == "/v1/messages/count_tokens":
                return self._send(200, json.dumps({"input_tokens": len(raw) // 4}))
            if not _MESSAGES.fullmatch(route):
                return self._send(404, "{}")
            body = json.loads(raw)
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = api.answer(Request(self.path, body, time.time(), headers))
            time.sleep(reply.delay)
            if reply.status != 200:
                payload = json.dumps({"type": "error", "error": reply.error})
                return self._send(reply.status, payload, reply.headers)
            message = _message(reply, body.get("model", "stub"))
            if route.endswith("response-stream"):
                frames = b"".join(map(_aws_event, _events(message)))
                return self._send(
                    200, frames, {"content-type": "application/vnd.amazon.eventstream"}
                )
            if not body.get("stream"):
                return self._send(200, json.dumps(message), reply.headers)
            stream = "".join(
                f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
                for event in _events(message)
            )
            return self._send(200, stream, {**reply.headers, "content-type": "text/event-stream"})

        def _send(
            self, status: int, payload: str | bytes, headers: dict[str, str] | None = None
        ) -> None:
            data = payload.encode() if isinstance(payload, str) else payload
            try:
                self.send_response(status)
                for name, value in {"content-type": "application/json", **(headers or {})}.items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)
            except ConnectionError:
                pass  # the client was killed while it waited

    return Handler
