"""The thin client: hands a hook's input to the daemon and prints its answer.

This runs under `python -I -S` before every prompt, where importing `os` or `json` would cost more
than the search does. So it uses built-in modules only, until the daemon turns out to be absent.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

NAME = "claude-mem-hooks"
SOCKET = "daemon.sock"
# A little under the promised 1 s and 3 s, which include the interpreter's start.
SECONDS, SECONDS_AT_START = 0.9, 2.8
MAX_REQUEST_BYTES = 64 << 20
# Whatever may be part of the session's account; distill/accounts.py picks from these.
_FORWARDED = tuple(
    b"""ANTHROPIC_ CLAUDE_ PATH USER LOGNAME SSL_CERT_ NODE_EXTRA_CA_CERTS NODE_TLS_ DISABLE_PROMPT_
    AWS_ GOOGLE_ GCLOUD_ GCE_ CLOUDSDK_ CLOUD_ML_ VERTEX_ METADATA_ AZURE_ IDENTITY_ MSI_""".split()
)


def xdg_folder(variable: str, default: str) -> str:
    """Our folder under an XDG base folder. A relative one would lie in the project, so is void."""
    base = posix.environ.get(variable.encode(), b"")
    if not base.startswith(b"/"):
        base = posix.environ[b"HOME"] + b"/" + default.encode()
    return f"{base.decode(sys.getfilesystemencoding(), 'surrogateescape')}/{NAME}"


def run_folder() -> str:
    return xdg_folder("XDG_STATE_HOME", ".local/state") + "/run"


def is_disabled() -> bool:
    return posix.environ.get(b"CMH_DISABLE", b"") not in (b"", b"0")


def switches_folder() -> str:
    return xdg_folder("XDG_STATE_HOME", ".local/state") + "/switches"


def switches_of(transcript: str) -> str:
    return f"{switches_folder()}/{transcript.rpartition('/')[2]}"


def note_switch(state: str, transcript: str) -> None:
    """Note how long a transcript is at the moment when memory goes off, or "on" again."""
    import os

    size = os.path.getsize(transcript) if os.path.isfile(transcript) else 0
    for folder in os.path.dirname(switches_folder()), switches_folder():
        os.makedirs(folder, 0o700, exist_ok=True)
    with open(switches_of(transcript), "ab") as file:
        file.write(os.fsencode(f"{state} {size} {transcript}\0"))


def _stay_off(event: str) -> bytes:
    """The session may be resumed with memory on, and this part must stay out then too."""
    if event in ("start", "prompt"):
        from _json import scanstring

        payload = sys.stdin.buffer.read(MAX_REQUEST_BYTES).decode(errors="replace")
        if (quoted := payload.partition('"transcript_path":')[2].lstrip()).startswith('"/'):
            note_switch("off", scanstring(quoted, 1)[0])
    return b""


def pack(operation: str, body: bytes) -> bytes:
    """A request: the operation, the variables that a job may need, an empty field, the body."""
    variables = [
        name + b"=" + value
        for name, value in posix.environ.items()
        if name.startswith(_FORWARDED) or name.endswith((b"_PROXY", b"_proxy"))
    ]
    return b"\0".join([operation.encode(), *variables, b"", body])


def connect() -> _socket.socket:
    # A socket's address holds about 100 bytes, so it is reached from inside its folder.
    posix.chdir(run_folder())
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    connection.connect(SOCKET)
    return connection


def exchange(connection: _socket.socket, request: bytes, *, wait: bool = True) -> bytes:
    connection.sendall(request)
    connection.shutdown(_socket.SHUT_WR)
    reply = b""
    while wait and (part := connection.recv(65536)):
        reply += part
    return reply


def _answer(event: str) -> bytes:
    request = pack(event, sys.stdin.buffer.read(MAX_REQUEST_BYTES))
    if len(request) > MAX_REQUEST_BYTES:
        return b""
    # These only queue work. Their request waits in the socket even while the daemon starts.
    wait = event not in ("end", "compact")
    try:
        return exchange(connect(), request, wait=wait)
    except OSError:
        from claude_mem_hooks.daemon.launch import connect_or_start

    if connection := connect_or_start():
        return exchange(connection, request, wait=wait)
    import site

    site.main()
    site.addsitedir(__file__.rsplit("/", 2)[0])
    from claude_mem_hooks.daemon.service import answer_without_daemon

    return answer_without_daemon(request)


def _give_up(event: str) -> None:
    if event == "start" and not is_disabled():
        posix.write(1, b'{"systemMessage":"Memory is not ready. If it stays so: cmh doctor"}\n')
    posix._exit(0)


def main(event: str) -> None:
    """Exit 0 in time with one JSON object or nothing, whatever happens."""
    try:
        _signal.signal(_signal.SIGALRM, lambda *_: _give_up(event))
        _signal.setitimer(_signal.ITIMER_REAL, SECONDS_AT_START if event == "start" else SECONDS)
        reply = _stay_off(event) if is_disabled() else _answer(event)
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        if reply.endswith(b"\n"):  # a daemon killed halfway leaves no final newline
            posix.write(1, reply)
    except Exception:  # noqa: BLE001
        _give_up(event)
    finally:
        posix._exit(0)
