"""How sure we are that a card bears on the work: a weighted sum of evidence, from 0 to 1.

`benchmarks/fit_gate.py` writes the calibration.
"""

import math
from functools import cache
from importlib.resources import files
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

# A store counts as holding this many unrelated cards more. Else the words of a one-card store
# would have no weight, and that card would be the mean one.
UNSEEN_CARDS = 30

# Give it in full for a prompt? Name it for a prompt? Give it in full at a tool call?
Decision = Literal["full", "named", "action"]
Weights = dict[Decision, dict[str, float]]  # by the name of the evidence, and `bias`


class Evidence(msgspec.Struct):
    keywords: float  # BM25, scaled by the prompt's length
    meaning: float | None  # cosine, apart from what all prompts or all cards here share
    session: float  # as `keywords`, for the previous prompt and answer
    field: float  # how near those three put the nearest 40 cards, on average
    lead: float  # standard deviations by which it is ahead of that field
    specific: float  # -1 for chatter and chores, up to 1 for a question about the project
    identifier: float  # up to 1 when the card has a rare name from the prompt
    error_line: float  # 1 when the card quotes an error line


class ActionEvidence(msgspec.Struct):
    lead: float  # for the current prompt or plan, or for an error that the card quotes
    action: float  # as `keywords`, for the command and its errors, or for the edit
    when: float  # 1 when the card lists this command or file under `when`
    error_line: float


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


def log_odds(decision: Decision, evidence: Evidence | ActionEvidence, by_meaning: bool) -> float:
    """Each decision's bias puts its default bar at 0."""
    weights = (calibration().hybrid if by_meaning else calibration().keywords_only)[decision]
    return sum(
        weight if name == "bias" else weight * (getattr(evidence, name) or 0)
        for name, weight in weights.items()
    )


def score(odds: float) -> float:
    # Halved, so that strong cards do not all round to 1.
    return (1 + math.tanh(odds / 4)) / 2
