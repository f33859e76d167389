"""A card's `when`: the commands and files at which it is due."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.text.tokens import concept, stem

Words = tuple[str, ...]

# A hook's text arrives after its tool has run, so a card is also due at the step before.
_NEXT_STEP: dict[Words, Words] = {
    ("git", "add"): ("git", "commit"),
    ("git", "diff"): ("git", "commit"),
    ("git", "commit"): ("git", "push"),
    ("git", "push"): ("gh", "pr", "create"),
}
_HEREDOC = re.compile(r"<<-?\s?['\"]?(\w+)['\"]?([^\n]*)\n(?:.*?\n)??\s?\1\b", re.DOTALL)
_QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"", re.DOTALL)
_SEPARATOR = re.compile(r"[;&|\n(){}`]")
_GIT_OPTIONS = re.compile(r"\bgit(?: +(?:-[Cc] +\S+|--[\w-]+(?:=\S+)?))+")
# Words that run the command after them.
_RUNNER = re.compile(
    r"(?:\w+=\S*|sudo|env|time|nice|nohup|xargs|if|then|do|timeout \S+|npx|bunx|uvx|bash|sh"
    r"|(?:uv|poetry|pipenv|pdm|hatch) run|(?:pnpm|yarn|npm|bundle) exec|python[\d.]* -m) "
)
_LONGEST_LINE, _LONGEST_PREFIX, _MOST_RUNNERS = 8000, 12, 4


class Activities:
    """An entry may be a command or a file, as `deploy.sh` is, so each is tried as both."""

    def __init__(self, cards: Iterable[StoredCard]) -> None:
        self._by_entry: dict[str, list[StoredCard]] = defaultdict(list)
        for stored in cards:
            for entry in stored.card.when:
                self._by_entry[entry].append(stored)
        self._by_prefix: dict[Words, list[StoredCard]] = defaultdict(list)
        self._by_verb: dict[str, list[StoredCard]] = defaultdict(list)
        for entry, listing in self._by_entry.items():
            prefix = _words(entry.removesuffix(" *").removesuffix(":*"))
            self._by_prefix[prefix] += listing
            if prefix and prefix[-1].isalpha() and not _is_glob(entry):
                self._by_verb[concept(stem(prefix[-1].lower()))] += listing

    def at_command(self, line: str) -> set[StoredCard]:
        return self._starting(_commands(line)) if self._by_entry else set()

    def after_command(self, line: str) -> set[StoredCard]:
        """Those that list the command which usually comes next."""
        following = (
            (*words[:place], *_NEXT_STEP[step])
            for words in (_commands(line) if self._by_entry else ())
            for place in range(2)
            if (step := words[place : place + 2]) in _NEXT_STEP
        )
        return self._starting(following)

    def at_file(self, path: str) -> set[StoredCard]:
        entries = (entry for entry in self._by_entry if path and _covers(entry, path))
        return {stored for entry in entries for stored in self._by_entry[entry]}

    def asked_for(self, words: Iterable[str]) -> set[StoredCard]:
        """A request such as "commit it" or "提交" asks for `git commit`."""
        return {stored for word in words for stored in self._by_verb.get(concept(word), ())}

    def _starting(self, commands: Iterable[Words]) -> set[StoredCard]:
        prefixes = (words[: size + 1] for words in commands for size in range(len(words)))
        return {stored for prefix in prefixes for stored in self._by_prefix.get(prefix, ())}


def comes_in_time(entry: str) -> bool:
    """Whether a hook fires before this happens: at the step before, or when the file is read."""
    words = _words(entry)
    return _is_glob(entry) or any(words[-len(step) :] == step for step in _NEXT_STEP.values())


def _is_glob(entry: str) -> bool:
    return " " not in entry and any(mark in entry for mark in "*/.")


def _covers(entry: str, path: str) -> bool:
    """As in .gitignore, a pattern with no slash holds in every folder."""
    pattern = entry.removeprefix("./").removeprefix("/")
    if "/" not in entry:
        return fnmatchcase(path.rpartition("/")[2], pattern)
    if f"{path}/".startswith(f"{pattern.removesuffix('/')}/"):
        return True
    return fnmatchcase(path, pattern) or fnmatchcase(path, pattern.replace("**/", ""))


def _commands(line: str) -> Iterator[Words]:
    """Each command of a shell line, with and without its runners, ignoring quoted text."""
    bare = _QUOTED.sub("''", _HEREDOC.sub(r"\2", line[:_LONGEST_LINE]))
    for part in _SEPARATOR.split(_GIT_OPTIONS.sub("git", bare)):
        for _ in range(_MOST_RUNNERS):
            yield (words := _words(part))
            command = " ".join(words)
            if not (runner := _RUNNER.match(command)):
                break
            part = command[runner.end() :]


def _words(command: str) -> Words:
    """The first words, with the program's name in place of its path."""
    words = command.split()[:_LONGEST_PREFIX]
    if words and "=" not in words[0]:
        words[0] = words[0].rpartition("/")[2] or words[0]
    return tuple(words)
