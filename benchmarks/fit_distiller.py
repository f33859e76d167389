"""Fit the `local` distiller, and write `claude_mem_hooks/distill/local/reading/weights.json`.

    python benchmarks/fit_distiller.py

In `data/labelled-sessions.txt` a line is a turn: U the user, A the assistant, $ a command, E an
edit. Words after |+ are worth keeping, after |- matter only for the moment, and after |~ asides.
"""

import re
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from fit_gate import DATA, logistic
from rig.sandbox import SHARED_MODELS

from claude_mem_hooks.distill.local.language import prose
from claude_mem_hooks.distill.local.reading import learned
from claude_mem_hooks.distill.local.reading.splitting import split
from claude_mem_hooks.search.embedding.encoder import Encoder
from claude_mem_hooks.search.embedding.fetch import install_model
from claude_mem_hooks.transcripts.turn import Turn

WEIGHTS = Path(learned.__file__).with_name("weights.json")
KINDS = {"U": "user", "A": "assistant", "$": "command", "E": "edit"}
LABELLED = re.compile(r"\|([-+~])([^|]*)")
FOLDS = 5


def aside_examples(lines, encode):
    for label, text in LABELLED.findall("".join(line for line in lines if line[0] == "U")):
        for sentence in prose.split_sentences(text):
            clauses = [c for c in prose.split_clauses(sentence) if prose.width(c) >= 12]
            for piece in dict.fromkeys(map(prose.bare, [sentence, *clauses])):
                yield encode(piece), label == "~"


def lasting_examples(lines):
    turns = [Turn("", KINDS[line[0]], re.sub(r"\|[-+~]", "", line[1:]).strip()) for line in lines]
    for sentence, clues in learned.clues_of(turns, split(turns)):
        text, labelled = prose.bare(sentence.text), LABELLED.findall(lines[sentence.turn])
        kept = [prose.bare(words) for label, words in labelled if label == "+"]
        yield clues, any(text in each or each in text for each in kept)


def fit(name, examples_by_session, penalty):
    """Prints how it does on sessions that were left out."""
    examples = [(n, *each) for n, session in enumerate(examples_by_session) for each in session]
    sessions, rows, labels = map(np.array, zip(*examples, strict=True))
    guesses = np.zeros(len(labels), bool)
    for fold in range(FOLDS):
        out = sessions % FOLDS == fold
        weights, bias = logistic(rows[~out], labels[~out], penalty)
        guesses[out] = rows[out] @ weights + bias > 0
    precision, recall = labels[guesses].mean(), guesses[labels].mean()
    print(f"{name}: {len(labels)} examples, precision {precision:.2f}, recall {recall:.2f}")
    return logistic(rows, labels, penalty)


def fit_lasting(sessions):
    examples = [list(lasting_examples(lines)) for lines in sessions]
    names = sorted({name for session in examples for clues, _ in session for name in clues})
    rows = [[([c.get(name, 0) for name in names], kept) for c, kept in each] for each in examples]
    weights, bias = fit("lasting", rows, penalty=0.7)
    speaks = np.array([name.endswith(" speaks") for name in names])
    weights[speaks] += bias / learned.SPEAKS
    return dict(zip(names, weights.round(2).tolist(), strict=True))


def main():
    install_model(SHARED_MODELS)
    encode = cache(Encoder(SHARED_MODELS).encode)
    text = (DATA / "labelled-sessions.txt").read_text(encoding="utf-8")
    sessions = [block.splitlines() for block in text.split("\n\n")]
    aside, bias = fit("aside", [aside_examples(lines, encode) for lines in sessions], penalty=0.05)
    weights = learned.Weights(fit_lasting(sessions), aside.round(3).tolist(), round(float(bias), 3))
    WEIGHTS.write_bytes(msgspec.json.encode(weights) + b"\n")


if __name__ == "__main__":
    main()
