"""Failures that the user can act on."""

import sqlite3
from collections.abc import Sequence


class CmhError(Exception):
    """An expected failure. Its message names the cause and is shown to the user as it is."""


class SideEffectsError(CmhError):
    """An action was stopped, because it would also change which other cards are recalled."""

    def __init__(self, effects: Sequence[object]) -> None:
        super().__init__("this would change which other cards are recalled")
        self.effects = effects


EXPECTED = (CmhError, OSError, sqlite3.Error)


def cause_of(error: Exception) -> str:
    match error:
        case sqlite3.Error():
            return f"the state database cannot be used ({error}); see docs/troubleshooting.md"
        case OSError(filename=str(name)):
            return f"{name}: {error.strerror}"
        case FileNotFoundError():  # only getcwd fails so without a name
            return "the current folder no longer exists"
    return str(error)
