"""The index is only a cache: however it came about, it answers as a new one would."""

import os
import random
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace
from rig.sandbox import wait_until

from claude_mem_hooks import Memory
from claude_mem_hooks.cards import Card
from claude_mem_hooks.cards.catalog import Catalog, StoredCard
from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.db import cache
from claude_mem_hooks.search import entries
from claude_mem_hooks.search.bm25 import Postings
from claude_mem_hooks.search.entries import Passage
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.rank import nearest_cards
from claude_mem_hooks.text.tokens import term_id

WORDS = "kafka redis 订单 库存 invoice ledger retry 缓存 shard token".split()
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere nothing is watched")


def fill(repo, count):
    for n in range(count):
        repo.write_card(f"{n}.md", f"Filler card about topic{n}, with some more words in it.")


@pytest.mark.parametrize("damage", ["garbage", "middle", "cut", "deleted"])
def test_a_damaged_index_is_rebuilt(repo, memory, damage):
    fill(repo, 60)
    before = [memory.search(f"topic{n}")[0].id for n in range(60)]
    data = bytearray(cache.path().read_bytes())
    data[20_000::97] = bytes(len(data[20_000::97]))
    damaged = {"garbage": b"x" * 9000, "middle": data, "cut": data[:9000], "deleted": b""}
    cache.path().write_bytes(damaged[damage])
    fresh = Memory(repo.path)
    assert [fresh.search(f"topic{n}")[0].id for n in range(60)] == before


@pytest.mark.parametrize("fillers", [0, 200], ids=["swept", "watched"])
def test_an_index_kept_up_to_date_equals_a_new_one(repo, memory, fillers):
    fill(repo, fillers)
    rng = random.Random(2)
    for _ in range(40):
        for _ in range(rng.choice([1, 1, 30])):
            claims = ["", f"key: k{rng.randrange(5)}", f"supersedes: ['{rng.randrange(40)}']"]
            text = " ".join(rng.choices(WORDS, k=rng.choice([4, 300])))
            repo.write_card(f"{rng.randrange(40)}.md", f"---\n{rng.choice(claims)}\n---\n{text}")
            (repo.memory / f"{rng.randrange(40)}.md").unlink(missing_ok=True)
        prompt = " ".join(rng.sample(WORDS, 2))
        kept, new = (
            {card.id for card in each.search(prompt, limit=99)}
            for each in (memory, Memory(repo.path))
        )
        assert kept == new


def test_many_new_cards_are_read_by_children_as_they_would_be_here(repo):
    rng = random.Random(5)
    for n in range(80):
        repo.write_card(f"订单/{n}.md", f"# topic{n}\n\n{' '.join(rng.choices(WORDS, k=1500))}")
    repo.write_card(os.fsdecode(b"\xff.md"), "---\ntags: [\n---\nBroken, under an odd name.")
    store = Store("project", repo.memory)
    found = store.scan()
    by_children = entries._read_in_children(store, found)
    cache.clear()
    here = {name: entries.read_files(store, {name: found[name]}, {})[name] for name in found}
    assert by_children.keys() == here.keys()
    for name, entry in here.items():
        assert replace(by_children[name], signature=entry.signature) == entry


def test_a_card_without_a_date_follows_its_files_time(repo, memory):
    path = repo.write_card("a.md", "We use kafka.")
    assert not memory.card("a").date.startswith("2020")
    os.utime(path, (1_590_000_000, 1_590_000_000))
    assert memory.card("a").date.startswith("2020")


def test_rows_of_deleted_cards_do_not_pile_up(repo):
    index = Index([Store("project", repo.memory)])
    repo.write_card("kept.md", "We use kafka.")
    for n in range(50):
        repo.write_card("long.md", f"Version {n}.\n\n" + "ledger shard token\n" * 4000)
        index.refresh()
        assert [stored.id for stored in nearest_cards(index, "kafka")] == ["kept"]
        assert [stored.id for stored in nearest_cards(index, "ledger")] == ["long"]
    assert len(index.owners) < 25 * len(index.rows_of["long"])


def test_many_new_cards_are_found_where_nothing_can_be_cached(repo, memory):
    cache.path().mkdir()
    for n in range(80):
        repo.write_card(f"{n}.md", f"# topic{n}\n\n{'ledger ' * 1500}")
    assert [card.id for card in memory.search("topic7")] == ["7"]


def test_postings_find_every_row_however_they_grew():
    rng, postings, rows, passages = random.Random(4), Postings(), [], []
    for _ in range(60):
        for _ in range(rng.choice([0, 1, 1, 5, 400])):
            rows.append(Counter(rng.choices(WORDS, k=rng.randrange(6))))
            terms = b"".join(map(term_id, rows[-1]))
            passages.append(Passage(0, 0, terms, bytes(rows[-1].values())))
        postings.extend(passages)
        word = rng.choice(WORDS)
        terms, found, counts = postings.find(["absent", word])
        expected = [(row, held[word]) for row, held in enumerate(rows) if word in held]
        assert sorted(zip(found, counts, strict=True)) == expected
        assert set(terms) <= {1}


@pytest.mark.parametrize("chained", [False, True])
def test_of_thousands_of_cards_on_one_key_the_newest_holds(chained):
    store, catalog = Store("project", Path()), Catalog()

    def version(n):
        card = Card(key="mood", created=n + 1, supersedes=(str(n - 1),) * chained)
        return StoredCard(str(n), card, store, f"{n}.md", "", 0)

    touched = catalog.update({str(n): version(n) for n in range(20_000)})
    assert [stored.id for stored in touched if catalog.status(stored, 0) == "active"] == ["19999"]
    assert len(catalog.predecessors(catalog.get("19999"))) == 19_999


def watching(repo):
    fill(repo, 150)
    memory = Memory(repo.path)
    for _ in range(3):
        assert memory.search("topic7")
    return memory


@only_on_linux
def test_a_memory_that_is_dropped_leaves_no_thread(repo):
    before = set(threading.enumerate())
    memory = watching(repo)
    assert set(threading.enumerate()) - before
    del memory
    assert wait_until(lambda: set(threading.enumerate()) <= before, 30)


@only_on_linux
def test_many_memories_leave_watches_for_other_programs(repo):
    fill(repo, 150)
    memories = [Memory(repo.path) for _ in range(50)]
    assert all(memory.search("topic7") for memory in memories * 2)
    opened = map(os.path.realpath, Path("/proc/self/fd").iterdir())
    assert 0 < sum("inotify" in name for name in opened) <= 32
    repo.write_card("new.md", "We use kafka.")
    assert all(memory.search("kafka") for memory in memories)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_both_sides_of_a_fork_see_new_cards(repo):
    memory = watching(repo)
    if not (child := os.fork()):
        seen = 0
        try:
            for word in "kafka", "redis":
                repo.write_card(f"{word}.md", f"We use {word}.")
                seen += len(memory.search(word))
        finally:
            os._exit(seen)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert [card.id for card in memory.search("redis")] == ["redis"]
