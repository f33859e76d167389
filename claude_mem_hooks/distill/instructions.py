"""The instruction files, such as CLAUDE.md. Claude reads them anyway, so they need no card."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import count_tokens, split_sentences
from claude_mem_hooks.text.similarity import Statement, compare, says_all_of
from claude_mem_hooks.text.tokens import term_counts

_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")
_IMPORT = re.compile(r"(?<!\S)@(\S+?\.(?:md|mdc|txt))(?![\w/])", re.IGNORECASE)
_ITEM_BREAK = re.compile(r"\n\s*\n|\n(?=\s*(?:[-*+#|]|\d+\.) )")
_MOST_BYTES, _MOST_FILES, _LONGEST_ITEM = 200_000, 100, 600
_SENT_TOKENS = 700


class Instructions:
    """Those of a project, with the ones in the folders of the files that a session changed."""

    def __init__(self, root: Path, changed: Iterable[str] = ()) -> None:
        folders = dict.fromkeys([root, *(root / p for path in changed for p in Path(path).parents)])
        found = [folder / name for folder in folders for name in _NAMES]
        found += sorted(root.glob(".claude/rules/**/*.md"))
        self._items = list(dict.fromkeys(_items_in(found, root)))

    def bearing_on(self, conversation: str) -> list[str]:
        """The items that share most with a conversation, in their own order."""
        from rank_bm25 import BM25Plus

        corpus = [list(term_counts(item)) for item in self._items]
        if not any(corpus):
            return []
        said = term_counts(conversation).keys() & {term for terms in corpus for term in terms}
        scores = BM25Plus(corpus, delta=0).get_scores(list(said))
        chosen, room = [], _SENT_TOKENS
        for place in (-scores).argsort():
            room -= count_tokens(self._items[place])
            if room < 0 or scores[place] <= 0:
                break
            chosen.append(place)
        return [self._items[place] for place in sorted(chosen)]

    @cached_property
    def _statements(self) -> list[Statement]:
        """The user's own file counts here, but is never sent."""
        own = files.claude_folder().resolve()
        return list(map(Statement, [*self._items, *_items_in([own / "CLAUDE.md"], own)]))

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
