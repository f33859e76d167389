"""Answering requests, from hooks and from the command line."""

import os
from collections.abc import Callable
from typing import Any

import msgspec

from claude_mem_hooks import checkout, views
from claude_mem_hooks.daemon.background import Chores
from claude_mem_hooks.daemon.hooks import EVENTS, Hooks
from claude_mem_hooks.daemon.protocol import Reply, Request
from claude_mem_hooks.daemon.supervisor import Supervisor
from claude_mem_hooks.db import projects
from claude_mem_hooks.distill import accounts
from claude_mem_hooks.errors import EXPECTED, cause_of
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search import cache
from claude_mem_hooks.search.host import Host
from claude_mem_hooks.search.runtime import KeywordsOnly, Runtime
from claude_mem_hooks.text import legible
from claude_mem_hooks.workspace import Home

_SEARCH_PATIENCE_SECONDS = 5


class Service:
    def __init__(self, runtime: Runtime, chores: Chores) -> None:
        self.host = Host(Home(), runtime)
        self.supervisor = Supervisor(self.host.home)
        self._hooks = Hooks(self.host, self.supervisor, chores)

    def answer(self, request: Request) -> Reply:
        if request.operation in EVENTS:
            return self._hooks.answer(request)
        arguments = msgspec.json.decode(request.body)
        try:
            memory = Memory.hosted(self.host, checkout.find(arguments.pop("cwd")))
            result = {"result": self._command(request, memory)(**arguments)}
        except EXPECTED as error:
            result = {"error": legible(cause_of(error))}
        return Reply(msgspec.json.encode(result) + b"\n")

    def _command(self, request: Request, memory: Memory) -> Callable[..., Any]:
        """What the command line asks of the daemon, whose index and model are already loaded."""

        def search(**arguments: Any) -> list[views.CardInfo]:
            memory.embed(_SEARCH_PATIENCE_SECONDS)
            return memory.search(**arguments)

        def cards(filter: dict[str, str], limit: int | None) -> list[views.CardInfo]:
            return memory.cards(views.Filter(**filter), limit=limit)

        def drain() -> None:
            account = accounts.of_shell(memory.workspace, request.environment)
            self.supervisor.hold(account, of_shell=True)
            self.supervisor.drain(memory.workspace.project.id)

        def reset() -> None:
            self.host.release_unused(0)
            cache.clear()

        commands: dict[str, Callable[..., Any]] = {
            "search": search,
            "cards": cards,
            "drain": drain,
            "embed": memory.embed,
            "survey": memory.survey,
            "show": memory.show,
            "stats": memory.stats,
            "profile": memory.profile,
            "why": memory.why,
            "reset": reset,
            "projects": lambda: [
                p.root for p in projects.every(memory.workspace.db) if os.path.isdir(p.root)
            ],
            "status": os.getpid,
        }
        return commands[request.operation]


def answer_without_daemon(data: bytes) -> bytes:
    """A hook has no time to load the model; a command has."""
    request = Request.unpack(data)
    runtime = KeywordsOnly() if request.operation in EVENTS else Runtime()
    reply = Service(runtime, Chores()).answer(request)
    reply.afterwards(True)
    return reply.data
