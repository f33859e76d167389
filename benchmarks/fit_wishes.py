"""Fit the classifier of wishes, and write `text/words/wish_weights.txt`.

    python benchmarks/fit_wishes.py SESSIONS [--validate]

SESSIONS has a folder of real transcripts for each project. Their prompts and short answers are
examples of no wish; the other examples are in `data/wishes` and `data/prompt-kinds`. Fit again
after a change to `wishes.txt` or to the features.

--validate writes nothing. It scores the classifier alone, on sets and projects left out of the fit.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from score_wordings import turns_in

from claude_mem_hooks.transcripts.wishes import THRESHOLD, features_of

DATA = Path(__file__).parent / "data"
WEIGHTS = Path(__file__).parents[1] / "claude_mem_hooks/text/words/wish_weights.txt"
HEADER = """\
# Written by benchmarks/fit_wishes.py: a feature, its weight for "private" and for "retract".
# Fitted on model-written wordings and on the recorded sessions of hutusi/amytis,
# ClusterCockpit/cc-backend, pc035860/cee (MIT) and PackmindHub/context-evaluator (Apache-2.0).
"""
KINDS = ("private", "retract")
FOLDS = 4
STEPS = 150
PENALTY = 0.3
WORD_PENALTY = 0.13
SMALLEST_WEIGHT = 0.08
LONGEST_ANSWER = 400


class Example(NamedTuple):
    source: str
    kind: str | None
    fold: int
    text: str


def wordings():
    for path in sorted((DATA / "wishes").iterdir()):
        name = path.stem.split("-")[0]
        kind = next((kind for kind in KINDS if kind in path.stem), None)
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
            row = json.loads(line) if path.suffix == ".jsonl" else {"text": line}
            fold = int(name[3:]) if name.startswith("set") else number
            yield Example(path.stem, kind, fold % FOLDS, row["text"])
            if "before" in row:
                yield Example("statements", None, fold % FOLDS, row["before"])


def everyday_prompts():
    for path in sorted((DATA / "prompt-kinds").iterdir()):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
            yield Example("prompt-kinds", None, number % FOLDS, line)


def real_turns(sessions):
    for number, project in enumerate(sorted(filter(Path.is_dir, sessions.iterdir()))):
        for turn in turns_in(project):
            if turn.kind == "user":
                yield Example("real prompts", None, number % FOLDS, turn.text)
            elif turn.kind == "assistant" and len(turn.text) < LONGEST_ANSWER:
                yield Example("real answers", None, number % FOLDS, turn.text)


class Problem:
    """Logistic regression in which a message's odds are the sum of its clauses' odds.

    So the fit finds out by itself which clause holds the wish.
    """

    def __init__(self, examples, features):
        messages = [features[example.text] for example in examples]
        counts = Counter(name for clauses in messages for name in set().union(*clauses))
        self.names = sorted(name for name, count in counts.items() if count > 1)
        column_of = {name: column for column, name in enumerate(self.names)}
        clauses = [sorted(found & column_of.keys()) for message in messages for found in message]
        self.columns = np.array([column_of[name] for clause in clauses for name in clause])
        self.rows = np.repeat(range(len(clauses)), list(map(len, clauses)))
        self.owners = np.repeat(range(len(messages)), list(map(len, messages)))
        self.wanted = np.array([[e.kind == kind for e in examples] for kind in KINDS])
        self.penalty = np.array([WORD_PENALTY if "word " in n else PENALTY for n in self.names])
        self.penalty[column_of["bias"]] = 0

    def gradient(self, weights):
        odds = np.exp([np.bincount(self.rows, kind[self.columns]) for kind in weights])
        right = odds * self.wanted[:, self.owners]
        errors = odds / (1 + self.message_sums(odds)) - right / (self.message_sums(right) + 1e-30)
        slopes = [np.bincount(self.columns, kind[self.rows]) for kind in errors]
        return slopes + self.penalty * weights

    def message_sums(self, odds):
        return np.bincount(self.owners, odds.sum(axis=0))[self.owners]

    def fit(self):
        """By Adam, with a falling step size."""
        weights, mean, square = np.zeros((3, len(KINDS), len(self.names)))
        weights[:, self.names.index("bias")] = -4
        for step in range(1, STEPS + 1):
            gradient = self.gradient(weights)
            mean = 0.8 * mean + 0.2 * gradient
            square = 0.9 * square + 0.1 * gradient**2
            weights -= 0.15 * (1 - step / STEPS) * mean / (np.sqrt(square) + 1e-3)
        pairs = zip(self.names, weights.T.round(2), strict=True)
        return {name: pair for name, pair in pairs if abs(pair).max() >= SMALLEST_WEIGHT}


def verdict(clauses, weights):
    scores = [sum(weights[name] for name in clause & weights.keys()) for clause in clauses]
    best = np.max([np.zeros(len(KINDS)), *scores], axis=0)
    return KINDS[best.argmax()] if best.max() > THRESHOLD else None


def validate(examples, features):
    right = Counter()
    for fold in range(FOLDS):
        weights = Problem([e for e in examples if e.fold != fold], features).fit()
        for example in (e for e in examples if e.fold == fold):
            right[example.source] += verdict(features[example.text], weights) == example.kind
    for source, count in sorted(Counter(example.source for example in examples).items()):
        print(f"{source}: {right[source]} of {count} right")


def table(weights):
    rows = (f"{name}\t{pair[0]:zg}\t{pair[1]:zg}\n" for name, pair in weights.items())
    return HEADER + "".join(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sessions", type=Path)
    parser.add_argument("--validate", action="store_true")
    args = parser.parse_args()
    examples = [*wordings(), *everyday_prompts(), *real_turns(args.sessions)]
    features = {example.text: features_of(example.text) for example in examples}
    if args.validate:
        validate(examples, features)
    else:
        WEIGHTS.write_text(table(Problem(examples, features).fit()), encoding="utf-8")
