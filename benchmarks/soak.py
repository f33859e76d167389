"""Eight sessions in three repos and two worktrees, with edits, switches, upgrades and kills.

    python benchmarks/soak.py [SECONDS [SEED]]      by default 600

The daemon is killed and upgraded only in the first half, so that the second shows any growth.
"""

import contextlib
import json
import os
import random
import re
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import corpus
import psutil
from rig.sandbox import Project, Sandbox, Session

from claude_mem_hooks import hook, ipc

CARDS_PER_REPO = 300


class Soak:
    def __init__(self, sandbox, seconds, seed):
        self.sandbox, self.seed = sandbox, seed
        self.halfway, self.end = (time.monotonic() + seconds * share for share in (0.5, 1))
        self.repos = [self._repo(name) for name in ("alpha", "beta", "gamma")]
        self.places = [(repo, repo) for repo in self.repos]
        for repo in self.repos[:2]:
            worktree = Project(sandbox, sandbox.root / f"{repo.path.name}-worktree")
            repo.git("worktree", "add", "-b", "side", worktree.path)
            self.places.append((worktree, repo))
        self.told, self.counts, self.samples = [], Counter(), []
        self.lock = threading.Lock()

    def _repo(self, name):
        repo = self.sandbox.project(name)
        for number in range(CARDS_PER_REPO):
            repo.write_card(f"{name}-{number}.md", corpus.card(number))
        repo.git("add", "-A")
        repo.git("commit", "-m", "Cards")
        repo.git("switch", "-c", "other")
        repo.git("rm", *(f".memory/{name}-{number}.md" for number in range(50)))
        repo.git("commit", "-m", "Fewer cards")
        repo.git("switch", "main")
        return repo

    def count(self, **amounts):
        with self.lock:
            self.counts.update(amounts)

    def check(self, outcome, repo):
        named = set(re.findall(r"\.memory/(alpha|beta|gamma)-", outcome.context))
        named |= set(re.findall(r"\b(alpha|beta|gamma)_[a-z]{10}\b", outcome.context))
        self.count(
            hooks=1,
            with_cards=bool(named),
            foreign_cards=len(named - {repo.path.name}),
            hook_errors=bool(outcome.code or "failed" in outcome.message),
            gave_up=outcome.seconds > hook.SECONDS,
        )

    def user(self, number):
        rng = random.Random(f"{self.seed} {number}")
        place, repo = self.places[number % len(self.places)]
        while time.monotonic() < self.end:
            session = Session(place)
            self.check(session.start(), repo)
            for _ in range(rng.randrange(5, 40)):
                self.check(session.prompt(corpus.prompt(rng.randrange(CARDS_PER_REPO))), repo)
                time.sleep(rng.random())
            name, thing = ("".join(rng.choices("bcdfgkmprtvz", k=10)) for _ in range(2))
            session.say(f"Remember: {repo.path.name}_{name} must never touch {thing}.")
            self.told.append((repo, name))
            if rng.random() < 0.7:
                self.check(session.end(), repo)
            session.kill()

    def trouble(self):
        rng = random.Random(self.seed)
        while (now := time.monotonic()) < self.end:
            time.sleep(rng.random())
            repo, number = rng.choice(self.repos), rng.randrange(100, CARDS_PER_REPO)
            kind = rng.choices(["edits", "switches", "kills", "upgrades"], [10, 4, 1, 1])[0]
            if kind == "edits":
                repo.write_card(f"{repo.path.name}-{number}.md", f"{corpus.card(number)}{now}")
            elif kind == "switches":
                repo.git("switch", rng.choice(["main", "other"]))
            elif now > self.halfway:
                self.sample()
                continue
            elif kind == "upgrades":
                Path(ipc.__file__).touch()
            elif pid := self.sandbox.daemon_pid():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.count(**{kind: 1})

    def sample(self):
        daemon, watches = psutil.Process(self.sandbox.daemon_pid()), 0
        for descriptor in Path(f"/proc/{daemon.pid}/fdinfo").glob("*"):
            with contextlib.suppress(OSError):
                watches += descriptor.read_text().count("inotify wd:")
        size = daemon.memory_info().rss >> 20
        self.samples.append((daemon.pid, size, daemon.num_threads(), daemon.num_fds(), watches))

    def run(self):
        with ThreadPoolExecutor(9) as pool:
            for task in [pool.submit(self.trouble), *(pool.submit(self.user, n) for n in range(8))]:
                task.result()
        for repo in self.repos:
            repo.cmh("process", "--pending")
            facts = [card for card in repo.cards().values() if "type: session" not in card]
            for name in (name for owner, name in self.told if owner is repo):
                found = sum(name in card for card in facts)
                self.count(sessions=1, lost=found == 0, doubled=found > 1)
        log = self.sandbox.state / "errors.log"
        return {**self.counts, "errors_logged": log.read_text() if log.exists() else ""}


if __name__ == "__main__":
    duration, start = (*map(int, sys.argv[1:]), *(600, 0)[len(sys.argv) - 1 :])
    with Sandbox(Path(sys.executable).with_name("cmh")) as home:
        soak = Soak(home, duration, start)
        print(json.dumps(soak.run(), indent=2))
        print("process, MB, threads, open files and watches through the second half:")
        print(*soak.samples[:: max(len(soak.samples) // 8, 1)], *soak.samples[-1:], sep="\n")
