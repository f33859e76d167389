"""Time `cmh export`, `cmh import` and an MCP search, as whole processes.

    python benchmarks/time_exchange.py CMH SET_FOLDER [CARD_COUNT...]

The store is the set's cards, repeated with a number added. Figures are medians.
"""

import itertools
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from rig.sandbox import Project, Sandbox, read_jsonl

ROUNDS, SEARCHES = 3, 40


def timed(project: Project, *arguments: str | Path) -> tuple[float, float]:
    """CPU and wall seconds."""
    cpu, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    project.cmh(*arguments)
    wall = time.perf_counter() - started
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, wall


def exchange(project: Project, turn: int, count: int) -> dict[str, tuple[float, float]]:
    sandbox, times = project.sandbox, {}
    for kind, name in ("JSON", f"out{turn}.json"), ("Markdown", f"out{turn}"):
        target = sandbox.repo(f"{kind}{turn}")
        times[f"export {kind}"] = timed(project, "export", sandbox.root / name)
        times[f"import {kind}"] = timed(target, "import", sandbox.root / name)
        times[f"import {kind} again"] = timed(target, "import", sandbox.root / name)
        assert len(target.cards()) == count
    return times


def search_times(project: Project, queries: list[str]) -> list[float]:
    """The first includes starting the daemon and building the index."""
    argv, pipe = [project.sandbox.cmh, "mcp"], subprocess.PIPE
    options = {"cwd": project.path, "env": project.sandbox.env, "text": True, "bufsize": 1}
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, **options) as server:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin)

        peer = {"name": "benchmark", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": peer}
        send(id=0, method="initialize", params=hello)
        server.stdout.readline()
        send(method="notifications/initialized")
        times = []
        for number, query in enumerate(queries, 1):
            started = time.perf_counter()
            call = {"name": "search", "arguments": {"query": query}}
            send(id=number, method="tools/call", params=call)
            assert not json.loads(server.stdout.readline())["result"].get("isError")
            times.append(time.perf_counter() - started)
    return times


def measure(cmh: Path, folder: Path, count: int) -> None:
    queries = [row["query"] for row in read_jsonl(folder / "queries.jsonl")][:SEARCHES]
    with Sandbox(cmh) as sandbox:
        sandbox.configure(semantic=False)
        project, cards = sandbox.repo("store"), itertools.cycle(read_jsonl(folder / "cards.jsonl"))
        for n in range(count):
            front = f"---\ntype: decision\ntags: [a, b]\ncreated: 2026-01-02\nsource: s{n}\n---\n"
            project.write_card(f"area-{n % 20}/{n}.md", f"{front}{next(cards)['text']} ({n})\n")
        rounds = [exchange(project, turn, count) for turn in range(ROUNDS)]
        for step in rounds[0]:
            cpu, wall = map(median, zip(*(times[step] for times in rounds), strict=True))
            print(f"{count:>6,} cards  {step:<22} {cpu:6.2f} s CPU {wall:6.2f} s wall")
        first, *later = search_times(project, queries)
        print(f"{count:>6,} cards  MCP search: first {first:.1f} s, then {median(later):.4f} s")


if __name__ == "__main__":
    for size in map(int, sys.argv[3:] or ["1000", "10000"]):
        measure(Path(sys.argv[1]), Path(sys.argv[2]), size)
