"""What earlier imports made of each note, so that an edit on either side gives no double."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.importers.arrival import Arrival, content_hash
from claude_mem_hooks.workspace import Workspace


class Earlier(NamedTuple):
    id: str
    content_hash: str
    said: str  # the digest of the record's text, redacted


class Ledger:
    """It holds only digests, so a forgotten card leaves no words here."""

    def __init__(self, workspace: Workspace) -> None:
        self._file = workspace.home.state / "projects" / workspace.project.id / "imports.json"
        try:
            self._lines = msgspec.json.decode(self._file.read_bytes(), type=dict[str, Earlier])
        except (FileNotFoundError, msgspec.DecodeError):
            self._lines = {}

    def look_up(self, arrivals: Iterable[Arrival], ids: Iterable[str]) -> dict[Arrival, Earlier]:
        """For the arrivals whose earlier card is still among `ids`."""
        present = {files.digest(card_id): card_id for card_id in ids}
        lines = ((arrival, self._lines.get(_origin(arrival))) for arrival in arrivals)
        return {
            arrival: line._replace(id=present[line.id])
            for arrival, line in lines
            if line and line.id in present
        }

    def save(self, ids: Mapping[Arrival, str], written: Collection[Arrival]) -> None:
        reused = {files.digest(ids[arrival]) for arrival in written}
        lines = {origin: line for origin, line in self._lines.items() if line.id not in reused}
        lines |= {
            _origin(a): Earlier(files.digest(card_id), content_hash(a.card), files.digest(a.text))
            for a, card_id in ids.items()
            if a.record.origin
        }
        if lines != self._lines:
            files.write_atomically(self._file, msgspec.json.encode(lines))


def _origin(arrival: Arrival) -> str:
    return files.digest(f"{arrival.shelf.is_personal} {arrival.record.origin}")
