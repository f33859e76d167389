import random

import pytest

from claude_mem_hooks import files

WORDS = "the session log is kept when a request fails and its settings are read again".split()
CHINESE = ["中文", "订单列表改用覆盖索引，", "支付回调必须验签。"]


@pytest.mark.parametrize(
    ("encoding", "extras"),
    [
        ("utf-8", [*CHINESE, "—", "→", "é", "├──", "🚀"]),
        ("utf-16", CHINESE),
        ("gbk", CHINESE[1:]),
        ("cp1252", ["café ", "“so” "]),
    ],
)
def test_english_with_a_few_other_characters_is_read_as_saved(encoding, extras):
    rng = random.Random(0)
    for _ in range(100):
        words = rng.choices(WORDS, k=rng.choice([10, 200, 2000]))
        for extra in rng.choices(extras, k=2):
            words.insert(rng.randrange(len(words)), extra)
        text = " ".join(words)
        assert files.decode(text.encode(encoding)) == text
