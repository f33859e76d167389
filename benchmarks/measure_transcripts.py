"""How fast transcripts are read, and how much of them a model is sent.

    python benchmarks/measure_transcripts.py [FOLDER]

Reads made-up transcripts of 10 and 100 MB, each in a process of its own. With a folder, also
estimates the model's input tokens for each session in it.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from statistics import median, quantiles

# Characters in a prompt, in an answer and in a tool's output.
SHAPES = {"tool output": (200, 600, 20_000), "talk": (2000, 4000, 0), "tiny turns": (8, 8, 0)}
READ = """
import resource, sys, time
from pathlib import Path
from claude_mem_hooks.transcripts.turns import read_transcript
started = time.process_time()
turns = len(read_transcript(Path(sys.argv[1])).turns)
unit = 1 if sys.platform == "darwin" else 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20
print(f"{turns:,} turns, {time.process_time() - started:.2f} s of CPU, peak {peak:.0f} MB")
"""


def exchange(prompt: int, answer: int, output: int) -> list[tuple[str, object]]:
    call = {"type": "tool_use", "id": "call", "name": "Bash", "input": {"command": "make test"}}
    result = {"type": "tool_result", "tool_use_id": "call", "content": "o" * output}
    work = [("assistant", [call]), ("user", [result])] if output else []
    return [("user", "p" * prompt), *work, ("assistant", [{"type": "text", "text": "a" * answer}])]


def write(path: Path, megabytes: int, shape: tuple[int, int, int]) -> None:
    common = {"sessionId": path.stem, "cwd": "/shop", "timestamp": "2027-01-02T09:30:00.000Z"}
    common |= {"isSidechain": False, "userType": "external", "version": "2.1.358"}
    parent = None
    with path.open("wb") as out:
        while out.tell() < megabytes * 1e6:
            for role, content in exchange(*shape):
                record = {"type": role, "uuid": str(uuid.uuid4()), "parentUuid": parent, **common}
                message = {"role": role, "content": content}
                out.write(json.dumps(record | {"message": message}).encode() + b"\n")
                parent = record["uuid"]


def time_reading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{uuid.uuid4()}.jsonl")
        for name, shape in SHAPES.items():
            for megabytes in 10, 100:
                write(path, megabytes, shape)
                print(f"{name}, {megabytes} MB: ", end="", flush=True)
                subprocess.run([sys.executable, "-c", READ, path], check=True)


def count_input(folder: Path) -> None:
    from claude_mem_hooks.config import Settings
    from claude_mem_hooks.distill.progress import skip_reason
    from claude_mem_hooks.distill.prompt import input_tokens
    from claude_mem_hooks.transcripts.turns import read_transcript

    every = (
        [t for t in read_transcript(p).turns if not t.rewound] for p in folder.rglob("*.jsonl")
    )
    sessions = list(filter(None, every))
    tokens = [input_tokens(Settings(), turns) for turns in sessions if not skip_reason(turns)]
    print(
        f"{len(sessions)} sessions with turns, {len(tokens)} worth a call; input tokens: median"
        f" {median(tokens):,.0f}, p90 {quantiles(tokens, n=10)[-1]:,.0f}, most {max(tokens):,}"
    )


if __name__ == "__main__":
    time_reading()
    for argument in sys.argv[1:]:
        count_input(Path(argument))
