"""Score recall on real, labelled sessions, replayed through every hook.

    python benchmarks/score_sessions.py CMH PROJECT_FOLDER... [--keywords] [--pooled]

A project's folder holds `cards.jsonl` (the store), `sessions/NUMBER.jsonl.gz` (transcripts) and
`prompts.jsonl` (each prompt's session and uuid, and its `relevant` and `related` cards).
A turn is a prompt and the work that it set off. --pooled adds the other projects' cards.
  delivered    turns that need a card, and had one in full by their end
  named        the same, with a card's title or path counting too
  noisy_turns  turns given, in full, a card that bears on nothing in that session
  on_subject   cards given in full that do bear on the session (the brief aside)
  lines        cards only named, per turn (the brief aside)
  brief        cards in a session's first brief, in full or named
  characters   all injected text per session, the brief included
"""

import argparse
import gzip
import json
import re
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from rig.sandbox import Sandbox, Session, read_jsonl, warm_up

CARD_FIELDS = ("type", "cues", "files", "when", "told")
COUNTS = ("characters", "lines", "brief")


def squeezed(text):
    """Letters and digits alone, so that escaping and wrapping make no difference."""
    return re.sub(r"&lt;|\W", "", text)


def sessions_of(folder, project):
    """Each labelled session's records, with its labels by uuid."""
    by_session = defaultdict(dict)
    for label in read_jsonl(folder / "prompts.jsonl"):
        by_session[label["session"]][label["uuid"]] = label
    for number, labels in sorted(by_session.items()):
        text = gzip.decompress((folder / "sessions" / f"{number}.jsonl.gz").read_bytes()).decode()
        moved = text.replace(f"/home/dev/{folder.name}", str(project.path))
        yield [json.loads(line) for line in moved.split("\n") if line], labels


def blocks_of(record):
    content = record.get("message", {}).get("content", [])
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(record):
    return "\n".join(block["text"] for block in blocks_of(record) if block["type"] == "text")


def fill_store(project, cards):
    project.write_card("drafts/.gitignore", "*\n")
    for card in cards:
        fields = {name: card[name] for name in CARD_FIELDS if card[name]}
        head = "".join(f"{k}: {json.dumps(v, ensure_ascii=False)}\n" for k, v in fields.items())
        body = f"# {card['title']}\n\n{card['text']}\n"
        folder = "drafts/" if card["told"] else ""
        project.write_card(f"{folder}{card['id']}.md", f"---\n{head}---\n{body}")
    for path in sorted({p for card in cards for p in card["files"]}, reverse=True):
        (project.path / path).parent.mkdir(parents=True, exist_ok=True)
        (project.path / path).touch()
    project.git("add", "-A")
    project.git("commit", "-m", "Add cards")


def replay(session, records, prompts):
    """Yield the current prompt's uuid, the event and its context, hook by hook."""
    session.transcript.parent.mkdir(parents=True, exist_ok=True)
    turn, answer, calls = "", "", {}
    yield turn, "SessionStart", session.start().context
    for record in records:
        if record["uuid"] in prompts:
            if turn:
                session.fire("Stop", last_assistant_message=answer)
            turn = record["uuid"]
            yield turn, "UserPromptSubmit", session.prompt(text_of(record)).context
        with session.transcript.open("a", encoding="utf-8") as out:
            live = {"sessionId": session.id, "timestamp": datetime.now(UTC).isoformat()}
            out.write(json.dumps(record | live, ensure_ascii=False) + "\n")
        if not turn or record.get("isSidechain"):
            continue
        if record.get("isCompactSummary"):
            yield turn, "SessionStart", session.start("compact").context
        if record["type"] == "assistant":
            answer = text_of(record) or answer
        for block in blocks_of(record):
            if block["type"] == "tool_use":
                calls[block["id"]] = {"tool_name": block["name"], "tool_input": block["input"]}
            elif call := calls.get(block.get("tool_use_id")):
                output = text_of({"message": block})
                event, result = "PostToolUse", {"tool_response": {"stdout": output, "stderr": ""}}
                if block.get("is_error"):
                    event, result = "PostToolUseFailure", {"error": output}
                yield turn, event, session.fire(event, **call, **result).context


def mark_session(marks, cards, labels, events):
    fitting = {card for label in labels.values() for card in label["relevant"] + label["related"]}
    whole, named, noisy, characters = set(), set(), set(), 0
    had, lines = defaultdict(lambda: (set(), set())), defaultdict(int)
    for turn, event, context in events:
        letters = squeezed(context)
        given = {c["id"] for c in cards if letters and squeezed(c["text"]) in letters}
        listed = {c["id"] for c in cards if f"{c['id']}.md" in context}
        if event == "SessionStart":
            whole, named = set(), set()
            marks["brief"] += [] if turn else [len(listed)]
        else:
            lines[turn] += len(listed - given)
            marks["on_subject"] += [card in fitting for card in given]
            noisy |= {turn} if given - fitting else set()
        whole, named, characters = whole | given, named | listed, characters + len(context)
        had[turn] = had[turn][0] | whole, had[turn][1] | named
    marks["characters"].append(characters)
    for turn, label in labels.items():
        marks["noisy_turns"].append(turn in noisy)
        marks["lines"].append(lines[turn])
        if needed := set(label["relevant"]):
            marks["delivered"].append(bool(needed & had[turn][0]))
            marks["named"].append(bool(needed & had[turn][1]))


def score(cmh, folder, *, semantic=True, pool=()):
    cards, marks = read_jsonl(folder / "cards.jsonl"), defaultdict(list)
    others = (card for p in pool if p != folder for card in read_jsonl(p / "cards.jsonl"))
    cards += [card | {"id": f"o{n:03}", "told": False} for n, card in enumerate(others)]
    with Sandbox(cmh) as sandbox:
        sandbox.configure(semantic=semantic)
        project = sandbox.project(folder.name)
        fill_store(project, cards)
        project.cmh("pause")  # so that the replayed sessions add no card
        client = warm_up(project).client
        for records, labels in sessions_of(folder, project):
            mark_session(marks, cards, labels, replay(Session(project, client), records, labels))
    return marks


def figures(*results):
    """Over all the projects together; percentages, apart from the counts."""
    pooled = {name: [mark for marks in results for mark in marks[name]] for name in results[0]}
    return {
        name: round((1 if name in COUNTS else 100) * fmean(pooled[name] or [0]), 1)
        for name in sorted(pooled)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cmh", type=Path)
    parser.add_argument("projects", type=Path, nargs="+")
    parser.add_argument("--keywords", action="store_true")
    parser.add_argument("--pooled", action="store_true")
    args = parser.parse_args()
    scored = []
    for path in args.projects:
        others = args.projects if args.pooled else ()
        scored.append(score(args.cmh, path, semantic=not args.keywords, pool=others))
        print(path.name, figures(scored[-1]), flush=True)
    print("all", figures(*scored))
