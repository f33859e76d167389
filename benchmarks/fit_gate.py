"""Fit the gate, and write `claude_mem_hooks/search/calibration.json`.

    python benchmarks/fit_gate.py PROJECT_FOLDER... [--score [--keywords] [--pooled]]

The folders hold real sessions, as for `score_sessions.py`. They are replayed through the product's
own hook code, which yields the evidence. `data/recall/coding-wide` adds cards with no front matter,
and the prompt classifier is fitted on `data/prompt-kinds`. --score first scores each project
through the hooks, with weights fitted on the others.
"""

import argparse
import itertools
import json
import os
import sys
from collections import defaultdict
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import score_sessions
from rig.sandbox import SHARED_MODELS, Outcome, Sandbox, Session, read_jsonl

from claude_mem_hooks.daemon.handlers import HANDLERS, Service, handle
from claude_mem_hooks.daemon.work import Tasks
from claude_mem_hooks.search import rank, select
from claude_mem_hooks.search.embedding import Model
from claude_mem_hooks.search.embedding.install import install_model
from claude_mem_hooks.search.retriever import PROMPT_TOKENS, IndexPool
from claude_mem_hooks.workspace import Home

DATA = Path(__file__).parent / "data"
CMH = Path(sys.executable).with_name("cmh")
CALIBRATION = Path(rank.__file__).with_name("calibration.json")
# With the model, and without it.
FULL = {True: ("lead", "specific", "error_line"), False: ("lead", "error_line")}
ACTION = ("lead", "action", "when")
# The fitted chance that a card bears on the turn, from which it goes in full. The bar is higher at
# a tool call, since nobody asked and a turn has many.
SURE_FOR_A_PROMPT, SURE_AT_AN_ACTION = 0.59, 0.73
RIVALS = 3  # of a prompt's candidates, the nearest
# Naming is a matter of lists, not of single cards, so its weights are searched for.
NAMING = {
    True: {
        "meaning": [10],
        "keywords": [1.5, 2, 2.5, 3],
        "session": [0, 1.5, 3],
        "specific": [1, 1.5, 2],
        "field": [-4, -6, -8],  # never 0: in a large store, some card is near any prompt
    },
    False: {"keywords": [7], "session": [0, 1.5, 3], "field": [-8, -12, -16]},
}
FALSE_NAMING = 0.15  # of the model-written prompts that need no card
LINE_COST = 0.03  # a line more for each prompt must name so many more of the needed cards


class Recorder(Session):
    """Answers hooks in this process, and keeps each candidate's evidence."""

    def __init__(self, project, pool):
        super().__init__(project, client=object())
        self.service, self.seen = Service(pool, Tasks()), []

    def fire(self, event, **fields):
        place = {"cwd": str(self.project.path), "transcript_path": str(self.transcript)}
        body = msgspec.json.encode(fields | place | {"session_id": self.id})
        subject = fields.get("tool_name", "")
        name = next(name for name, row in HANDLERS.items() if row[0] == event)
        if next(self.project.hooks(event, subject), None):
            with self._watching(select, "Candidates"), self._watching(select, "weigh"):
                # Nothing is delivered, so that each card is a candidate at every turn.
                handle(self.service, name, {}, body, lambda reply: False)
        return Outcome(0, "", 0)

    def _watching(self, module, name):
        real = getattr(module, name)

        def watch(*arguments):
            self.seen.append(result := real(*arguments))
            return result

        return mock.patch.object(module, name, watch)

    def add_cases(self, cases, label):
        """A card that the turn needs counts twice as much as one that is only related."""

        def weighted(hit, evidence):
            is_needed = hit.stored.id in label["relevant"]
            return evidence, is_needed or hit.stored.id in label.get("related", ()), 1 + is_needed

        while self.seen:
            if isinstance(found := self.seen.pop(), list):
                for hit, evidence in found:  # a turn repeats its tool calls; the strongest counts
                    key = label["uuid"], hit.stored.id, evidence.when
                    known = cases["action"].setdefault(key, weighted(hit, evidence))
                    if evidence.action > known[0].action:
                        cases["action"][key] = weighted(hit, evidence)
                continue
            cases["full"] += [(*weighted(hit, hit.evidence)[:2], 1) for hit in found.hits[:RIVALS]]
            listed = [(hit.evidence, hit.stored.id in label["relevant"]) for hit in found.hits]
            cases["named"].append((listed, bool(label["relevant"])))


def real_cases(sandbox, folder, semantic):
    project, cases = sandbox.project(folder.name), defaultdict(list, action={})
    project.configure(semantic=semantic)
    score_sessions.fill_store(project, read_jsonl(folder / "cards.jsonl"))
    pool = IndexPool(Home())
    for records, labels in score_sessions.sessions_of(folder, project):
        session = Recorder(project, pool)
        for turn, _, _ in score_sessions.replay(session, records, labels):
            if turn:
                session.add_cases(cases, labels[turn])
    cases["action"] = list(cases["action"].values())
    return cases


def written_cases(sandbox, semantic):
    """`needless` holds the candidates of each prompt that needs no card."""
    folder, cases = DATA / "recall/coding-wide", defaultdict(list)
    cards, prompts = read_jsonl(folder / "cards.jsonl"), read_jsonl(folder / "queries.jsonl")
    for name in dict.fromkeys(card["project"] for card in cards):
        project = sandbox.project(name)
        project.configure(semantic=semantic)
        for card in (card for card in cards if card["project"] == name):
            project.write_card(f"{card['id']}.md", f"# {card['title']}\n\n{card['text']}\n")
        pool = IndexPool(Home())
        for prompt in (prompt for prompt in prompts if prompt["project"] == name):
            session = Recorder(project, pool)
            session.prompt(prompt["query"])
            if not prompt["relevant"]:
                cases["needless"].append([h.evidence for f in session.seen for h in f.hits])
            session.add_cases(cases, prompt)
    return cases


def collect(folders, semantic):
    """The cases of each project, and under None the model-written ones."""
    with Sandbox(CMH) as sandbox, mock.patch.dict(os.environ, sandbox.env, clear=True):
        sandbox.configure(semantic=semantic)
        real = {folder: real_cases(sandbox, folder, semantic) for folder in folders}
        return {**real, None: written_cases(sandbox, semantic)}


def logistic(features, labels, penalty):
    """Ridge logistic regression by Newton's method: the weights and the bias."""
    rows = np.c_[features, np.ones(len(features))]
    ridge = np.diag([penalty] * features.shape[1] + [1e-9])
    weights = np.zeros(rows.shape[1])
    for _ in range(30):
        chance = 1 / (1 + np.exp(-rows @ weights))
        slope = rows.T @ (chance - labels) + ridge @ weights
        weights -= np.linalg.solve((rows.T * chance * (1 - chance)) @ rows + ridge, slope)
    return weights[:-1], weights[-1]


def fit_classifier(encode):
    kinds = [
        (DATA / "prompt-kinds" / f"{kind}.txt").read_text() for kind in ("everyday", "specific")
    ]
    everyday, specific = (np.array([encode(line) for line in kind.splitlines()]) for kind in kinds)
    prompts = np.r_[everyday, specific].astype(float)
    labels = np.r_[np.zeros(len(everyday)), np.ones(len(specific))]
    weights, bias = logistic(prompts, labels, penalty=0.05)
    mean_prompt = everyday.astype(float).mean(0)
    return mean_prompt.round(5).tolist(), weights.round(3).tolist(), round(float(bias), 3)


def features(evidence, names):
    return [getattr(evidence, name) for name in names]


def rounded(names, weights, bias):
    fitted = zip((*names, "bias"), (*weights, bias), strict=True)
    return {name: round(float(weight), 2) for name, weight in fitted}


def fit_sure(cases, names, chance):
    rows = [(features(found, names), good) for found, good, count in cases for _ in range(count)]
    weights, bias = logistic(*map(np.array, zip(*rows, strict=True)), penalty=0.2)
    return rounded(names, weights, bias - np.log(chance / (1 - chance)))


def fit_naming(prompts, needless, grid):
    lists = [([features(e, grid) for e, _ in found], [y for _, y in found]) for found, _ in prompts]
    lists = [(np.array(rows), np.array(needed)) for rows, needed in lists if rows]
    silent = [np.array([features(e, grid) for e in found]) for found in needless]

    def bar(weights):
        best = [(rows @ weights).max() if len(rows) else -99 for rows in silent]
        return np.quantile(best, 1 - FALSE_NAMING)

    def merit(weights):
        least, found, lines = bar(weights), 0, 0
        for rows, needed in lists:
            odds = rows @ weights
            best = np.argsort(-odds)[: select.MOST_NAMED]
            named = best[odds[best] >= max(least, odds.max() - select.NAMING_MARGIN)]
            found, lines = found + needed[named].any(), lines + len(named)
        return found / sum(needs for _, needs in prompts) - LINE_COST * lines / len(prompts)

    weights = max(itertools.product(*grid.values()), key=merit)
    return rounded(grid, weights, -bar(weights))


def fit(cases, without=""):
    """The weights with the model and without it."""

    def of(kind, semantic):
        sources = (found for key, found in cases[semantic].items() if key != without)
        return [case for source in sources for case in source[kind]]

    return [
        {
            "full": fit_sure(of("full", mode), FULL[mode], SURE_FOR_A_PROMPT),
            "named": fit_naming(of("named", mode), of("needless", mode), NAMING[mode]),
            "action": fit_sure(of("action", mode), ACTION, SURE_AT_AN_ACTION),
        }
        for mode in (True, False)
    ]


def save(calibration):
    fields = (f'"{k}": {json.dumps(v)}' for k, v in msgspec.to_builtins(calibration).items())
    CALIBRATION.write_text("{\n" + ",\n".join(fields) + "\n}\n")
    rank.calibration.cache_clear()


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("projects", type=Path, nargs="+")
    for flag in "--score", "--keywords", "--pooled":
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    install_model(SHARED_MODELS)
    encoder, old = Model(SHARED_MODELS), rank.calibration()
    classifier = fit_classifier(lambda text: encoder.encode(text, PROMPT_TOKENS))
    save(rank.Calibration(old.hybrid, old.keywords_only, *classifier))
    cases = {semantic: collect(args.projects, semantic) for semantic in (True, False)}
    scored, pool = [], args.projects if args.pooled else ()
    try:
        for folder in args.projects if args.score else ():
            save(rank.Calibration(*fit(cases, without=folder), *classifier))
            scored.append(score_sessions.score(CMH, folder, semantic=not args.keywords, pool=pool))
            print(folder.name, score_sessions.figures(scored[-1]), flush=True)
    finally:
        save(rank.Calibration(*fit(cases), *classifier))
    print("all", score_sessions.figures(*scored)) if scored else print(*fit(cases), sep="\n")


if __name__ == "__main__":
    main()
