"""Comparing statements."""

import random
from itertools import combinations

import pytest

from claude_mem_hooks.text.similarity import Statement, compare, disagree

# Each list is one place in a sentence.
ENGLISH = [
    ["", "We ", "Please never ", "Don't ", "Note: ", "It is slow. ", "From now on, the "],
    ["log in ", "login ", "timeout is ", "set the timeout to ", "enable ", "disable ", "use "],
    ["30 seconds", "60 seconds", "Redis", "Kafka", "Kafka instead of Redis"],
]
CHINESE = [
    ["", "我们", "请不要", "记住：", "因为很慢，所以", "可以", "不能", "总是", "以后一律"],
    ["使用", "用", "启用", "禁用", "开启", "关闭", "应用是", "超时是", "超时改成", "能力上限为"],
    [" 30 秒", " 60 秒", " Redis", " Kafka", "缓存"],
]


@pytest.mark.parametrize("places", [ENGLISH, CHINESE], ids=["English", "Chinese"])
def test_statements_that_conflict_always_disagree(places):
    rng = random.Random(1)
    statements = [Statement("".join(map(rng.choice, places))) for _ in range(150)]
    conflicts = [
        (one, other)
        for one, other in combinations(statements, 2)
        if compare(one, other) in ("replaces", "conflicts")
    ]
    assert len(conflicts) > 100
    assert [(a.text, b.text) for a, b in conflicts if not (disagree(a, b) and disagree(b, a))] == []
