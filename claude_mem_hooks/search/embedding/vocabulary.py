"""Shrinking the published tokenizer, which would take more memory than the model."""

import json
from itertools import pairwise

Pair = tuple[str, str]


def slim_tokenizer(published: bytes) -> bytes:
    """The same tokens from less than half the merges, and no token that text can spell out."""
    tokenizer = json.loads(published)
    model = tokenizer["model"]
    ranks = {(left, right): rank for rank, (left, right) in enumerate(model["merges"])}
    # Every way to split a token is listed, but a token is only ever reached by one of them.
    used = {_last_pair(token, ranks) for token in model["vocab"] if len(token) > 1}
    model["merges"] = [pair for pair in ranks if pair in used]
    tokenizer.update(added_tokens=[], padding=None, truncation=None)
    return json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":")).encode()


def _last_pair(token: str, ranks: dict[Pair, int]) -> Pair | None:
    """The two parts that byte-pair encoding joins last to make this token."""
    parts = list(token)
    while len(parts) > 2:
        merges = [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]
        if not merges:
            return None
        _, at = min(merges)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts[0], parts[1]
