"""Text as sentences, in English and Chinese."""

import re

_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?]+[)\"']*[ \t]+|[。！？]+[）”」]*|\n+")


def split(text: str) -> list[str]:
    """Each sentence or line with the space that follows it, so that they join back to the text."""
    ends = [match.end() for match in _END.finditer(text)]
    return [text[a:b] for a, b in zip([0, *ends], [*ends, len(text)], strict=True) if a < b]
