"""Fit the gate, and write `claude_mem_hooks/search/calibration.json`.

    python benchmarks/fit_gate.py

The probe is fitted on `data/prompt-kinds`, and the weights on `coding` and `coding-wide`, in stores
of several sizes. `coding-held-out` is never read here.
"""

import json
import random
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
from rig.sandbox import SHARED_MODELS, read_jsonl

from claude_mem_hooks.cards.store import Store
from claude_mem_hooks.search import cache as disk_cache
from claude_mem_hooks.search import gate, query, ranking, vectors
from claude_mem_hooks.search.embedding.encoder import Encoder
from claude_mem_hooks.search.embedding.fetch import install_model
from claude_mem_hooks.search.index import Index
from claude_mem_hooks.search.retriever import PROMPT_TOKENS

DATA = Path(__file__).parent / "data"
CALIBRATION = Path(gate.__file__).with_name("calibration.json")
SETS = ("coding", "coding-wide")
SMALL_STORE = 1
KEYWORD_EVIDENCE = ("keywords", "identifier", "error_line", "pasted")
HYBRID_EVIDENCE = (*KEYWORD_EVIDENCE, "meaning", "specific")
FALSE_INJECTION = 0.02  # hard negatives left out; under the 5% aimed at, as other data will differ
CANDIDATES = 6


@dataclass
class Case:
    prompt: dict
    evidence: list
    relevant: list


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


def fit_landmarks(encode):
    kinds = [
        (DATA / "prompt-kinds" / f"{kind}.txt").read_text() for kind in ("everyday", "specific")
    ]
    everyday, specific = (np.array([encode(line) for line in kind.splitlines()]) for kind in kinds)
    prompts = np.r_[everyday, specific].astype(float)
    labels = np.r_[np.zeros(len(everyday)), np.ones(len(specific))]
    probe, bias = logistic(prompts, labels, penalty=0.05)
    origin = everyday.astype(float).mean(0)
    return origin.round(5).tolist(), probe.round(3).tolist(), round(float(bias), 3)


def collect(encoder, encode, folder):
    """The cases for each size of store, with the model and without."""
    cards, prompts = (
        [row for name in SETS for row in read_jsonl(DATA / "recall" / name / file)]
        for file in ("cards.jsonl", "queries.jsonl")
    )
    store = Store("main", folder / "cards")
    for card in cards:
        store.write(f"{card['id']}.md", f"# {card['title']}\n\n{card['text']}\n")
    index = Index([store])
    index.refresh()
    rng, hybrid, keywords = random.Random(0), defaultdict(list), defaultdict(list)
    for project in dict.fromkeys(card["project"] for card in cards):
        own = [card for card in cards if card["project"] == project]
        small = [rng.sample(own, SMALL_STORE) for _ in range(30)]
        for store in own, cards, *small:
            ids = {card["id"] for card in store}
            with index.without([stored for stored in index.catalog if stored.id not in ids]):
                vectors.fill(index, encoder)
                for prompt in (prompt for prompt in prompts if prompt["project"] == project):
                    hybrid[len(store)].append(judge(index, prompt, encode))
                    keywords[len(store)].append(judge(index, prompt, lambda text: None))
    return hybrid, keywords


def judge(index, prompt, encode):
    parsed = query.parse(prompt["query"])
    hits = ranking.rank(index, parsed, encode(parsed.text), index.present())
    hits = list(islice(hits, CANDIDATES)) if parsed.has_topic else []
    relevant = [hit.stored.id in prompt["relevant"] for hit in hits]
    return Case(prompt, [hit.evidence for hit in hits], relevant)


def fit_weights(by_size, names):
    """Weigh the evidence on the projects' own stores; then let the bar rise with a store's size."""

    def features(evidence):
        return np.array([getattr(evidence, name) for name in names])

    def bar(cases):
        silent = (c for c in cases if not c.prompt["relevant"] and c.prompt["kind"] != "hard")
        best = [max((features(e) @ weights for e in c.evidence), default=-99) for c in silent]
        return np.quantile(best, 1 - FALSE_INJECTION)

    small, own, large = sorted(by_size)
    # The gate's question is whether the nearest card is right, so the runners-up are left out.
    nearest = [case for case in by_size[own] if case.evidence]
    rows = np.array([features(case.evidence[0]) for case in nearest])
    weights, _ = logistic(rows, np.array([case.relevant[0] for case in nearest]), penalty=0.05)
    crowd = {
        size: np.mean([case.evidence[0].crowd for case in cases if case.evidence])
        for size, cases in by_size.items()
    }
    rise = (bar(by_size[large]) - bar(by_size[small])) / (crowd[large] - crowd[small])
    bias = rise * crowd[own] - bar(by_size[own])  # the default threshold is then one half
    named = {**dict(zip(names, weights, strict=True)), "crowd": -rise}
    return gate.Weights(round(float(bias), 2), {k: round(float(w), 2) for k, w in named.items()})


def save(calibration):
    fields = (f'"{k}": {json.dumps(v)}' for k, v in msgspec.to_builtins(calibration).items())
    CALIBRATION.write_text("{\n" + ",\n".join(fields) + "\n}\n")
    gate.calibration.cache_clear()
    gate.landmarks.cache_clear()


def main():
    install_model(SHARED_MODELS)
    encoder = Encoder(SHARED_MODELS)
    encode = cache(lambda text: encoder.encode(text, PROMPT_TOKENS))
    landmarks = fit_landmarks(encode)
    save(gate.Calibration(gate.Weights(0, {}), gate.Weights(0, {}), *landmarks))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        with mock.patch.object(disk_cache.paths, "cache_folder", return_value=folder / "cache"):
            hybrid, keywords = collect(encoder, encode, folder)
    weights = fit_weights(hybrid, HYBRID_EVIDENCE), fit_weights(keywords, KEYWORD_EVIDENCE)
    save(gate.Calibration(*weights, *landmarks))
    print(*weights, sep="\n")


if __name__ == "__main__":
    main()
