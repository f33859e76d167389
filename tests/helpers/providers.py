"""Providers and proxies on loopback, and a PATH that holds no `claude` but the tests' own."""

import contextlib
import json
import os
import shutil
import socket
import socketserver
import threading

from rig.stub_api import text, tool

from helpers.distilling import echo, echoed_notes

PLAN = "dummy-login-of-the-plan"


def isolate(sandbox, proxy):
    """Whatever is not on loopback ends at the proxy, and no cloud's metadata is looked up."""
    folder = sandbox.root / "bin"
    folder.mkdir()
    for name in "git", "sleep", "env", "touch", "cat", "openssl":
        (folder / name).symlink_to(shutil.which(name))
    variables = {
        "PATH": str(folder),
        "HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}",
        "NO_PROXY": "127.0.0.1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "METADATA_SERVER_DETECTION": "none",
    }
    sandbox.env |= variables
    os.environ.update(variables)
    return variables


def log_in(sandbox):
    """A made-up plan login, where the client keeps it on Linux."""
    login = {"accessToken": PLAN, "expiresAt": 4102444800000, "scopes": ["user:inference"]}
    write_json(sandbox.home / ".claude/.credentials.json", {"claudeAiOauth": login})


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def is_ours(request):
    return request.contains('{\\"n\\": 0')


def model(request):
    """Answers a session with a word, and a distiller with the user's turns."""
    if not is_ours(request):
        return text("OK.")
    if "StructuredOutput" in request.tool_names:
        return tool("StructuredOutput", **echoed_notes(request))
    return echo(request)


def credentials(request):
    """A signature changes with every request."""
    bearer = request.headers.get("authorization", "").partition(", SignedHeaders")[0]
    return request.headers.get("x-api-key", ""), bearer


class Socks(socketserver.ThreadingTCPServer):
    """SOCKS5 without a password. It leads to one port of this machine, whatever name is asked."""

    daemon_threads = True

    def __init__(self, target=None):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.target, self.asked, self.port = target, [], self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()


class _Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        if self.request.recv(512)[:1] != b"\x05" or not self.server.target:
            return
        self.request.sendall(b"\x05\x00")
        self.server.asked.append(self.request.recv(512)[5:-2].decode(errors="replace"))
        self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.server.target)) as onward:
            threading.Thread(target=_copy, args=(onward, self.request), daemon=True).start()
            _copy(self.request, onward)


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
