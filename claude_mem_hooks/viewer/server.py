"""Serving the page on loopback until the user stops it."""

import contextlib
import os
import secrets
import socket
import threading
import webbrowser
from pathlib import Path
from typing import NoReturn

import uvicorn

from claude_mem_hooks import files
from claude_mem_hooks.errors import EXPECTED, CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.viewer.app import create_app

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
