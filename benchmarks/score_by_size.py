"""Score the gate in stores of 1 to 10,000 cards, through the Python API.

    python benchmarks/score_by_size.py SET_FOLDER [FILLER_SET_FOLDER...]

A store of one holds a prompt's own card, or for a prompt with none a random card. A large store is
a project's cards among those of the filler sets, and then sentences of theirs in random pairs.
`unanswered` is the false injection on prompts whose own card was taken out of the store.
"""

import os
import random
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from unittest import mock

from rig.sandbox import Sandbox, read_jsonl

from claude_mem_hooks import Memory

SIZES = (1000, 10_000)


def text_of(card):
    return (f"# {card['title']}\n\n" if card["title"] else "") + card["text"]


def mark_among(marks, size, project, memory, cards, prompts):
    paths = [project.write_card(f"{card['id']}.md", text_of(card)) for card in cards]
    for mode, semantic in ("hybrid", True), ("keywords", False):
        project.sandbox.configure(semantic=semantic)
        for prompt in prompts:
            found = memory.preview(prompt["query"])
            given = {card.id for card in found.cards}
            named = given | {card.id for card in found.named}
            wanted = set(prompt["relevant"])
            metric = "delivered" if wanted else prompt.get("metric", "false_injection")
            marks[size, mode][metric].append(bool(given & wanted if wanted else given))
            if metric != "unanswered":
                listing = "named" if wanted else "false_naming"
                marks[size, mode][listing].append(bool(named & wanted if wanted else named))
    for path in paths:
        path.unlink()


def score(sandbox, folder, fillers):
    rng, marks = random.Random(0), defaultdict(lambda: defaultdict(list))
    cards, prompts = read_jsonl(folder / "cards.jsonl"), read_jsonl(folder / "queries.jsonl")
    project = sandbox.repo("sized")
    memory = Memory(project.path)
    by_id = {card["id"]: card for card in cards}
    for prompt in prompts:
        own = [card for card in cards if card["project"] == prompt["project"]]
        card = by_id[prompt["relevant"][0]] if prompt["relevant"] else rng.choice(own)
        mark_among(marks, 1, project, memory, [card], [prompt])
    for prompt in (prompt for prompt in prompts if prompt["relevant"]):
        own = [c for c in cards if c["project"] == prompt["project"]]
        others = [card for card in own if card["id"] not in prompt["relevant"]]
        unanswered = {**prompt, "relevant": [], "metric": "unanswered"}
        for size, store in (1, rng.sample(others, 1)), (len(own), others):
            mark_among(marks, size, project, memory, store, [unanswered])
    texts = [text_of(card) for filler in fillers for card in read_jsonl(filler / "cards.jsonl")]
    rng.shuffle(texts)
    for size in SIZES if texts else ():
        for n in range(size):
            paired = " ".join(rng.choice(texts)[:150] for _ in range(2))
            if not (project.memory / f"f{n}.md").exists():
                project.write_card(f"f{n}.md", texts[n] if n < len(texts) else paired)
        for name in dict.fromkeys(card["project"] for card in cards):
            own = [card for card in cards if card["project"] == name]
            asked = [prompt for prompt in prompts if prompt["project"] == name]
            mark_among(marks, size, project, memory, own, asked)
    return marks


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    first, *others = map(Path, sys.argv[1:])
    with (
        Sandbox(Path(sys.executable).with_name("cmh")) as home,
        mock.patch.dict(os.environ, home.env, clear=True),
    ):
        for (count, how), found in score(home, first, others).items():
            print(count, how, {name: round(100 * fmean(found[name]), 1) for name in sorted(found)})
