"""Where our files are, and how they are read, written and locked."""

import contextlib
import fcntl
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.ipc import xdg_folder

MEMORY_FOLDER = ".memory"
CONFIG_FILE = "config.yaml"


def user_config() -> Path:
    return Path(xdg_folder("XDG_CONFIG_HOME", ".config"), CONFIG_FILE)


def data_folder() -> Path:
    return Path(xdg_folder("XDG_DATA_HOME", ".local/share"))


def state_folder() -> Path:
    return Path(xdg_folder("XDG_STATE_HOME", ".local/state"))


def storage_folders(storage_root: str) -> tuple[Path, Path]:
    """The folders for personal cards and for the state database."""
    if not storage_root:
        return data_folder(), state_folder()
    root = Path(storage_root).expanduser()
    return root, root / "state"


def error_log() -> Path:
    return state_folder() / "errors.log"


def cache_folder() -> Path:
    return Path(xdg_folder("XDG_CACHE_HOME", ".cache"))


def models_folder() -> Path:
    return cache_folder() / "models"


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def launcher() -> Path:
    return data_folder() / "bin" / "hook"


def is_valid_path(path: str) -> bool:
    """Whether a file could have this name. The system answers any other with an error."""
    raw = path.encode(errors="replace")
    return b"\0" not in raw and len(raw) < 4096 and max(map(len, path.split("/"))) < 256


TEMPORARY_PREFIX = ".cmh-"
Signature = tuple[int, int, int, int]


def decode(data: bytes) -> str:
    """The text of a file as users save it, with `\\n` for every line ending."""
    return decode_exactly(data)[0].replace("\r\n", "\n").replace("\r", "\n")


def decode_exactly(data: bytes) -> tuple[str, str]:
    """The text, and the encoding that writes it back as it was."""
    import charset_normalizer

    # Judged by samples or by language, English with a dash or a Chinese word passes for cp1252.
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "gb18030", "cp1252"],
        threshold=1.0,
        steps=1,
        chunk_size=len(data),
        language_threshold=1.0,
    )
    match = next((m for m in matches if "utf_8" in m.could_be_from_charset), matches.best())
    if match is None:
        raise CmhError("not text in UTF-8, UTF-16, GBK or Windows-1252")
    return str(match), "utf_8_sig" if match.bom and match.encoding == "utf_8" else match.encoding


def digest(data: bytes | str) -> str:
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.blake2b(raw, digest_size=12).hexdigest()


def signature(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def signature_of(path: Path | str) -> Signature | None:
    try:
        return signature(os.stat(path))
    except OSError:
        return None


def is_settled(known: Signature) -> bool:
    """Whether a further change would alter the signature. Within one clock tick it would not."""
    changed = known[3]
    tick = 30_000_000 if changed % 1_000_000_000 else 2_000_000_000
    return time.time_ns() - changed > tick


def write_atomically(path: Path, data: bytes | str, mode: int | None = None) -> None:
    """Readers see the old file or the new one, also after a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{TEMPORARY_PREFIX}{os.urandom(6).hex()}")
    if mode is None and path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
    try:
        with temporary.open("xb") as out:
            if mode is not None:
                os.fchmod(out.fileno(), mode)
            out.write(data.encode() if isinstance(data, str) else data)
            out.flush()
            os.fsync(out.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.stat().st_mode & 0o077:
        path.chmod(0o700)
    return path


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for a lock that the kernel releases when its holder dies."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
