"""What every request must pass, and what every response tells the browser."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
