"""The hook that this product is measured against: jieba and BM25Okapi, loaded for each prompt."""

import json
import sys
from pathlib import Path

import jieba
from rank_bm25 import BM25Okapi

payload = json.load(sys.stdin)
cards = [path.read_text(encoding="utf-8") for path in Path(payload["cwd"], ".memory").rglob("*.md")]
ranking = BM25Okapi([jieba.lcut_for_search(card.lower()) for card in cards])
print("\n".join(ranking.get_top_n(jieba.lcut_for_search(payload["prompt"].lower()), cards, 3)))
