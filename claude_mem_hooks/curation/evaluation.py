"""Scoring recall on a user's own labelled prompts."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import msgspec

from claude_mem_hooks import files
from claude_mem_hooks.curation import Browser
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.search import query
from claude_mem_hooks.search.rank import Ranking
from claude_mem_hooks.search.retriever import Retriever
from claude_mem_hooks.search.select import Candidates, Selection

_MOST_BYTES = 64 << 20
_THRESHOLDS = (0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class Label(msgspec.Struct):
    query: str
    relevant: list[str]


class TradeOff(msgspec.Struct):
    """Percentages at one threshold; None where the labels hold no such case."""

    threshold: float
    delivered: float | None
    precision: float | None
    false_injection: float | None
    named: float | None  # in full or as a line
    false_naming: float | None


def read_labels(path: Path) -> list[Label]:
    with path.open("rb") as file:
        if len(data := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
            raise CmhError(f"{path} is larger than 64 MB")
    labels = []
    for number, line in enumerate(files.decode(data).split("\n"), 1):
        try:
            labels += [msgspec.json.decode(line, type=Label)] if line.strip() else []
        except (msgspec.DecodeError, RecursionError) as error:
            raise CmhError(f"{path}: line {number}: {error}") from None
    if not labels:
        raise CmhError(f"{path} holds no labelled prompt")
    return labels


def trade_off(retriever: Retriever, labels: Sequence[Label]) -> list[TradeOff]:
    browser = Browser(retriever.workspace, retriever.index.catalog)
    wanted = [{browser.find(name).id for name in label.relevant} for label in labels]
    queries = [query.parse(label.query) for label in labels]
    candidates = [
        Candidates(retriever, Ranking(retriever.index, q, retriever.facts, retriever.embed(q)))
        for q in queries
    ]
    rows = []
    for threshold in sorted({*_THRESHOLDS, retriever.settings.recall_threshold}):
        chosen = [
            found.select(threshold=threshold) if parsed.has_topic or not threshold else Selection()
            for parsed, found in zip(queries, candidates, strict=True)
        ]
        rows.append(_measure(threshold, chosen, wanted))
    return rows


def _measure(threshold: float, chosen: list[Selection], wanted: list[set[str]]) -> TradeOff:
    cases: dict[str, list[bool]] = {name: [] for name in TradeOff.__struct_fields__[1:]}
    for selection, relevant in zip(chosen, wanted, strict=True):
        full = {hit.stored.id for hit in selection.full}
        named = full | {hit.stored.id for hit in selection.named}
        cases["precision"] += [card in relevant for card in full]
        if relevant:
            cases["delivered"].append(bool(full & relevant))
            cases["named"].append(bool(named & relevant))
        else:
            cases["false_injection"].append(bool(full))
            cases["false_naming"].append(bool(named))
    shares = (round(100 * fmean(found), 1) if found else None for found in cases.values())
    return TradeOff(threshold, *shares)
