"""Keeping `[[links]]` and relative Markdown links right when cards change their names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import unquote

from claude_mem_hooks.db.usage import PERSONAL_PREFIX

_TARGET = re.compile(
    r"(?<=\[\[)(?P<card>[^\[\]|#\n]{1,300})(?=[^\[\]\n]{0,300}\]\])"
    r"|(?<=\]\()[^\s()\[\]:#]{1,600}\.(?:md|markdown)(?=[)# ])"
)


def without_targets(text: str) -> str:
    return _TARGET.sub("", text)


def _last_part(card_id: str) -> str:
    return card_id.rpartition("/")[2]


class Renames:
    def __init__(self, ids: Mapping[str, str]) -> None:
        """`ids` maps each card's id in the source to its id here."""
        self._ids = ids
        namesakes = defaultdict(list)
        for old in ids:
            namesakes[_last_part(old)].append(old)
        self._by_last_part = {part: olds[0] for part, olds in namesakes.items() if len(olds) == 1}

    def id(self, old: str) -> str:
        return self._ids.get(old, old)

    def relinked(self, text: str, holder: str) -> str:
        """`holder` is the former id of the card that has this text."""
        return _TARGET.sub(lambda link: self._target(link, holder), text)

    def leads_alike(self, text: str, holder: str, other: str) -> bool:
        """Whether the other text's links are this one's, from before or after the renaming."""
        pairs = zip(_TARGET.finditer(text), _TARGET.finditer(other), strict=False)
        return all(theirs[0] in (ours[0], self._target(ours, holder)) for ours, theirs in pairs)

    def _target(self, link: re.Match[str], holder: str) -> str:
        return self._card(link[0]) if link["card"] else self._file(link[0], holder)

    def _card(self, target: str) -> str:
        name = target.strip().removesuffix(".md")
        new = self._ids.get(name) or self._ids.get(self._by_last_part.get(name, ""))
        return target if new is None or name in (new, _last_part(new)) else new

    def _file(self, target: str, holder: str) -> str:
        prefix = PERSONAL_PREFIX * holder.startswith(PERSONAL_PREFIX)
        stem = unquote(target).rpartition(".")[0]
        old = posixpath.normpath(posixpath.join(_folder(holder), stem))
        new, here = self._ids.get(prefix + old), self.id(holder)
        if new is None or new.startswith(PERSONAL_PREFIX) != here.startswith(PERSONAL_PREFIX):
            return target
        path = posixpath.relpath(f"/{new.removeprefix(PERSONAL_PREFIX)}.md", f"/{_folder(here)}")
        unchanged = path == posixpath.normpath(unquote(target)) or (new, here) == (old, holder)
        return target if unchanged else path.replace(" ", "%20")


def _folder(card_id: str) -> str:
    return posixpath.dirname(card_id.removeprefix(PERSONAL_PREFIX))
