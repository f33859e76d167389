"""Score the model distiller on real, labelled sessions, with any model that you can reach.

    python score_model.py CMH PROJECT_FOLDER EXCHANGE_FOLDER [--silent]

The earlier sessions are distilled in order, against a stub. Each request is written to
EXCHANGE_FOLDER/N.request.txt, and the stub waits for N.answer.json beside it; answers that are
there already are used at once. The cards end up in EXCHANGE_FOLDER/cards.jsonl.
--silent answers "nothing to keep", which measures the size of the requests alone.
"""

from __future__ import annotations

import argparse
import gzip
import json
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from rig.sandbox import Json, Project, Sandbox, read_jsonl, wait_until
from rig.stub_api import StubApi, text
from score_distill import FRONT_MATTER

NOTHING = '{"summaries": [], "facts": []}'


class Relay:
    def __init__(self, folder: Path, *, silent: bool) -> None:
        self.folder, self.silent, self.name, self.size = folder, silent, "", 0

    def __call__(self, request: Json) -> object:
        body = request.body
        asked = f"SYSTEM:\n{body['system']}\n\nUSER:\n{body['messages'][0]['content']}\n"
        name = f"{self.name}-{self.size}" if self.size else self.name  # a later chunk
        self.size += len(asked)
        (self.folder / f"{name}.request.txt").write_text(asked)
        answer = self.folder / f"{name}.answer.json"
        if not self.silent:
            wait_until(answer.exists, 590)
        return text(answer.read_text() if answer.exists() else NOTHING)


def write_past(folder: Path, project: Project) -> list[Path]:
    """The sessions before the first labelled prompt, moved in time so that the last just ended."""
    first_later = min(label["session"] for label in read_jsonl(folder / "prompts.jsonl"))
    past = {}
    for path in sorted((folder / "sessions").glob("*.gz")):
        if (number := path.name[:3]) < first_later:
            lines = gzip.decompress(path.read_bytes()).decode()
            moved = lines.replace(f"/home/dev/{folder.name}", str(project.path)).split("\n")
            past[project.sandbox.root / f"{number}.jsonl"] = [json.loads(x) for x in moved if x]
    timed = [record for records in past.values() for record in records if "timestamp" in record]
    shift = datetime.now(UTC) - max(datetime.fromisoformat(r["timestamp"]) for r in timed)
    for record in timed:
        record["timestamp"] = (datetime.fromisoformat(record["timestamp"]) + shift).isoformat()
    for path, records in past.items():
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return list(past)


def holds(card: str, fact: Json) -> bool:
    return all(any(word.lower() in card.lower() for word in group) for group in fact["must"])


def score(cmh: Path, folder: Path, relay: Relay) -> Json:
    sizes = []
    with Sandbox(cmh) as sandbox, StubApi(relay) as api:
        sandbox.configure(semantic=False)
        project = sandbox.project(folder.name, "api")
        sandbox.env |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url}
        for path in write_past(folder, project):
            relay.name, relay.size = path.stem, 0
            project.cmh("process", path)
            sizes.append(relay.size)
        cards = [card for card in project.json("recall", "--all") if card["type"] != "session"]
        for card in cards:
            card["file"] = Path(card["path"]).read_text()
    (relay.folder / "cards.jsonl").write_text("".join(json.dumps(card) + "\n" for card in cards))
    bodies = [FRONT_MATTER.sub("", card["file"]) for card in cards if card["status"] != "pending"]
    facts = [card for card in read_jsonl(folder / "cards.jsonl") if card["must"]]
    return {
        "sessions": len(sizes),
        "cards": len(bodies),
        "pending": len(cards) - len(bodies),
        "facts": len(facts),
        "kept": sum(any(holds(body, fact) for body in bodies) for fact in facts),
        "median characters sent": median(sizes),
        "characters sent": sizes,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for argument in "cmh", "project", "exchange":
        parser.add_argument(argument, type=Path)
    parser.add_argument("--silent", action="store_true")
    args = parser.parse_args()
    args.exchange.mkdir(parents=True, exist_ok=True)
    print(json.dumps(score(args.cmh, args.project, Relay(args.exchange, silent=args.silent))))
