"""Where a user's files are, before any setting is read."""

import os
from pathlib import Path

from claude_mem_hooks.hook import xdg_folder

MEMORY_FOLDER = ".memory"
CONFIG_FILE = "config.yaml"


def user_config() -> Path:
    return Path(xdg_folder("XDG_CONFIG_HOME", ".config"), CONFIG_FILE)


def data_folder() -> Path:
    return Path(xdg_folder("XDG_DATA_HOME", ".local/share"))


def state_folder() -> Path:
    return Path(xdg_folder("XDG_STATE_HOME", ".local/state"))


def cache_folder() -> Path:
    return Path(xdg_folder("XDG_CACHE_HOME", ".cache"))


def models_folder() -> Path:
    return cache_folder() / "models"


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def launcher() -> Path:
    return data_folder() / "bin" / "hook"


def is_possible(path: str) -> bool:
    """Whether a file could have this name. The system answers any other with an error."""
    raw = path.encode(errors="replace")
    return b"\0" not in raw and len(raw) < 4096 and max(map(len, path.split("/"))) < 256
