"""Score the `local` distiller on real, labelled sessions.

    python benchmarks/score_local.py CMH PROJECT_FOLDER...

The folders are as for `score_sessions.py`. The sessions before the first labelled prompt are
distilled. A fact is kept if some card holds it, and a card is useful if it holds a labelled fact.
Session summaries do not count.
"""

import sys
from collections import Counter
from pathlib import Path

from rig.sandbox import Sandbox, read_jsonl
from score_distill import FRONT_MATTER
from score_model import holds, write_past


def count(cmh, folder):
    with Sandbox(cmh) as sandbox:
        project = sandbox.project(folder.name)
        sessions = write_past(folder, project)
        project.cmh("process", *sessions)
        files = [*project.cards().values(), *sandbox.personal_cards()]
    cards = [FRONT_MATTER.sub("", file) for file in files if "\ntype: session\n" not in file]
    facts = [fact for fact in read_jsonl(folder / "cards.jsonl") if fact["must"]]
    kept = [fact for fact in facts if any(holds(card, fact) for card in cards)]
    return Counter(
        sessions=len(sessions),
        facts=len(facts),
        kept=len(kept),
        user_facts=sum(fact["told"] for fact in facts),
        user_facts_kept=sum(fact["told"] for fact in kept),
        cards=len(cards),
        useful=sum(any(holds(card, fact) for fact in facts) for card in cards),
        characters=sum(map(len, cards)),
    )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    total = Counter()
    for folder in map(Path, sys.argv[2:]):
        counts = count(Path(sys.argv[1]), folder)
        print(folder.name, dict(counts), flush=True)
        total.update(counts)
    print("all", dict(total))
