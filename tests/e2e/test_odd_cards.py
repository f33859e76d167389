"""One odd card never costs the others their recall, nor any command its answer."""

import json
import os
import tempfile
from pathlib import Path

import msgspec
import pytest
from helpers.odd_values import ODD_VALUES, QUESTION, SOUND_CARD
from rig.sandbox import wait_until

from claude_mem_hooks import Memory, dates, files
from claude_mem_hooks.cards import Card, front_matter
from claude_mem_hooks.importers import exports


def use_in_every_way(memory, odd_id):
    assert "sound" in [card.id for card in memory.preview(QUESTION).cards]
    found = memory.search("payment webhook", limit=1000, all=True)
    assert {"sound", odd_id} <= {card.id for card in found}
    assert all(dates.minute(card.date) for card in found)
    findings = memory.review(use_model=False)
    assert msgspec.json.encode([found, findings, memory.show(odd_id), memory.stats()])
    exported = exports.as_json(memory.export_cards().records)
    assert len(json.loads(exported)["cards"]) == len(found)


@pytest.mark.parametrize("field", [name for name in Card.__struct_fields__ if name != "body"])
def test_any_value_in_a_field(repo, memory, field):
    repo.write_card("sound.md", SOUND_CARD)
    for number, value in enumerate(ODD_VALUES):
        fields = {"files": ["a.py"], "branch": "b", "ttl": 90, field: value}
        front = "".join(f"{name}: {json.dumps(each)}\n" for name, each in fields.items())
        repo.write_card(f"odd-{number}.md", f"---\n{front}---\nPayment {number}.\n")
    use_in_every_way(memory, "odd-2")
    assert memory.update("odd-2", {"importance": 2}).importance == 2


@pytest.mark.parametrize("front", ["a: !%ed%a0%80 b", "? [a]\n: b", "tags: &a [*a]", "a: *b"])
def test_yaml_that_no_card_needs(repo, memory, front):
    repo.write_card("sound.md", SOUND_CARD)
    repo.write_card("odd.md", text := f"---\n{front}\n---\nPayment.\n")
    use_in_every_way(memory, "odd")
    assert front_matter.problems_of(text)


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="most disks cannot hold such a time")
@pytest.mark.parametrize("moment", [-7e10, 2e10, 4e11])
def test_an_absurd_file_time(moment):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (cards := Path(folder, ".memory")).mkdir()
        (cards / "sound.md").write_text(SOUND_CARD)
        (cards / "odd.md").write_text("Payment.")
        os.utime(cards / "odd.md", (moment, moment))
        assert wait_until(lambda: files.is_settled(files.signature_of(cards / "odd.md")), 10)
        use_in_every_way(Memory(folder), "odd")
