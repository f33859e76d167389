"""Checking a distiller's notes against the conversation and the instruction files."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from claude_mem_hooks import files
from claude_mem_hooks.distill import Fact, Notes
from claude_mem_hooks.distill.local import statements
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import pastes, split_sentences, tokens
from claude_mem_hooks.text.similarity import Statement, compare, says_all_of
from claude_mem_hooks.transcripts import Turn

_SHORTEST_QUOTE = 3
_FEWEST_WORDS, _LEAST_SHARE = 3, 0.7  # of a loose quote, or of the fact's own text
_NUMBER = re.compile(r"\d{3,}")
_INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")
_IMPORT = re.compile(r"(?<!\S)@(\S+?\.(?:md|mdc|txt))(?![\w/])", re.IGNORECASE)
_ITEM_BREAK = re.compile(r"\n\s*\n|\n(?=\s*(?:[-*+#|]|\d+\.) )")
_MOST_BYTES, _MOST_FILES, _LONGEST_ITEM = 200_000, 100, 600


class Grounding:
    """`known` is further text that the distiller was shown, and may have taken values from."""

    def __init__(self, turns: Sequence[Turn], known: str = "") -> None:
        self._turns = turns
        self._said = [_letters(f"{turn.text} {turn.error}") for turn in turns]
        self._everything = " ".join([*self._said, _letters(known)])

    def is_invented(self, notes: Notes) -> bool:
        """Whether it has facts, and none of them comes from the conversation."""
        return bool(notes.facts) and all(self._position(fact) is None for fact in notes.facts)

    def checked(self, notes: Notes) -> Notes:
        """Without the facts that fail the check, and the summary lines that retell them."""
        verdicts = [(fact, self._checked(fact)) for fact in notes.facts]
        refused = [Statement(fact.text) for fact, kept in verdicts if not kept]

        def allowed(lines: Iterable[str]) -> list[str]:
            proven = filter(self._is_proven, lines)
            return [line for line in proven if not Statement(line).retells(refused)]

        summaries = [
            replace(
                summary,
                title="".join(allowed([summary.title])),
                goal="".join(allowed([summary.goal])),
                outcome="".join(allowed([summary.outcome])),
                decisions=allowed(summary.decisions),
                next_steps=allowed(summary.next_steps),
            )
            for summary in notes.summaries
        ]
        return Notes(summaries, [kept for _, kept in verdicts if kept])

    def _checked(self, fact: Fact) -> Fact | None:
        if (position := self._position(fact)) is None:
            return None
        turn, kind = self._turns[position], fact.type
        is_own = turn.kind == "user" and _is_supported_by(fact, pastes.removed(turn.text))
        # A script speaks as the user, but has no preferences, and its orders are for one run.
        is_script = turn.kind == "user" and turn.unattended
        if is_script and not (is_own and statements.asks_to_remember(turn.text)):
            if _is_supported_by(fact, " ".join(statements.orders_in(turn.text))):
                return None
            is_own = False
        if kind == "preference" and not is_own:
            return None
        if kind == "preference" and is_script:  # it asked to have this remembered
            kind = "constraint"
        return replace(
            fact,
            turn=position,
            told=is_own,
            type="fact" if kind == "constraint" and not is_own else kind,
            is_proven=self._is_proven(fact.text),
            files=list(filter(self._was_said, fact.files)),
        )

    def _is_proven(self, text: str) -> bool:
        """`Message.Parse` may have been said as `Message` and `Parse`."""
        names = filter(_is_code, tokens.identifiers(text))
        parts = (part for name in names for part in re.split(r"[./:]+", name))
        return all(map(self._was_said, [*_NUMBER.findall(text), *parts]))

    def _was_said(self, value: str) -> bool:
        return _letters(value) in self._everything

    def _position(self, fact: Fact) -> int | None:
        """The turn that supports a fact. Models miscount, so their number only breaks a tie."""
        if not fact.text.strip():
            return None
        holders = [n for n, said in enumerate(self._said) if _quotes(fact, said)]
        if not holders:  # small models paraphrase
            claims = _claims(fact)
            holders = [n for n, words in enumerate(self._words) if _covers(words, claims)]
        return min(holders, key=lambda position: abs(position - fact.turn), default=None)

    @cached_property
    def _words(self) -> list[set[str]]:
        return [set(tokens.words(f"{turn.text} {turn.error}")) for turn in self._turns]


def _is_supported_by(fact: Fact, text: str) -> bool:
    return _quotes(fact, _letters(text)) or _covers(set(tokens.words(text)), _claims(fact))


def _quotes(fact: Fact, letters: str) -> bool:
    quote = _letters(fact.quote)
    return len(quote) >= _SHORTEST_QUOTE and quote in letters


def _claims(fact: Fact) -> list[set[str]]:
    claims = (set(tokens.words(text)) for text in (fact.quote, fact.text))
    return [claim for claim in claims if len(claim) >= _FEWEST_WORDS]


def _covers(words: set[str], claims: list[set[str]]) -> bool:
    return any(len(claim & words) >= _LEAST_SHARE * len(claim) for claim in claims)


def _is_code(identifier: str) -> bool:
    """Not `read/write` or `out-of-date`, which a model may well coin."""
    return "_" in identifier or "." in identifier


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", tokens.fold(text).lower())


class Instructions:
    """What CLAUDE.md and its like say. Claude reads them anyway, so it needs no card.

    They are the project's, and those in the folders of the files that a session changed.
    """

    def __init__(self, root: Path, changed: Iterable[str] = ()) -> None:
        folders = dict.fromkeys([root, *(root / p for path in changed for p in Path(path).parents)])
        found = [folder / name for folder in folders for name in _INSTRUCTION_FILES]
        found += sorted(root.glob(".claude/rules/**/*.md"))
        self.items = list(dict.fromkeys(_items_in(found, root)))

    @cached_property
    def _statements(self) -> list[Statement]:
        """With the user's own file, which is not among the `items` that a model may see."""
        own = files.claude_folder().resolve()
        return list(map(Statement, [*self.items, *_items_in([own / "CLAUDE.md"], own)]))

    def cover(self, text: str) -> bool:
        said = Statement(text)
        return any(said.topic <= s.words and says_all_of(s, said) for s in self._statements)

    def contradict(self, text: str) -> bool:
        said = Statement(text)
        return any(compare(said, s) in ("replaces", "conflicts") for s in self._statements)


def _items_in(found: list[Path], root: Path) -> Iterator[str]:
    """Paragraphs and list items, imports included. A repo may point at no file outside it."""
    seen: set[Path] = set()
    for path in found:
        real = Path(os.path.realpath(path))
        if real in seen or len(seen) == _MOST_FILES or not real.is_relative_to(root):
            continue
        if text := _read(real):
            seen.add(real)
            found += (
                path.parent / name for name in _IMPORT.findall(text) if files.is_valid_path(name)
            )
        for item in filter(None, map(str.strip, _ITEM_BREAK.split(text))):
            parts = [item] if len(item) <= _LONGEST_ITEM else split_sentences(item)
            yield from (part.strip()[:_LONGEST_ITEM] for part in parts)


def _read(path: Path) -> str:
    with contextlib.suppress(OSError, CmhError):
        if path.is_file() and path.stat().st_size <= _MOST_BYTES:
            return files.decode(path.read_bytes())
    return ""
