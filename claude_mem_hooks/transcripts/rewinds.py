"""Finds the records that a rewind left behind.

A rewind shows as two prompts that follow the same point of the conversation. Parallel tool calls
branch too, but not at a prompt.
"""

from array import array

from msgspec import UNSET

from claude_mem_hooks.transcripts.records import Record

_NO_PARENT = -1


class History:
    """The conversation as a tree. A parent always has the lower number, so there is no cycle."""

    def __init__(self) -> None:
        self._parents = array("i")
        self._prompts = array("i")
        self._nodes: dict[str, int] = {}
        self._unseen: dict[str, int] = {}  # parents that were skipped, or lie before a tail
        self._roots: dict[str, int] = {}  # by session

    def __contains__(self, uuid: str) -> bool:
        return uuid in self._nodes

    def add(self, record: Record, *, is_prompt: bool, is_step: bool) -> int:
        """Return the record's node. Bookkeeping between two steps shares the earlier one's."""
        node = self._parent_of(record)
        if is_prompt or is_step or record.parent_uuid is None:
            node = self._new_node(node)
        if is_prompt:
            self._prompts.append(node)
        if record.uuid:
            self._nodes[record.uuid] = node
        return node

    def abandoned(self) -> bytearray:
        """A flag for each node. Nothing can be added afterwards."""
        self._nodes.clear()  # the largest part, and of no more use
        flags = bytearray(len(self._parents))
        for prompt in self._abandoned_prompts():
            flags[prompt] = True
        for node, parent in enumerate(self._parents):
            if parent != _NO_PARENT and flags[parent]:
                flags[node] = True
        return flags

    def _abandoned_prompts(self) -> list[int]:
        """Of prompts with one parent, all but the one whose branch went on last."""
        latest = self._latest_descendants()
        live = array("i", [0]) * len(latest)
        for prompt in self._prompts:
            parent = self._parents[prompt]
            live[parent] = max(live[parent], latest[prompt])
        roots = set(self._roots.values())
        return [
            prompt
            for prompt in self._prompts
            if latest[prompt] < live[self._parents[prompt]]
            # Prompts with neither parent nor child come from a writer that links nothing.
            and not (self._parents[prompt] in roots and latest[prompt] == prompt)
        ]

    def _latest_descendants(self) -> "array[int]":
        latest = array("i", range(len(self._parents)))
        for node in reversed(range(len(latest))):
            parent = self._parents[node]
            if parent != _NO_PARENT and latest[node] > latest[parent]:
                latest[parent] = latest[node]
        return latest

    def _parent_of(self, record: Record) -> int:
        previous = len(self._parents) - 1
        uuid = record.parent_uuid or record.logical_parent_uuid
        if not uuid:
            if record.parent_uuid is UNSET:
                return self._new_node(previous)
            return self._stand_in(self._roots, record.session_id, _NO_PARENT)
        node = self._nodes.get(uuid)
        return self._stand_in(self._unseen, uuid, previous) if node is None else node

    def _stand_in(self, known: dict[str, int], name: str, parent: int) -> int:
        if name not in known:
            known[name] = self._new_node(parent)
        return known[name]

    def _new_node(self, parent: int) -> int:
        self._parents.append(parent)
        return len(self._parents) - 1
