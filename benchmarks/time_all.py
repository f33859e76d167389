"""Time every interface, on text that nothing was tuned to.

    python benchmarks/time_all.py [CARD_COUNT...]      by default 100 1000 10000 100000

Each row is a multiple of `python -I -S -c pass`, timed in turn with it, unless it names a unit.
The largest store takes about twenty minutes, most of them for its vectors.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median, quantiles

import corpus
import interfaces
import psutil
from rig.sandbox import Sandbox, Session, ask, wait_until
from time_hook import bare_interpreter

PYTHON = Path(sys.executable)
ROUNDS, FEW_ROUNDS = 200, 15
PLAIN_DESIGN_UP_TO = 10_000


def seconds_of(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


class Bench:
    def __init__(self, sandbox):
        self.sandbox, self.project = sandbox, sandbox.project("timed")
        self.rng, self.size, self.rows = random.Random(0), 0, {}
        self.session = Session(self.project)

    def report(self, name, value):
        self.rows.setdefault(name, {})[self.size] = value
        print(f"{self.size:>7} {name}: {value}", file=sys.stderr, flush=True)

    def time(self, name, action, rounds=ROUNDS, *, with_p99=False, pause=0):
        """`action` returns the seconds that it took."""
        floor, taken = [], []
        for _ in range(rounds):
            if pause:
                time.sleep(pause)
                bare_interpreter(PYTHON)  # the first process after a pause is slow, whichever it is
            floor.append(bare_interpreter(PYTHON))
            taken.append(action())
        slowest = f" (p99 {quantiles(taken, n=100)[-1] / median(floor):.1f})" if with_p99 else ""
        self.report(name, f"{median(taken) / median(floor):.2f}{slowest}")

    def prompt(self):
        return corpus.prompt(self.rng.randrange(self.size))

    def short(self):
        return ask(self.session, self.prompt()).seconds

    def prompts(self, mode):
        given = sum(bool(ask(self.session, self.prompt()).context) for _ in range(50))
        if given < 25:
            raise RuntimeError(
                f"only {given} of 50 prompts got a card, so this would time no recall"
            )
        self.time(f"prompt, {mode}", self.short, with_p99=True)
        self.time(
            f"prompt with a 20 KB log, {mode}",
            lambda: ask(self.session, f"{self.prompt()}\n{corpus.log(self.rng)}").seconds,
            with_p99=True,
        )

    def daemon(self, mode):
        """With one live session, in place of the hundreds that the prompts stood for."""
        self.session.kill()
        self.session = Session(self.project)
        self.session.start()
        self.project.cmh("process", "--pending")
        process = psutil.Process(self.sandbox.daemon_pid())
        time.sleep(2)
        before = sum(process.cpu_times()[:2])
        time.sleep(10)
        self.report(
            f"idle daemon, {mode}, % of a core",
            f"{10 * (sum(process.cpu_times()[:2]) - before):.1f}",
        )
        self.report(f"idle daemon, {mode}, MB", process.memory_info().rss >> 20)

    def grow(self, size):
        for number in range(self.size, size):
            self.project.write_card(f"d{number % 20}/c{number}.md", corpus.card(number))
        self.size = size

    def restart(self, *, semantic):
        self.project.configure(semantic=semantic)
        self.project.cmh("daemon", "stop")
        self.session.start()

    def keywords(self):
        self.restart(semantic=False)
        self.project.cmh("index")
        self.prompts("keywords")
        self.daemon("keywords")
        self.as_the_plugin()
        self.other_hooks()
        self.time("prompt after a card was saved", self.after_a_save, 50)
        self.report("first prompt after a kill, keywords, s", self.after_a_kill())
        self.project.cmh("index")

    def as_the_plugin(self):
        def prompt():
            session = Session(self.project, self.session.client)
            session.env["CLAUDE_PLUGIN_DATA"] = "/plugins/data/mem-hooks-claude-mem-hooks"
            return session.prompt(self.prompt()).seconds

        claims = self.sandbox.home / ".local/share/claude-mem-hooks/plugin/claims"
        claims.parent.mkdir(exist_ok=True)
        claims.touch()  # as the plugin's set-up leaves it
        self.time("prompt through the plugin, keywords", prompt, 60)
        claims.unlink()

    def other_hooks(self):
        def fire(event, **fields):
            return Session(self.project, self.session.client).fire(event, **fields).seconds

        def read():
            path = self.project.path / f"src/m{self.rng.randrange(500)}.py"
            return fire("PostToolUse", tool_name="Read", tool_input={"file_path": str(path)})

        def edit():
            change = {
                "file_path": f"src/m{self.rng.randrange(500)}.py",
                "new_string": self.prompt(),
            }
            return fire("PostToolUse", tool_name="Edit", tool_input=change)

        def command():
            return fire("PostToolUse", tool_name="Bash", tool_input={"command": "git status"})

        def fail():
            error = f"Exit code 1\n{corpus.log(self.rng)[:1500]}\nValueError: {self.prompt()}"
            return fire("PostToolUseFailure", tool_name="Bash", tool_input={}, error=error)

        self.time("file hook", read, 60)
        self.time("edit of a cited file", edit, 60)
        self.time("command hook", command, 60)
        self.time("failure hook", fail, 60)
        # A person does not start and end sessions faster than the chores that follow are done.
        for event in "SessionEnd", "SessionStart":
            self.time(
                event,
                lambda event=event: self.session.fire(event, source="startup").seconds,
                FEW_ROUNDS,
                pause=1 + self.size / 50_000,
            )

    def after_a_save(self):
        number = self.rng.randrange(self.size)
        self.project.write_card(f"d{number % 20}/c{number}.md", corpus.card(number) + "\n")
        return ask(self.session, corpus.prompt(number)).seconds

    def after_a_kill(self):
        process = psutil.Process(self.sandbox.daemon_pid())
        process.send_signal(signal.SIGKILL)
        wait_until(lambda: self.sandbox.daemon_pid() is None, 10)
        outcome = ask(self.session, corpus.prompt(1))
        return f"{outcome.seconds:.2f}{'' if outcome.context else ' (no card)'}"

    def hybrid(self):
        self.restart(semantic=True)
        if self.size >= 10_000:  # a smaller store is embedded too soon to be timed meanwhile
            time.sleep(5)
            self.time("prompt while vectors are built", self.short, 60)
        subprocess.run(
            [self.sandbox.cmh, "index"],
            cwd=self.project.path,
            env=self.sandbox.env,
            capture_output=True,
            check=True,
        )
        self.prompts("hybrid")
        self.daemon("hybrid")
        self.during_a_job()
        self.report("first prompt after a kill, hybrid, s", self.after_a_kill())
        self.project.cmh("index")

    def during_a_job(self):
        talk = Session(self.project)
        for _ in range(1500):
            talk._append("user", self.prompt(), origin={"kind": "human"})
            talk._append("assistant", [{"type": "text", "text": corpus.log(self.rng)[:1500]}])
        talk.end()
        self.time("prompt while a job runs", self.short, 30)
        if (
            not self.project.json("stats")["queued_jobs"]
            and not psutil.Process(self.sandbox.daemon_pid()).children()
        ):
            raise RuntimeError("the job ended before the prompts did")
        self.project.cmh("process", "--pending")
        self.project.cmh("forget", "--session", talk.id, "--yes")

    def commands(self):
        def command(*arguments):
            return seconds_of(lambda: self.project.cmh(*arguments))

        self.time("cmh search", lambda: command("search", self.prompt()), FEW_ROUNDS)
        for arguments in ("show", "d1/c1"), ("stats",), ("--help",):
            self.time(f"cmh {arguments[0]}", lambda a=arguments: command(*a), FEW_ROUNDS)
        self.report("cmh review, s", f"{command('review', '--json'):.2f}")
        self.report("cmh remember, s", f"{command('remember', '--key', 'timed', 'Timed.'):.2f}")
        written = self.project.json("recall", "--limit", "1")[0]["id"]
        self.report("cmh forget, s", f"{command('forget', written, '--yes'):.2f}")
        exported = self.sandbox.root / f"export-{self.size}.json"
        self.report("cmh export, s", f"{command('export', exported):.2f}")
        other = self.sandbox.repo(f"imported-{self.size}")
        self.report("cmh import, s", f"{seconds_of(lambda: other.cmh('import', exported)):.2f}")

    def programs(self):
        prompts = [self.prompt() for _ in range(30)]
        for name, timing in interfaces.TIMINGS.items():
            self.report(f"{name}, ms", f"{1000 * timing(self.project, prompts):.1f}")

    def from_nothing(self):
        with Sandbox(self.sandbox.cmh) as new:
            new.configure(semantic=False)
            self.project.configure(semantic=False)
            taken = seconds_of(lambda: new.run(new.cmh, "index", cwd=self.project.path))
        self.report("keyword index from nothing, s", f"{taken:.2f}")

    def plain_design(self):
        payload = json.dumps({"cwd": str(self.project.path), "prompt": self.prompt()}).encode()
        command = [PYTHON, Path(__file__).with_name("plain_design.py")]
        environment = {**self.sandbox.env, "TMPDIR": str(self.sandbox.root)}

        def run():
            subprocess.run(command, input=payload, env=environment, capture_output=True, check=True)

        run()  # jieba builds its cache
        self.time("the plain design's prompt", lambda: seconds_of(run), 3)


def main(sizes):
    with Sandbox(PYTHON.with_name("cmh")) as sandbox:
        bench = Bench(sandbox)
        for size in sizes:
            bench.grow(size)
            os.sync()
            for step in (
                bench.from_nothing,
                bench.keywords,
                bench.hybrid,
                bench.commands,
                bench.programs,
            ):
                step()
            if size <= PLAIN_DESIGN_UP_TO:
                bench.plain_design()
    floor = median(bare_interpreter(PYTHON) for _ in range(50))
    print(f"The bare interpreter takes {1000 * floor:.1f} ms.\n")
    print("| Cards |", " | ".join(f"{size:,}" for size in sizes), "|")
    print("|---" * (1 + len(sizes)) + "|")
    for name, values in bench.rows.items():
        print(f"| {name} |", " | ".join(str(values.get(size, "")) for size in sizes), "|")


if __name__ == "__main__":
    main(sorted(map(int, sys.argv[1:])) or [100, 1000, 10_000, 100_000])
