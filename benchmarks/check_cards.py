"""Checks that each Markdown file of a folder opens as a card, and is recalled by its own title.

    python benchmarks/check_cards.py FOLDER

Use it on notes or decision records that people wrote by hand. The folder is not changed.
"""

import os
import shutil
import sys
from pathlib import Path
from unittest import mock

from rig.sandbox import Sandbox

from claude_mem_hooks import Filter, Memory


def check(folder: Path, sandbox: Sandbox) -> bool:
    sandbox.configure(semantic=False)
    repo = sandbox.repo("notes")
    shutil.copytree(folder, repo.memory)
    memory = Memory(repo.path)
    files, cards = list(folder.rglob("*.md")), memory.cards(Filter(status="all"))
    current = [card for card in cards if card.status != "archived"]
    missed = [card.id for card in current if not is_recalled(memory, card)]
    print(f"{len(files)} files, {len(cards)} cards, {len(current)} of them not archived")
    print(f"Not recalled by their title: {', '.join(missed) or 'none'}")
    return len(cards) == len(files) and not missed


def is_recalled(memory: Memory, card) -> bool:
    return card.id in [recalled.id for recalled in memory.preview(card.title).cards]


if __name__ == "__main__":
    cmh = Path(sys.executable).with_name("cmh")
    with Sandbox(cmh) as sandbox, mock.patch.dict(os.environ, sandbox.env, clear=True):
        sys.exit(not check(Path(sys.argv[1]), sandbox))
