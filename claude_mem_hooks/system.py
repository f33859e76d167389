"""What differs between Linux, macOS and WSL."""

import ctypes
import sys
from pathlib import Path

import psutil

# On a network's, a virtual machine's or WSL's shared mounts, the other side raises no event here.
_LOCAL_FILE_SYSTEMS = frozenset(
    "bcachefs btrfs ecryptfs ext2 ext3 ext4 f2fs jfs overlay tmpfs xfs zfs".split()
)
_NETWORK_FILE_SYSTEMS = frozenset(
    "9p afpfs afs beegfs ceph cifs drvfs glusterfs gpfs lustre nfs nfs4 smb3 smbfs sshfs vboxsf "
    "virtiofs webdav".split()
)


def process_start(pid: int) -> str:
    """What tells a living process from a later one with the same id; empty when it is gone."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return ""
        if sys.platform != "linux":
            return str(hash(process))  # of the kernel's own time; `create_time` follows the clock
        # Ticks since boot: the wall-clock start time shifts whenever the clock is set.
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except (psutil.Error, OSError, ValueError, OverflowError):
        return ""
    return f"{boot}:{ticks.decode()}"


def has_ordered_events(folder: Path) -> bool:
    """Whether a marker file's event proves that all earlier changes have been reported."""
    return sys.platform == "linux" and _file_system(folder) in _LOCAL_FILE_SYSTEMS


def is_on_a_network(folder: Path) -> bool:
    return _file_system(folder).removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS


def _file_system(folder: Path) -> str:
    types = {Path(m.mountpoint): m.fstype for m in psutil.disk_partitions(all=True)}
    real = folder.resolve()
    return next((types[p] for p in [real, *real.parents] if p in types), "")


def return_freed_memory() -> None:
    """glibc otherwise keeps what a burst of work used and freed."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
