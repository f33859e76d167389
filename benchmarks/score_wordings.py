"""Score how well the user's wishes and passwords are recognised.

    python benchmarks/score_wordings.py WORDINGS [SESSIONS] [--misses]

WORDINGS is a folder of JSON-lines files. The name of each says what its `text` fields hold:
  *private*    a message that asks not to be kept
  *retract*    a message that takes back the one in `before`
  *forget*     a request to forget a subject
  *password*   a message with the passwords that are listed in `secrets`
  *negative*   a message that is none of these
SESSIONS is a folder with transcripts (*.jsonl or *.jsonl.gz) at any depth. Every wish or password
found in their prompts counts as a false alarm.
"""

import argparse
import gzip
import io
import json
import time
from pathlib import Path
from statistics import median

from claude_mem_hooks.redaction import redact
from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.privacy import filter_turns
from claude_mem_hooks.transcripts.records import read_records
from claude_mem_hooks.transcripts.turns import Conversation
from claude_mem_hooks.transcripts.wishes import wish_of

UNRELATED = "Run the tests."


def kept(*prompts):
    turns = [Turn(str(number), "user", text) for number, text in enumerate(prompts)]
    return [turn.text for turn in filter_turns(turns)]


def kind_of(row):
    wish = wish_of(row["text"])
    return wish and wish.kind


def has_password(text):
    return redact(text).count("[redacted:password]") > text.count("[redacted:password]")


CHECKS = {
    "private": lambda row: kept(UNRELATED, row["text"]) == [UNRELATED],
    "retract": lambda row: row["before"] not in kept(row["before"], row["text"]),
    "forget": lambda row: kind_of(row) == "forget",
    "password": lambda row: not any(word in redact(row["text"]) for word in row["secrets"]),
    "negative": lambda row: not kind_of(row) and not has_password(row["text"]),
}


def turns_in(folder):
    for path in sorted(folder.rglob("*.jsonl*")):
        data = path.read_bytes()
        conversation = Conversation()
        for record in read_records(
            io.BytesIO(gzip.decompress(data) if path.suffix == ".gz" else data)
        ):
            conversation.add(record)
        yield from conversation.turns()


def prompts_in(folder):
    return (turn.text for turn in turns_in(folder) if turn.kind == "user")


def report(line, misses, *, listed):
    print(line)
    for text in misses if listed else ():
        print(f"    {text[:300]!r} {wish_of(text)}")


def score_file(path, check, *, listed):
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]
    misses = [row["text"] for row in rows if not check(row)]
    right = len(rows) - len(misses)
    report(f"{path.stem}: {right} of {len(rows)} ({right / len(rows):.0%})", misses, listed=listed)


def score_prompts(prompts, *, listed):
    for name, finds in (("wishes", wish_of), ("passwords", has_password)):
        alarms = list(filter(finds, prompts))
        report(f"false alarms, {name}: {len(alarms)} of {len(prompts)}", alarms, listed=listed)
    print(f"median time to look for a wish: {median(map(seconds, prompts)) * 1e6:.0f} µs")


def seconds(prompt):
    start = time.perf_counter()
    wish_of(prompt)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wordings", type=Path)
    parser.add_argument("sessions", type=Path, nargs="?")
    parser.add_argument("--misses", action="store_true", help="print what was got wrong")
    args = parser.parse_args()
    for file in sorted(args.wordings.glob("*.jsonl")):
        for kind, check in CHECKS.items():
            if kind in file.stem:
                score_file(file, check, listed=args.misses)
    if args.sessions:
        score_prompts(list(prompts_in(args.sessions)), listed=args.misses)
