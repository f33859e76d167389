"""The daemon's entry point. `client` starts it, and hands it its lock and its socket."""

import gc
import os
import socket
import sys
import threading

from claude_mem_hooks.daemon import log_error


def main(lock: int, listener: int) -> None:
    os.ftruncate(lock, 0)
    os.write(lock, str(os.getpid()).encode())  # first of all, so that `daemon stop` finds it
    sys.setswitchinterval(0.001)  # a prompt must not wait long behind background threads
    gc.disable()
    threading.excepthook = lambda failure: log_error(failure.exc_value or Exception())
    try:
        from claude_mem_hooks.daemon.server import Server

        server = Server(lock, socket.socket(fileno=listener))
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
        server.run()
    except Exception as error:  # noqa: BLE001
        log_error(error)
    finally:
        os._exit(0)  # without waiting for background threads


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
