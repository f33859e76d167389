"""Score what the prompt hook injects on labelled sets.

    python benchmarks/score_recall.py CMH SET_FOLDER...            default settings
    python benchmarks/score_recall.py CMH SET_FOLDER... --ranking  gate off, five cards: hit@5

delivered: prompts with a relevant card that got one in full; named: at least by its path.
false_injection: prompts with none that got any card in full; false_naming: even a path.
precision: cards given in full that were relevant.
"""

from __future__ import annotations

import argparse
import re
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from rig.sandbox import Sandbox, ask, read_jsonl, warm_up

CARD_NAME = re.compile(r"\bc\d{5}(?=\.md)")
CARD_IN_FULL = re.compile(r'<card path="[^"]*(c\d{5})\.md')


def score(
    cmh: Path, folder: Path, *, ranking: bool = False, semantic: bool = True
) -> dict[str, float]:
    cards, queries = read_jsonl(folder / "cards.jsonl"), read_jsonl(folder / "queries.jsonl")
    marks: dict[str, list[bool]] = defaultdict(list)
    for name in dict.fromkeys(card["project"] for card in cards):
        with Sandbox(cmh) as sandbox:
            sandbox.configure(semantic=semantic)
            project = sandbox.project(name)
            own = {f"c{n:05}": card for n, card in enumerate(cards) if card["project"] == name}
            for stem, card in own.items():
                heading = f"# {card['title']}\n\n" if card["title"] else ""
                project.write_card(f"{stem}.md", f"{heading}{card['text']}\n")
            if ranking:
                sandbox.configure(recall_threshold=0, recall_count=5, recall_max_tokens=4000)
            session = warm_up(project)
            for query in (q for q in queries if q["project"] == name):
                context = ask(session, query["query"]).context
                named, stems = CARD_NAME.findall(context), CARD_IN_FULL.findall(context)
                if query["relevant"]:
                    marks["named"].append(any(own[s]["id"] in query["relevant"] for s in named))
                else:
                    marks["false_naming"].append(bool(named))
                relevant = [own[stem]["id"] in query["relevant"] for stem in stems]
                metric = "delivered" if query["relevant"] else "false_injection"
                mark = any(relevant) if query["relevant"] else bool(stems)
                marks[metric].append(mark)
                marks["precision"] += relevant
                if "kind" in query:
                    marks[f"{metric}.{query['kind']}"].append(mark)
    return {name: round(100 * fmean(marks[name] or [False]), 1) for name in sorted(marks)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmh", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--ranking", action="store_true")
    parser.add_argument("--keywords", action="store_true", help="with `semantic: false`")
    args = parser.parse_args()
    for path in args.sets:
        print(
            path.name,
            score(args.cmh, path, ranking=args.ranking, semantic=not args.keywords),
            flush=True,
        )
