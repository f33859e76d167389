"""Running one of our modules in a process of its own. Hooks import this: standard library only."""

import os
import sys

_INHERITED = (
    "HOME",
    "USER",  # on macOS, Claude Code finds its login in the keychain by this
    "TMPDIR",
    "TZ",
    *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "STATE", "CACHE")),
)


def python_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-X", "utf8", "-m", module, *arguments]


def plain_environment() -> dict[str, str]:
    """Nothing of a session, whose keys and tools must not reach another project's work."""
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        "PATH": "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin",
        "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin
        "MALLOC_ARENA_MAX": "2",
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # the model is read a tenth faster
    }
