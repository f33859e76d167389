"""Cutting text into words and passages."""

import random
from importlib.resources import files

import jieba
from hypothesis import given
from hypothesis import strategies as st

from claude_mem_hooks.text import count_tokens, split_passages, tokens


def test_words_loaded_on_demand_are_cut_as_jieba_cuts_them():
    whole = jieba.Tokenizer()
    with files(jieba).joinpath("dict.txt").open("rb") as dictionary:
        whole.FREQ, whole.total = whole.gen_pfdict(dictionary)
    whole.initialized = True
    assert whole.total == tokens.TOTAL_FREQUENCY
    rng, known = random.Random(3), [word for word, count in whole.FREQ.items() if count > 50]
    for _ in range(200):
        text = "".join(rng.choices(known, k=8))
        cut = tokens.segmenter().cut(text, with_inner_words=True)
        assert cut == list(whole.cut_for_search(text, HMM=False))


@given(st.text("ab 。\n订😀", max_size=400), st.integers(1, 60))
def test_passages_cover_the_text_and_fit(text, limit):
    pieces = [text[start:end] for start, end in split_passages(text, limit)]
    assert "".join(pieces) == text
    assert all(count_tokens(piece) <= max(limit, 2) for piece in pieces)
