"""ADRs, auto memory and front matter as people and models really write them."""

import json

import pytest

from claude_mem_hooks import paths
from claude_mem_hooks.importers import importing, sources


def take(memory, path):
    return importing.run(memory.workspace, sources.read(memory.workspace, path))


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


AUTO_MEMORY = {
    "MEMORY.md": "# Memory\n\n- [Db](db/MEMORY.md) — indexed\n\n## Build\n\n"
    "```sh\n# not a heading\nmake fast\n```\n\n## Me\n\n- Is on leave in May.\n",
    "db/MEMORY.md": "# Db\n\n- [Pool](pool.md) — indexed\n- `old.md`: indexed\n",
    "db/pool.md": "The pool holds 20 connections.",
    "user/role.md": "Is a data scientist.",
}


@pytest.mark.parametrize("place", ["moved", "inside notes"])
def test_auto_memory_gives_its_facts_and_shares_nothing(sandbox, repo, memory, place):
    source = write(sandbox.home / "notes/mine", AUTO_MEMORY).parent
    if place == "moved":
        setting = json.dumps({"autoMemoryDirectory": "~/notes/mine"})
        source = write(paths.claude_folder(), {"settings.json": setting})
    shelves = sorted(card.shelf for card in take(memory, source).imported)
    assert shelves == ["personal", "private", "private", "private"]
    texts = "\n".join(card.text for card in memory.cards())
    assert "# not a heading\nmake fast" in texts
    assert "indexed" not in texts
    assert repo.git("status", "--porcelain") == ""
    assert take(memory, source).imported == []
