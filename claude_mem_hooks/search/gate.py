"""How sure we are that a card bears on a prompt: a weighted sum of evidence, from 0 to 1.

`benchmarks/fit_gate.py` writes the calibration.
"""

import math
from functools import cache
from importlib.resources import files

import msgspec
import numpy as np
from numpy.typing import NDArray

# A store counts as holding this many unrelated cards more. Else the words of a one-card store
# would have no weight, and that card would be the mean one.
UNSEEN_CARDS = 30
# An exact match passes the default threshold by itself, in a store of any size.
_RARE_NAME, _EXACT_ODDS = 0.7, 0.1
# By meaning, any technical prompt is somewhat near any card. So the bar stops sinking with the
# store's size at about six cards, or a new user's first would be given for one question in four.
_LEAST_CROWD = 2.0


class Evidence(msgspec.Struct):
    keywords: float  # BM25, where one word that no other card has counts 1
    identifier: float  # up to 1 when the card has a name from the prompt; -1 when no card has
    error_line: float  # 1 when the card quotes an error line of the prompt
    pasted: float  # 1 when the prompt holds pasted output, which matches more by chance
    crowd: float  # how far the store's size raises the best chance match
    meaning: float | None  # cosine, apart from what all prompts or all cards here share
    specific: float  # -1 for chatter and chores, up to 1 for a question about the project


class Weights(msgspec.Struct):
    bias: float
    by_evidence: dict[str, float]


class Calibration(msgspec.Struct):
    hybrid: Weights
    keywords_only: Weights
    origin: list[float]  # the mean vector of prompts in general
    probe: list[float]  # the direction from everyday prompts to specific ones
    probe_bias: float


@cache
def calibration() -> Calibration:
    data = files("claude_mem_hooks.search").joinpath("calibration.json").read_bytes()
    return msgspec.json.decode(data, type=Calibration)


@cache
def landmarks() -> NDArray[np.float32]:
    """The origin and the probe."""
    return np.array([calibration().origin, calibration().probe], np.float32)


def specificity(vector: NDArray[np.float32]) -> float:
    """Bounded, so that a card which is about a chore is still found by strong evidence."""
    return math.tanh((float(vector @ landmarks()[1]) + calibration().probe_bias) / 2)


def log_odds(evidence: Evidence) -> float:
    weights, values = calibration().keywords_only, msgspec.structs.asdict(evidence)
    if evidence.meaning is not None:
        weights, values["crowd"] = calibration().hybrid, max(evidence.crowd, _LEAST_CROWD)
    terms = (weight * values[name] for name, weight in weights.by_evidence.items())
    odds = weights.bias + math.fsum(terms)
    # In pasted output, names are mostly those of libraries and frames.
    is_named = evidence.identifier >= _RARE_NAME and not evidence.pasted
    is_exact = is_named or evidence.error_line == 1
    return max(odds, _EXACT_ODDS + evidence.keywords / 100) if is_exact else odds


def score(odds: float) -> float:
    # Halved, so that strong cards do not all round to 1.
    return (1 + math.tanh(odds / 4)) / 2
