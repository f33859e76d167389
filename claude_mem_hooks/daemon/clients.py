"""The Claude Code processes whose hooks have called."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from claude_mem_hooks import system

_CLAUDE = re.compile(r"/claude(?:\.exe|/versions/[^/]+)?$")
_GONE = "gone"


@dataclass(frozen=True)
class Client:
    pid: int = 0  # 0 when the hook did not say
    start: str = _GONE  # tells it from a later process with the same id
    variables: dict[str, str] = field(default_factory=dict)  # what a job needs to run it again


class Clients:
    def __init__(self) -> None:
        self._known: dict[int, Client] = {}

    def __bool__(self) -> bool:
        return bool(self._known)

    def meet(self, environment: Mapping[str, str], *, anew: bool) -> Client:
        """The client that ran a hook with this environment."""
        named = environment.get("CLAUDE_PID", "")
        if not (named.isdecimal() and len(named) < 10 and (pid := int(named))):
            return Client()
        if anew or not (client := self._known.get(pid)):
            program = system.executable(pid)
            variables = {"CMH_CLIENT": program} if _CLAUDE.search(program) else {}
            client = self._known[pid] = Client(pid, system.process_start(pid) or _GONE, variables)
        return client

    def poll(self, also: Iterable[int]) -> dict[int, str]:
        """Forget those that have gone. Returns each one's start, which is empty for those."""
        known = dict(self._known)
        starts = {pid: system.process_start(pid) for pid in {*known, *also}}
        for pid, client in known.items():
            if starts[pid] != client.start:
                self._known.pop(pid, None)
        return starts
