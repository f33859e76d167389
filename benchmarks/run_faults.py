"""Kill the client, the daemon or a worker at seeded random points, with API faults mixed in.

    python benchmarks/run_faults.py CMH [KILLS [SEED]]

Every session tells one fact of its own, and a stub stands for the model. At the end each session
must have exactly one fact card, the model's, and one session card. Exits 1 on any fault.
"""

from __future__ import annotations

import contextlib
import json
import random
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil
from rig.sandbox import Project, Sandbox, Session, wait_until
from rig.stub_api import Reply, Request, StubApi, error, text

FAULTS = [
    error(401, "authentication_error", "bad key"),
    error(429, "rate_limit_error", "slow down"),
    error(529, "overloaded_error", "busy"),
    Reply([], stop_reason="refusal"),
    Reply([{"type": "text", "text": '{"facts": ['}], stop_reason="max_tokens"),
    text("Sorry, I cannot help with that."),
]
FAULT_SHARE = 0.3
WHOLE_CARD = re.compile(r"---\n.*\nsource: .*\n---\n.*\S.*\n", re.DOTALL)


class Model:
    """Gives each user turn back as a fact."""

    def __init__(self, seed: int) -> None:
        self.random, self.fault_share, self.faults = random.Random(seed), FAULT_SHARE, 0
        self.asked = threading.Event()

    def __call__(self, request: Request) -> Reply:
        self.asked.set()
        if self.random.random() < self.fault_share:
            self.faults += 1
            return self.random.choice(FAULTS)
        lines = request.body["messages"][0]["content"].splitlines()
        said = [json.loads(line) for line in lines if re.match(r'{"n": \d+, "user"', line)]
        facts = [
            {"type": "fact", "text": s["user"], "turn": s["n"], "quote": s["user"]}
            | {"title": "By the model"}
            for s in said
        ]
        summaries = [{"turn": s["n"], "title": "Ports"} for s in said]
        return text(json.dumps({"summaries": summaries, "facts": facts}))


def processes(sandbox: Sandbox, module: str = "") -> list[psutil.Process]:
    """Only this run's: no other process has its home."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            is_ours = process.environ().get("HOME") == str(sandbox.home)
            if is_ours and (not module or module in process.cmdline()):
                found.append(process)
    return found


def soon(condition: Callable[[], object], seconds: float = 15) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)


class Run:
    def __init__(self, project: Project, api: StubApi, seed: int) -> None:
        self.project, self.sandbox, self.random = project, project.sandbox, random.Random(seed)
        self.model = Model(seed)
        api.load(self.model)
        self.sandbox.env |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url}
        self.told: dict[str, str] = {}  # by session
        self.kills: Counter[str] = Counter()

    def one_session(self) -> None:
        victim = ["worker", "daemon", "worker", "client"][len(self.told) % 4]
        session, name = Session(self.project), "".join(self.random.choices("bcdfghjklmnpq", k=9))
        self.told[session.id] = name
        session.start()
        if victim == "daemon" and self.random.random() < 0.2:
            return self._lose_the_daemon_in_mid_session(session)
        self._tell(session)
        if victim == "client":
            if self.random.random() < 0.5:  # in the middle of a line
                with session.transcript.open("a") as transcript:
                    transcript.write('{"type": "assistant", "mess')
            self.kills["client"] += 1
            return session.kill()
        self.model.asked.clear()
        session.end()
        session.kill()
        return self._kill_at_some_point(victim)

    def _tell(self, session: Session) -> None:
        session.say(f"The {self.told[session.id]} gateway is on port {7000 + len(self.told)}")

    def _lose_the_daemon_in_mid_session(self, session: Session) -> None:
        self._tell(session)
        self._kill("daemon", processes(self.sandbox, "claude_mem_hooks.daemon"))
        session.kill()

    def _kill_at_some_point(self, victim: str) -> None:
        """Most of a worker's life is spent importing, so most kills aim at the rest."""
        module = "claude_mem_hooks.daemon" + (".work" if victim == "worker" else "")
        wait_until(lambda: processes(self.sandbox, module), 15)
        targets, aim = processes(self.sandbox, module), self.random.random()
        if aim < 0.25:
            time.sleep(self.random.uniform(0, 1))
        else:
            self.model.asked.wait(15)
            if aim < 0.6:
                time.sleep(self.random.uniform(0, 0.05))
            else:
                folder = self.project.memory / "facts"
                before = folder.stat().st_mtime_ns
                soon(lambda: folder.stat().st_mtime_ns != before, 2)
                time.sleep(self.random.uniform(0, 0.004))
        self._kill(victim, targets)

    def _kill(self, victim: str, targets: list[psutil.Process]) -> None:
        for process in targets[:1]:
            with contextlib.suppress(psutil.Error):
                process.kill()
                self.kills[victim] += 1

    def settle(self) -> None:
        """The API is well again, and the user comes back."""
        self.model.fault_share = 0
        session = Session(self.project)
        session.start()
        session.end()
        for _ in range(3):
            if "Nothing is left" in self.project.cmh("process", "--pending", check=False):
                break
        self.project.cmh("daemon", "stop")
        wait_until(lambda: not processes(self.sandbox), 30)

    def faults(self) -> dict[str, int]:
        cards = list(self.project.cards().values())
        counts = [
            sum(f"source: {session}" in c and ("type: session" in c) == is_session for c in cards)
            for session in self.told
            for is_session in (False, True)
        ]
        by_model = "".join(card for card in cards if "# By the model" in card)
        return {
            "lost": counts.count(0),
            "doubled": sum(count > 1 for count in counts),
            "still standing in": sum(name not in by_model for name in self.told.values()),
            "half written": sum(not WHOLE_CARD.fullmatch(card) for card in cards)
            + len(list(self.project.memory.glob("*/**/.cmh-*"))),
            "processes left": len(processes(self.sandbox)),
        }


def main(cmh: str, kills: str = "200", seed: str = "1") -> int:
    with Sandbox(Path(cmh)) as sandbox, StubApi() as api:
        sandbox.configure(semantic=False, distiller="api", daily_token_limit=10**8)
        project = sandbox.project("shop", "api")
        (project.memory / "facts").mkdir()
        run = Run(project, api, int(seed))
        while run.kills.total() < int(kills):
            run.one_session()
        run.settle()
        faults = run.faults()
    counts = {"sessions": len(run.told), "kills": run.kills, "API faults": run.model.faults}
    print(json.dumps(counts | faults))
    return int(any(faults.values()))


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
