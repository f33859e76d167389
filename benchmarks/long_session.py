"""Prompts for a long time with the model loaded: the daemon's memory, and the hooks that give up.

    python benchmarks/long_session.py [MINUTES [BUSY]]      by default 20, and a busy loop per core

One prompt a second on 1,000 cards; every tenth has a 20 KB log.
The busy loops run in the second half.
"""

import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import corpus
import psutil
from rig.sandbox import Sandbox, Session, warm_up

from claude_mem_hooks import hook

CARDS = 1000


def one_minute(project, client, rng):
    """The seconds that each hook took."""
    session, times, end = Session(project, client), [], time.monotonic() + 60
    session.start()
    while time.monotonic() < end:
        pasted = corpus.log(rng) if len(times) % 10 == 9 else ""
        times.append(session.prompt(f"{corpus.prompt(rng.randrange(CARDS))}\n{pasted}").seconds)
        time.sleep(1)
    session.end()
    return times


def measure(sandbox, minutes, busy, loops):
    project, rng = sandbox.project("shop"), random.Random(1)
    for number in range(CARDS):
        project.write_card(f"{number}.md", corpus.card(number))
    client, daemon = warm_up(project).client, psutil.Process(sandbox.daemon_pid())
    assert any("onnxruntime" in mapped.path for mapped in daemon.memory_maps()), "no model"
    print("minute  MB  load  prompts  median ms  timed out")
    for minute in range(minutes):
        if minute == minutes // 2:
            loops += (subprocess.Popen([sys.executable, "-c", "while 1: 0"]) for _ in range(busy))
        times = one_minute(project, client, rng)
        late = sum(seconds >= hook.SECONDS for seconds in times)
        size, median = daemon.memory_info().rss / 1e6, statistics.median(times) * 1000
        row = minute + 1, round(size), round(os.getloadavg()[0], 1), len(times), round(median), late
        print(*row, sep="\t", flush=True)


def main(minutes=20, busy=None):
    loops = []
    with Sandbox(Path(sys.executable).with_name("cmh")) as sandbox:
        try:
            measure(sandbox, minutes, os.cpu_count() if busy is None else busy, loops)
        finally:
            for loop in loops:
                loop.kill()
                loop.wait()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
