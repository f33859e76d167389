"""The projects that the page may open. It names them by key, so it can reach no other folder."""

import os

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.memory import Memory
from claude_mem_hooks.text import legible


class Place(msgspec.Struct):
    key: str
    name: str  # empty for personal cards alone


def listed(here: Memory) -> list[Place]:
    """The first is where the command was typed."""
    roots = here.roots()
    names = list(map(os.path.basename, roots))
    return [
        Place(files.digest(root), legible(name if names.count(name) == 1 else root))
        for root, name in zip(roots, names, strict=True)
    ]


def opened(here: Memory, key: str) -> Memory:
    for root in here.roots():
        if key in ("", files.digest(root)):
            return here.at(root)
    raise CmhError("that project is not one of yours, or its folder is gone")
