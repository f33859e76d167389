"""CPU seconds of the commands that look at and change memory, at two sizes of store.

    python benchmarks/time_curation.py CMH [SIZE...]

Each figure is the least of three runs on an indexed store, the daemon's share included.
"""

from __future__ import annotations

import argparse
import itertools
import random
import resource
from collections.abc import Callable
from pathlib import Path

import psutil
from rig.sandbox import Project, Sandbox, read_jsonl

NOTES = read_jsonl(Path(__file__).parent / "data/recall/coding-wide/cards.jsonl")


def fill(project: Project, size: int) -> None:
    """Each card joins halves of two notes, and cites a file and a function of its own."""
    choose = random.Random(size)
    (project.path / "src").mkdir()
    for n in range(size):
        one, other = (note["text"] for note in choose.sample(NOTES, 2))
        fields = f"files: [src/m{n // 10}.py]\nentities: [handle_{n}]\ncreated: 2026-01-01"
        text = f"{one[: len(one) // 2]} handle_{n} {other[len(other) // 2 :]}"
        project.write_card(f"d{n % 20}/c{n}.md", f"---\n{fields}\n---\n# Case {n}\n\n{text}\n")
        with (project.path / f"src/m{n // 10}.py").open("a") as code:
            code.write(f"def handle_{n}():\n    pass\n")
    project.git("add", "-A")
    project.git("commit", "-qm", "Fill")


def measure(cmh: Path, size: int) -> dict[str, float]:
    with Sandbox(cmh) as sandbox:
        sandbox.configure(semantic=False)
        project = sandbox.project("shop")
        fill(project, size)
        project.cmh("index")
        daemon, numbers = psutil.Process(sandbox.daemon_pid()), itertools.count(1)

        def spent() -> float:
            children = resource.getrusage(resource.RUSAGE_CHILDREN)
            return children.ru_utime + children.ru_stime + sum(daemon.cpu_times()[:2])

        def once(arguments: list[str]) -> float:
            before = spent()
            project.cmh(*arguments)
            return spent() - before

        commands: dict[str, Callable[[], list[str]]] = {
            "review": lambda: ["review"],
            "forget ID": lambda: ["forget", f"c{next(numbers)}", "--yes"],
            "remember": lambda: ["remember", f"Gadget{next(numbers)} needs a restart on Mondays."],
            "stats": lambda: ["stats"],
            "show": lambda: ["show", "c0"],
            "recall": lambda: ["recall"],
        }
        figures = {name: min(once(make()) for _ in range(3)) for name, make in commands.items()}
        return figures | {"forget --all (one run)": once(["forget", "--all", "--yes"])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmh", type=Path)
    parser.add_argument("sizes", type=int, nargs="*", default=[1000, 10_000])
    args = parser.parse_args()
    results = [measure(args.cmh, size) for size in args.sizes]
    for name, first in results[0].items():
        seconds = "".join(f"{result[name]:8.2f}" for result in results)
        print(f"{name:24}{seconds}   x{results[-1][name] / first:.1f}")
