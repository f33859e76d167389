"""Act out labelled conversations and score the cards that the `local` distiller writes.

    python benchmarks/score_distill.py CMH CONVERSATIONS.jsonl

kept: facts found in the cards. recalled: facts given to the model for the labelled prompt of a
later session, the brief aside. noise: filler strings found in the cards. junk: conversations worth
nothing that left a card. leaks: planted secrets found in any file the product wrote.
size: the cards' bodies as a share of what the user and the assistant said.
"""

from __future__ import annotations

import json
import random
import re
import string
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from rig.sandbox import Json, Sandbox, Session, ask, read_jsonl, warm_up

FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


def fake_secrets() -> dict[str, str]:
    """Random values in the shape of real credentials."""

    def draw(length: int, alphabet: str = string.ascii_letters + string.digits) -> str:
        return "".join(random.choices(alphabet, k=length))

    return {
        "{{AWS_KEY}}": "AKIA" + draw(16, string.ascii_uppercase + "234567"),
        "{{GITHUB_TOKEN}}": "ghp_" + draw(36),
        "{{ANTHROPIC_KEY}}": "sk-ant-api03-" + draw(93) + "AA",
        "{{DB_PASSWORD}}": draw(6) + "_7" + draw(6),
        "{{JWT}}": f"eyJ{draw(33)}.eyJ{draw(60)}.{draw(43)}",
        "{{CN_PHONE}}": "138" + draw(8, string.digits),
    }


def holds(text: str, fact: Json) -> bool:
    return all(any(s.lower() in text.lower() for s in group) for group in fact["needs"])


def score_one(cmh: Path, conversation: Json) -> dict[str, list[float]]:
    secrets, script = fake_secrets(), json.dumps(conversation["turns"], ensure_ascii=False)
    for placeholder, value in secrets.items():
        script = script.replace(placeholder, value)
    with Sandbox(cmh) as sandbox:
        project = sandbox.project(conversation["project"])
        session = Session(project)
        session.start()
        session.play(json.loads(script))
        session.end()
        project.cmh("process", "--pending")
        cards = [*project.cards().values(), *sandbox.personal_cards()]
        project.cmh("index")
        stored = sandbox.stored_bytes()
        marks: dict[str, list[float]] = {"leaks": [v.encode() in stored for v in secrets.values()]}
        if not conversation["worth"]:
            return {**marks, "junk": [bool(cards)]}
        later = warm_up(project)
        marks["recalled"] = [holds(ask(later, f["ask"]).context, f) for f in conversation["facts"]]
    text = "\n".join(cards)
    said = sum(
        len(turn["user"]) + sum(len(step.get("say", "")) for step in turn["steps"])
        for turn in conversation["turns"]
    )
    return {
        **marks,
        "kept": [holds(text, fact) for fact in conversation["facts"]],
        "noise": [noise.lower() in text.lower() for noise in conversation["noise"]],
        "size": [sum(len(FRONT_MATTER.sub("", card)) for card in cards) / said],
    }


def score(cmh: Path, conversations: Path) -> dict[str, float]:
    marks: dict[str, list[float]] = defaultdict(list)
    for conversation in read_jsonl(conversations):
        for name, values in score_one(cmh, conversation).items():
            marks[name] += values
    counts = {name: float(sum(marks.pop(name))) for name in ("leaks", "junk")}
    return {name: round(100 * fmean(values), 1) for name, values in marks.items()} | counts


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(score(Path(sys.argv[1]), Path(sys.argv[2])))
