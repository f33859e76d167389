"""The Claude Code processes whose hooks have called."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from claude_mem_hooks import system
from claude_mem_hooks.distill import accounts

_GONE = "gone"


@dataclass(frozen=True)
class Client:
    pid: int = 0  # 0 when the hook did not say
    start: str = _GONE  # tells it from a later process with the same id
    launch: accounts.Launch = field(default_factory=accounts.Launch)


class Clients:
    def __init__(self) -> None:
        self._known: dict[int, Client] = {}

    def __bool__(self) -> bool:
        return bool(self._known)

    def meet(self, environment: Mapping[str, str], *, anew: bool) -> Client:
        """The client that ran a hook with this environment."""
        if not (pid := accounts.client_pid(environment)):
            return Client()
        if anew or not (client := self._known.get(pid)):
            start = system.process_start(pid) or _GONE
            client = self._known[pid] = Client(pid, start, accounts.launch_of(environment))
        return client

    def poll(self, also: Iterable[int]) -> dict[int, str]:
        """Forget those that have gone. Returns each one's start, which is empty for those."""
        known = dict(self._known)
        starts = {pid: system.process_start(pid) for pid in {*known, *also}}
        for pid, client in known.items():
            if starts[pid] != client.start:
                self._known.pop(pid, None)
        return starts
