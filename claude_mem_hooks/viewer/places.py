"""The projects that the page may open. It names them by key, so it can reach no other folder."""

import os

import msgspec

from claude_mem_hooks import checkout, files
from claude_mem_hooks.checkout import Checkout
from claude_mem_hooks.db import projects
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.search.host import Host
from claude_mem_hooks.text import legible

_PERSONAL = "personal"
_INDEX_KEPT_SECONDS = 600


class Place(msgspec.Struct):
    key: str
    name: str  # empty for personal cards alone


class Places:
    def __init__(self, host: Host, here: Checkout | None) -> None:
        self._host, self._here = host, here

    def listed(self) -> list[Place]:
        """The first is where the command was typed."""
        checkouts = self._checkouts()
        names = [found.root.name for found in checkouts.values() if found]
        return [
            Place(key, _name(found, names) if found else "") for key, found in checkouts.items()
        ]

    def memory(self, key: str) -> Memory:
        checkouts = self._checkouts()
        if key and key not in checkouts:
            raise CmhError("that project is not one of yours, or its folder is gone")
        return Memory.hosted(self._host, checkouts.get(key, self._here))

    def release_unused(self) -> None:
        self._host.release_unused(_INDEX_KEPT_SECONDS)

    def _checkouts(self) -> dict[str, Checkout | None]:
        roots = sorted(p.root for p in projects.every(self._host.home.db) if os.path.isdir(p.root))
        every = [self._here, *map(checkout.find, roots), None]
        return {files.digest(str(found.root)) if found else _PERSONAL: found for found in every}


def _name(found: Checkout, names: list[str]) -> str:
    name = found.root.name if names.count(found.root.name) == 1 else str(found.root)
    return legible(name)
