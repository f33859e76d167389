"""Card files on their way in or out."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from claude_mem_hooks.db.usage import PERSONAL_PREFIX
from claude_mem_hooks.errors import CmhError

Place = Literal["project", "private", "pending", "personal", "personal-pending"]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    label: str  # how messages name it
    shelf: Place = "project"
    name: str  # its path on the shelf; after a final `/`, one is made from its title
    text: str
    encoding: str = "utf_8"
    modified: float = 0
    former_name: str = ""  # the path by which its neighbours in the source know it, if another
    origin: str = ""  # where it lives on and may change; empty for a copy such as an export

    @property
    def former_id(self) -> str:
        if self.former_name:
            return self.former_name.rpartition(".")[0]
        return PERSONAL_PREFIX * self.shelf.startswith("personal") + self.name[:-3]


class Skipped(msgspec.Struct):
    record: str
    reason: str


@dataclass
class Batch:
    """What was read from one source."""

    kind: str
    records: list[Record] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def skipping(self, label: str) -> Iterator[None]:
        """A fault in one record is noted, and stops no other."""
        try:
            yield
        except (CmhError, msgspec.ValidationError) as error:
            self._skip(label, str(error))
        except UnicodeError:
            self._skip(label, "holds a character that cannot be written")
        except OSError as error:
            self._skip(label, error.strerror or str(error))

    def _skip(self, label: str, reason: str) -> None:
        shown = (text.encode(errors="backslashreplace").decode() for text in (label, reason))
        self.skipped.append(Skipped(*shown))
