"""`cmh ui`: a server on loopback for the page's files and for `POST /api/OPERATION`."""

import contextlib
import os
import re
import secrets
import socket
import threading
import webbrowser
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
from claude_mem_hooks.errors import EXPECTED, CmhError, cause_of
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import legible
from claude_mem_hooks.viewer.api import Api

_LOOPBACK = "127.0.0.1"
# Any port, since an SSH tunnel may change it. Another name would be DNS rebinding.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_MAX_BODY_BYTES = 4 << 20  # the largest card, with room for JSON's escapes
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


def serve(port: int, *, open_browser: bool) -> NoReturn:
    memory, token = Memory.around(".", embedder="background"), secrets.token_urlsafe(32)
    api = Api(memory)
    routes = [_api_route(api, operation) for operation in api.operations]
    routes += map(_file_route, Path(__file__).with_name("static").iterdir())
    app = _guarded(Starlette(routes=routes), token)
    config = uvicorn.Config(
        app, log_level="error", lifespan="off", ws="none", proxy_headers=False, server_header=False
    )
    with _listen(port) as listener, contextlib.suppress(KeyboardInterrupt):
        # A fragment is never sent, so the token reaches no log and no other site.
        link = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/#token={token}"
        print(f"{link}\nWhoever has this link can change your cards. Ctrl-C stops.", flush=True)
        if open_browser:
            _open_in_browser(link)
        # Load the index while the browser starts.
        threading.Thread(target=_answer, args=[api, "overview", b"{}"], daemon=True).start()
        uvicorn.Server(config).run([listener])
    os._exit(0)  # an orderly exit would abort on a thread that is still embedding


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CmhError(f"cannot listen on port {port} ({cause}); try without --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _open_in_browser(link: str) -> None:
    """Through a private file, since every user of the machine can read a browser's arguments."""
    path = files.private_folder(files.state_folder()) / "viewer.html"
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={link}">'
    files.write_atomically(path, page, mode=0o600)
    os.environ.pop("TERM", None)  # or a machine without a desktop would start lynx
    threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()


def _api_route(api: Api, operation: str) -> Route:
    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(_answer, api, operation, await request.body())

    return Route(f"/api/{operation}", endpoint, methods=["POST"], max_body_size=_MAX_BODY_BYTES)


def _answer(api: Api, operation: str, body: bytes) -> Response:
    try:
        result = api.answer(operation, body)
    except EXPECTED as error:
        return _refusal(400 if isinstance(error, CmhError) else 500, cause_of(error))
    return Response(msgspec.json.encode(result), media_type="application/json")


def _refusal(status: int, cause: str) -> Response:
    return JSONResponse({"error": legible(cause)}, status)


def _file_route(path: Path) -> Route:
    """Read in advance: a thread that read the file would wait behind one that loads the index."""
    content = path.read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, media_type=_MEDIA_TYPES.get(path.suffix))

    return Route("/" if path.name == "index.html" else f"/{path.name}", endpoint)


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Check every request, and put the security headers on every response."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        await (_refusal_of(scope, token) or app)(scope, receive, send_with_headers)

    return guard


def _refusal_of(scope: Scope, token: str) -> Response | None:
    """The token comes in a header. A cookie would go to every other port of this machine too."""
    headers = Headers(scope=scope)
    host, offered = headers.get("host", ""), headers.get("authorization", "").encode()
    if not _LOOPBACK_HOST.fullmatch(host):
        return _refusal(403, "this page answers only at 127.0.0.1 and localhost")
    if headers.get("origin") not in (None, f"http://{host}"):
        return _refusal(403, "requests from other sites are refused")
    # Only the page's own files, which hold no data, answer to GET.
    if scope["method"] != "GET" and not secrets.compare_digest(offered, f"Bearer {token}".encode()):
        return _refusal(401, "open the link that `cmh ui` printed")
    return None
