"""A year of sessions under a fake clock, through the real queue, `local` distiller and recall.

    python benchmarks/simulate_year.py CMH [--sessions 1000] [--seed 1] [--semantic]

Sessions state and repeat lasting notes (the cards of data/recall/coding), set and change
settings, fix one-off bugs, or chat. The clean store has one card for each note and for each
setting's last value, and nothing else.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from unittest import mock

from rig.sandbox import SHARED_MODELS, Json, Project, Sandbox, Session, read_jsonl

from claude_mem_hooks import Filter, Memory, dates
from claude_mem_hooks.db import sessions
from claude_mem_hooks.distill.worker import Worker

DATA = Path(__file__).parent / "data/recall/coding"
SERVICES = {
    "en": ["billing", "checkout", "inventory", "shipping", "catalog", "newsletter"],
    "zh": ["结算", "库存", "物流", "会员", "优惠券", "风控"],
}
QUANTITIES = {
    "en": ["request timeout", "batch size", "queue limit", "cache lifetime", "worker count"],
    "zh": ["超时时间", "批量大小", "队列上限", "缓存时长", "线程数"],
}
SETTING = {"en": "the {} service's {}", "zh": "{}服务的{}"}
STATEMENTS = {
    "en": ["Remember: {what} is {new}.", "We decided that {what} must be {new}."],
    "zh": ["记住：{what}是 {new}。", "我们决定{what}必须是 {new}。"],
}
REVERSALS = {
    "en": [
        "I changed my mind: {what} is now {new} instead of {old}.",
        "From now on {what} is {new}.",
        "Remember: {what} is {new}.",
    ],
    "zh": ["{what}改成 {new}，不再用 {old}。", "以后{what}改为 {new}。", "记住：{what}是 {new}。"],
}
QUESTION = {"en": "What is {}?", "zh": "{}是多少？"}
PARTS = ["avatar", "breadcrumb", "carousel", "tooltip", "sidebar", "footer", "banner", "wizard"]
FAULTS = ["flickers", "overflows", "freezes", "vanishes", "misaligns", "duplicates"]
CAUSES = ["a stale closure", "a missing key", "an unawaited promise", "a wrong z-index"]
CHATTER = ["thanks", "继续", "run the tests", "what time is it?", "好的"]


@dataclass
class Setting:
    language: str
    what: str
    values: list[str] = field(default_factory=list)  # the last one holds

    def say(self, templates: dict[str, list[str]], choose: random.Random) -> str:
        old, new = ["", *self.values][-2:]
        return choose.choice(templates[self.language]).format(what=self.what, new=new, old=old)

    def ask(self, memory: Memory) -> tuple[bool, bool]:
        """Whether the value that holds is given, and whether a card gives only a former one."""
        found = memory.recall(QUESTION[self.language].format(self.what)).cards
        cards = [card for card in found if card.type != "session"]
        given = [set(re.findall(r"\b\d+\b", card.text, re.ASCII)) for card in cards]
        stale = (values & {*self.values} and self.values[-1] not in values for values in given)
        return any(self.values[-1] in values for values in given), any(stale)


class Year:
    def __init__(self, project: Project, count: int, seed: int) -> None:
        self.project, self.memory, self.count = project, Memory(project.path), count
        self.memory.workspace.register()
        self.choose, self.now = random.Random(seed), time.time()
        self.client = project.sandbox.spawn_client()
        self.numbers = map(str, itertools.count(2000))  # no value comes twice
        notes = read_jsonl(DATA / "cards.jsonl")
        self.notes = self.choose.sample(notes, min(len(notes), count // 8))
        self.told: dict[str, Json] = {}
        settings = [
            Setting(language, SETTING[language].format(*subject))
            for language in SETTING
            for subject in itertools.product(SERVICES[language], QUANTITIES[language])
        ]
        self.settings = self.choose.sample(settings, min(len(settings), count // 15))
        self.tally: Counter[str] = Counter()
        self.levels: list[tuple[int, int, int]] = []

    def clock(self) -> float:
        return self.now

    def live(self) -> None:
        kinds = [self.tell_note, self.tell_setting, self.fix_bug, self.chat]
        for number in range(1, self.count + 1):
            self.now += 365 * dates.DAY / self.count
            self.choose.choices(kinds, [30, 30, 25, 15])[0]()
            if (asked := self.choose.choice(self.settings)).values:
                self.check(asked)
            if number * 12 // self.count > len(self.levels):
                counts = Counter(self.memory.stats().by_status)
                recalled = counts["active"] + counts["fading"]
                self.levels.append((counts["active"], recalled, counts.total()))

    def tell_note(self) -> None:
        note = self.choose.choice(self.notes)
        self.told[note["id"]] = note
        opening = "Remember this: " if note["text"].isascii() else "记住："
        self.session(opening + note["text"])

    def tell_setting(self) -> None:
        setting = self.choose.choice(self.settings)
        changes = bool(setting.values) and self.choose.random() < 0.4
        if changes or not setting.values:
            setting.values.append(next(self.numbers))
        self.tally["reversals"] += changes
        self.session(setting.say(REVERSALS if changes else STATEMENTS, self.choose))
        self.check(setting)

    def fix_bug(self) -> None:
        part, fault, cause = map(self.choose.choice, (PARTS, FAULTS, CAUSES))
        path = f"web/{part}_{next(self.numbers)}.tsx"
        (self.project.path / path).parent.mkdir(exist_ok=True)
        (self.project.path / path).touch()
        self.session(
            f"The {part} {fault} on narrow screens, please fix it.",
            {"tool": "Edit", "input": {"file_path": path}, "result": "ok"},
            {"say": f"The root cause was {cause} in {path}, so the {part} {fault}. Fixed."},
        )

    def chat(self) -> None:
        self.session(self.choose.choice(CHATTER))

    def check(self, setting: Setting) -> None:
        self.tally["asked"] += 1
        self.tally["superseded"] += setting.ask(self.memory)[1]

    def session(self, prompt: str, *steps: Json) -> None:
        session, workspace = Session(self.project, self.client), self.memory.workspace
        with mock.patch.object(session, "prompt"):  # no hook: the daemon has the real clock
            session.play([{"user": prompt, "steps": steps or [{"say": "OK."}]}])
        records = [r | {"timestamp": dates.iso(self.now)} for r in read_jsonl(session.transcript)]
        session.transcript.write_text("".join(f"{json.dumps(r)}\n" for r in records))
        place = str(session.transcript), str(self.project.path)
        ended = sessions.Session(workspace.project.id, session.id, *place, account="")
        sessions.record(workspace.db, ended)
        Worker(workspace, "").run([ended])

    def fill_clean_store(self, project: Project) -> Memory:
        texts = [note["text"] for note in self.told.values()]
        texts += [s.say(STATEMENTS, self.choose) for s in self.settings if s.values]
        for number, text in enumerate(texts):
            project.write_card(f"c{number}.md", text)
        return Memory(project.path)

    def recall_rate(self, memory: Memory) -> float:
        marks = [setting.ask(memory)[0] for setting in self.settings if setting.values]
        for query in read_jsonl(DATA / "queries.jsonl"):
            if wanted := [self.told[name] for name in query["relevant"] if name in self.told]:
                cards = memory.recall(query["query"]).cards
                marks.append(any(_tells(card.text, note) for card in cards for note in wanted))
        return round(100 * fmean(marks), 1)

    def lost(self) -> list[str]:
        """Notes that once had a card, and last values, that no card in recall now gives."""
        ever = [card.text for card in self.memory.cards(Filter(status="all"))]
        held = [card.text for card in self.memory.cards() if card.type != "session"]
        notes = [n for n in self.told.values() if any(_tells(text, n) for text in ever)]
        self.tally["never_distilled"] = len(self.told) - len(notes)
        lost = [note["text"] for note in notes if not any(_tells(text, note) for text in held)]
        last = (setting for setting in self.settings if setting.values)
        return lost + [s.what for s in last if not any(s.values[-1] in text for text in held)]


def _tells(text: str, note: Json) -> bool:
    """The distiller picks sentences, so a stretch of the note shows that a card is its card."""
    whole = note["text"]
    width = 30 if whole.isascii() else 18
    return any(whole[at : at + width] in text for at in range(max(len(whole) - width, 1)))


def simulate(sandbox: Sandbox, count: int, seed: int = 1) -> Json:
    project = sandbox.repo("year")
    project.memory.mkdir()
    year = Year(project, count, seed)
    with mock.patch("time.time", year.clock):
        year.live()
        active, recalled, files = zip(*year.levels, strict=True)
        return {
            "active_by_month": active,
            "active_or_fading_by_month": recalled,
            "files_by_month": files,
            "lost": year.lost(),
            **year.tally,
            "recall": year.recall_rate(year.memory),
            "clean_recall": year.recall_rate(year.fill_clean_store(sandbox.repo("clean"))),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmh", type=Path)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--semantic", action="store_true")
    args = parser.parse_args()
    with Sandbox(args.cmh) as box, mock.patch.dict(os.environ, box.env, clear=True):
        box.configure(semantic=args.semantic)
        if args.semantic:
            from claude_mem_hooks.search.embedding.install import install_model

            install_model(SHARED_MODELS)
        for name, figure in simulate(box, args.sessions, args.seed).items():
            print(name, figure)
