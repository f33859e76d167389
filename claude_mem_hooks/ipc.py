"""How our processes find, start and reach each other.

Every hook imports this file, so it uses built-in modules only.
"""

import _socket
import posix
import sys

NAME = "claude-mem-hooks"
SOCKET, LOCK = "daemon.sock", "daemon.lock"
MAX_REQUEST_BYTES = 64 << 20
# Whatever may be part of the session's account; distill/accounts.py picks from these.
_FORWARDED = tuple(
    b"""ANTHROPIC_ CLAUDE_ PATH USER LOGNAME SSL_CERT_ NODE_EXTRA_CA_CERTS NODE_TLS_ DISABLE_PROMPT_
    AWS_ GOOGLE_ GCLOUD_ GCE_ CLOUDSDK_ CLOUD_ML_ VERTEX_ METADATA_ AZURE_ IDENTITY_ MSI_""".split()
)
_INHERITED = (
    "HOME",
    "USER",  # on macOS, Claude Code finds its login in the keychain by this
    "TMPDIR",
    "TZ",
    *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "STATE", "CACHE")),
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


def pack(operation: str, body: bytes) -> bytes:
    """A request: the operation, the variables that a job may need, an empty field, the body."""
    variables = [
        name + b"=" + value
        for name, value in posix.environ.items()
        if name.startswith(_FORWARDED) or name.endswith((b"_PROXY", b"_proxy"))
    ]
    return b"\0".join([operation.encode(), *variables, b"", body])


def unpack(request: bytes) -> tuple[str, dict[str, str], bytes]:
    head, _, body = request.partition(b"\0\0")
    operation, *variables = head.decode(sys.getfilesystemencoding(), "surrogateescape").split("\0")
    return operation, dict(variable.partition("=")[::2] for variable in variables), body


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


def python_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-X", "utf8", "-m", module, *arguments]


def daemon_command(lock: int, listener: int) -> list[str]:
    return python_command("claude_mem_hooks.daemon", str(lock), str(listener))


def plain_environment() -> dict[str, str]:
    """Nothing of a session, whose keys and tools must not reach another project's work."""
    import os

    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        "PATH": "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin",
        "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin
        "MALLOC_ARENA_MAX": "2",
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # the model is read a tenth faster
    }
