"""The thin client: hands a hook's input to the daemon and prints its answer.

This runs under `python -I -S` before every prompt, where importing `os` or `json` would cost more
than the search does. So it uses built-in modules only, until the daemon turns out to be absent.
"""

import _signal  # type: ignore[import-not-found]
import posix
import sys

from claude_mem_hooks import ipc

# A little under the promised 1 s and 3 s, which include the interpreter's start.
SECONDS, SECONDS_AT_START = 0.9, 2.8

xdg_folder = ipc.xdg_folder  # for the launcher, of which users have older copies


def _stay_off(event: str) -> bytes:
    """The session may be resumed with memory on, and this part must stay out then too."""
    if event in ("start", "prompt"):
        from _json import scanstring

        payload = sys.stdin.buffer.read(ipc.MAX_REQUEST_BYTES).decode(errors="replace")
        if (quoted := payload.partition('"transcript_path":')[2].lstrip()).startswith('"/'):
            ipc.note_switch("off", scanstring(quoted, 1)[0])
    return b""


def _answer(event: str) -> bytes:
    request = ipc.pack(event, sys.stdin.buffer.read(ipc.MAX_REQUEST_BYTES))
    if len(request) > ipc.MAX_REQUEST_BYTES:
        return b""
    # These only queue work. Their request waits in the socket even while the daemon starts.
    wait = event not in ("end", "compact")
    try:
        return ipc.exchange(ipc.connect(), request, wait=wait)
    except OSError:
        from claude_mem_hooks.daemon.client import connect_or_start

    if connection := connect_or_start():
        return ipc.exchange(connection, request, wait=wait)
    import site

    site.main()
    site.addsitedir(__file__.rsplit("/", 2)[0])
    from claude_mem_hooks.daemon.server import answer_without_daemon

    return answer_without_daemon(request)


def _give_up(event: str) -> None:
    if event == "start" and not ipc.is_disabled():
        posix.write(1, b'{"systemMessage":"Memory is not ready. If it stays so: cmh doctor"}\n')
    posix._exit(0)


def main(event: str) -> None:
    """Exit 0 in time with one JSON object or nothing, whatever happens."""
    try:
        _signal.signal(_signal.SIGALRM, lambda *_: _give_up(event))
        _signal.setitimer(_signal.ITIMER_REAL, SECONDS_AT_START if event == "start" else SECONDS)
        reply = _stay_off(event) if ipc.is_disabled() else _answer(event)
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        if reply.endswith(b"\n"):  # a daemon killed halfway leaves no final newline
            posix.write(1, reply)
    except Exception:  # noqa: BLE001
        _give_up(event)
    finally:
        posix._exit(0)
