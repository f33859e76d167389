"""Time the viewer in headless Chromium, from opening its link until cards and filters are drawn.

    PYTHONPATH=tests/viewer python benchmarks/time_viewer.py CMH [CARD_COUNT...]

Figures are medians in milliseconds. The cards are sentences drawn from data/recall/coding.
"""

import random
import shutil
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from rig.sandbox import Project, Sandbox, read_jsonl
from viewer_rig import Viewer, launched_browser

from claude_mem_hooks import dates
from claude_mem_hooks.cards.card import TYPES

ROUNDS = 5
FIRST_PAGE = "body:has(.row):has(#choices select)"


def stock(project: Project, count: int) -> None:
    rng = random.Random(count)
    cards = read_jsonl(Path(__file__).with_name("data") / "recall/coding/cards.jsonl")
    words = [word for card in cards for word in card["text"].split()]
    for n in range(count):
        fields = (
            f"type: {rng.choice(TYPES)}\ntags: [tag{rng.randrange(40)}]\nsource: s{n // 4}\n"
            f"entities: [name_{rng.randrange(30)}]\nfiles: [src/part{rng.randrange(50)}.py]\n"
            f"created: {dates.iso(time.time() - rng.random() * 300 * dates.DAY)}"
        )
        text = f"# {rng.choice(cards)['title']}\n\n{' '.join(rng.choices(words, k=25))}"
        project.write_card(f"c{n:05}.md", f"---\n{fields}\n---\n{text}\n")


def time_page(browser, link: str, selector: str) -> float:
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(link, wait_until="commit")
        # The page's own clock, frame by frame: Playwright's waiting backs off to half a second.
        drawn = "(selector) => document.querySelector(selector) && performance.now()"
        return page.wait_for_function(drawn, arg=selector, timeout=600_000).json_value()


def measure(browser, cmh: Path, count: int) -> dict[str, int]:
    times = defaultdict(list)
    with Sandbox(cmh) as sandbox:
        sandbox.configure(semantic=False)
        stock(project := sandbox.repo("timed"), count)
        time.sleep(3)  # a file younger than this is read again on each look
        for _ in range(ROUNDS):
            for cached in (sandbox.home / ".cache/claude-mem-hooks").iterdir():
                if cached.name != "models":
                    shutil.rmtree(cached) if cached.is_dir() else cached.unlink()
            with Viewer(project) as viewer:
                times["no_index"].append(time_page(browser, viewer.link, FIRST_PAGE))
            with Viewer(project) as viewer:
                for name, place, selector in [
                    ("first_page", "", FIRST_PAGE),
                    ("again", "", FIRST_PAGE),
                    ("search", "&q=timeout+连接", FIRST_PAGE),
                    ("timeline", "&view=timeline", ".day"),
                    ("graph", "&view=graph", ".canvas [transform]"),
                ]:
                    times[name].append(time_page(browser, viewer.link + place, selector))
    return {name: round(median(values)) for name, values in times.items()}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with launched_browser() as chromium:
        for size in map(int, sys.argv[2:] or [100, 1000, 10_000]):
            print(size, "cards", measure(chromium, Path(sys.argv[1]), size), flush=True)
