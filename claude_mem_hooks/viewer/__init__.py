"""`cmh ui`: a local page on top of `Memory`, and the server behind it."""

import contextlib
import os
import re
import secrets
import socket
import sqlite3
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from claude_mem_hooks import files
from claude_mem_hooks.errors import EXPECTED, CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.viewer.api import (
    Actions,
    Question,
    brief,
    card_details,
    card_list,
    graph,
    listed,
    opened,
    preview,
    prompts,
    spent,
    waiting,
)

# Any port, since an SSH tunnel may change it. Another name would be DNS rebinding.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


def refusal(status: int, cause: str) -> Response:
    return JSONResponse({"error": cause}, status)


class Guard:
    """The token comes in a header. A cookie would go to every other port of this machine too."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._authorization = app, f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._objection(scope) or self._app)(scope, receive, send_with_headers)

    def _objection(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return refusal(403, "this page answers only at 127.0.0.1 and localhost")
        if headers.get("origin") not in (None, f"http://{host}"):
            return refusal(403, "requests from other sites are refused")
        offered = headers.get("authorization", "").encode()
        # Only the page's own files, which hold no data, answer to GET.
        if scope["method"] != "GET" and not secrets.compare_digest(offered, self._authorization):
            return refusal(401, "open the link that `cmh ui` printed")
        return None


_MOST_BODY_BYTES = 4 << 20  # the largest card, with room for JSON's escapes
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
Operation = Callable[[Memory, Question], object]


def create_app(here: Memory, token: str) -> ASGIApp:
    actions = Actions()
    operations: dict[str, Operation] = {
        "projects": lambda memory, asked: listed(here),
        "overview": lambda memory, asked: memory.overview(),
        "cards": card_list,
        "waiting": waiting,
        "weeks": lambda memory, asked: memory.weeks(asked.filter),
        "graph": graph,
        "card": card_details,
        "change": actions.take,
        "undo": actions.undo,
        "brief": brief,
        "preview": preview,
        "prompts": prompts,
        "spending": spent,
    }

    def answer(operation: Operation, body: bytes) -> Response:
        try:
            asked = msgspec.json.decode(body, type=Question)
            result = operation(opened(here, asked.project), asked)
        except (CmhError, msgspec.DecodeError, UnicodeDecodeError) as error:
            return refusal(400, str(error))
        except (OSError, sqlite3.Error) as error:
            return refusal(500, str(error))
        return Response(msgspec.json.encode(result), media_type="application/json")

    def route(name: str, operation: Operation) -> Route:
        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(answer, operation, await request.body())

        return Route(f"/api/{name}", endpoint, methods=["POST"], max_body_size=_MOST_BODY_BYTES)

    api = [route(name, operation) for name, operation in operations.items()]
    page = [_file_route(path) for path in Path(__file__).with_name("static").iterdir()]
    return Guard(Starlette(routes=[*api, *page]), token)


def _file_route(path: Path) -> Route:
    """From memory: a thread that read the file would queue behind one that loads the index."""
    content = path.read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, media_type=_MEDIA_TYPES.get(path.suffix))

    return Route("/" if path.name == "index.html" else f"/{path.name}", endpoint)


_LOOPBACK = "127.0.0.1"


def serve(memory: Memory, port: int, springboard: Path | None) -> NoReturn:
    """With a `springboard`, a browser is opened through that file."""
    token = secrets.token_urlsafe(32)
    app = create_app(memory, token)
    config = uvicorn.Config(
        app, log_level="error", lifespan="off", ws="none", proxy_headers=False, server_header=False
    )
    with _listen(port) as listener, contextlib.suppress(KeyboardInterrupt):
        # A fragment is never sent, so the token reaches no log and no other site.
        link = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/#token={token}"
        print(f"{link}\nWhoever has this link can change your cards. Ctrl-C stops.", flush=True)
        if springboard:
            _open(link, springboard)
        threading.Thread(target=_load_index, args=[memory], daemon=True).start()
        uvicorn.Server(config).run([listener])
    os._exit(0)  # an orderly exit would abort on a thread that is still embedding


def _load_index(memory: Memory) -> None:
    """While the browser starts. On a failure the page's own request tries again, and reports it."""
    with contextlib.suppress(*EXPECTED):
        memory.overview()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CmhError(f"cannot listen on port {port} ({cause}); try without --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _open(link: str, springboard: Path) -> None:
    """Through a private file, since every user of the machine can read a browser's arguments."""
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={link}">'
    files.write_atomically(springboard, page, mode=0o600)
    os.environ.pop("TERM", None)  # or a machine without a desktop would start lynx
    threading.Thread(target=webbrowser.open, args=[springboard.as_uri()], daemon=True).start()
