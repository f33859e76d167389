"""Time the prompt hook as a whole process, in turn with a bare `python -I -S -c pass`.

    python benchmarks/time_hook.py CMH SET_FOLDER [CARD_COUNT...]

The store is the set's cards, padded with sentences drawn from them. No prompt is sent twice.
Figures are medians, as multiples of the bare interpreter's time in the same run.
"""

from __future__ import annotations

import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from rig.sandbox import Project, Sandbox, ask, read_jsonl, warm_up

ROUNDS = 60


def bare_interpreter(python: Path) -> float:
    started = time.perf_counter()
    subprocess.run([python, "-I", "-S", "-c", "pass"], input=b"", capture_output=True, check=True)
    return time.perf_counter() - started


def pasted_log(rng: random.Random, words: list[str]) -> str:
    lines = (
        f"12:{n % 60:02}:{rng.randrange(60):02} WARN {' '.join(rng.choices(words, k=9))}"
        for n in range(400)
    )
    return "\n".join(lines).encode()[:20_000].decode(errors="ignore")


def finds_by_meaning(project: Project) -> bool:
    return "probe.md" in project.cmh(
        "search", "办公室的猫每天下午在窗台上睡觉", "--json", check=False
    )


def measure(cmh: Path, folder: Path, count: int, *, semantic: bool = True) -> dict[str, float]:
    rng = random.Random(count)
    cards = read_jsonl(folder / "cards.jsonl")
    queries = read_jsonl(folder / "queries.jsonl")
    prompts = rng.sample([q["query"] for q in queries if q["relevant"]], ROUNDS)
    words = [word for card in cards for word in card["text"].split()]
    python = cmh.resolve().parent / "python"
    with Sandbox(cmh) as sandbox:
        project = sandbox.project("timed")
        for n in range(count):
            card = cards[n] if n < len(cards) else rng.choice(cards)
            text = card["text"] if n < len(cards) else " ".join(rng.choices(words, k=25))
            project.write_card(f"c{n:05}.md", f"# {card['title']}\n\n{text}\n")
        project.write_card("probe.md", "The office cat sleeps on the windowsill every afternoon.\n")
        if not semantic:
            project.configure(semantic=False)
        session = warm_up(project)
        if semantic and not finds_by_meaning(project):
            raise RuntimeError("the embedding model is not in use, so this would not time hybrid")
        floor, short, log = [], [], []
        for prompt in prompts:
            floor.append(bare_interpreter(python))
            short.append(ask(session, prompt))
            log.append(ask(session, f"{prompt}\n{pasted_log(rng, words)}"))
    injected = round(100 * sum(bool(o.context) for o in short) / ROUNDS)
    if injected < 20:
        raise RuntimeError(f"only {injected}% of the prompts got a card, so this timed no recall")
    return {
        "floor_ms": round(1000 * median(floor), 1),
        "short": round(median(o.seconds for o in short) / median(floor), 2),
        "log_20kb": round(median(o.seconds for o in log) / median(floor), 2),
        "short_injected_percent": injected,
    }


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for size in map(int, sys.argv[3:] or ["1000"]):
        for with_model in (True, False):
            figures = measure(Path(sys.argv[1]), Path(sys.argv[2]), size, semantic=with_model)
            print(size, "cards,", "hybrid" if with_model else "keywords", figures, flush=True)
