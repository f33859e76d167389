"""Cards and prompts from text that nothing here was tuned to.

English comes from the docstrings of Python's standard library, Chinese from jieba's dictionary,
drawn by frequency. Half the cards are in each language, and all have front matter.
"""

import ast
import random
import re
import sysconfig
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

TYPES = ("decision", "constraint", "gotcha", "fact")


@cache
def _sentences():
    found = set()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Module):
                text = " ".join((ast.get_docstring(node) or "").split())
                found.update(re.findall(r"[A-Z][\w ,'()-]{40,110}\.", text))
    return sorted(found)


@cache
def _chinese_words():
    dictionary = Path(find_spec("jieba").origin).with_name("dict.txt").read_text(encoding="utf-8")
    fields = dictionary.split()
    return fields[::3], list(accumulate(map(int, fields[1::3])))


def _parts(number):
    rng = random.Random(number)
    if number % 2:
        words, weights = _chinese_words()
        title, *clauses = ("".join(rng.choices(words, cum_weights=weights, k=9)) for _ in range(4))
        return title, "，".join(clauses) + "。"
    return rng.choice(_sentences()), " ".join(rng.sample(_sentences(), 2))


def card(number):
    title, body = _parts(number)
    front = f"type: {TYPES[number % 4]}\ntags: [area{number % 40}]\nfiles: [src/m{number % 500}.py]"
    return f"---\n{front}\ncreated: 2026-{1 + number % 12:02}-15\n---\n# {title}\n\n{body}\n"


def prompt(number):
    """A question that card `number` answers."""
    title, _ = _parts(number)
    return f"{title}是怎么回事" if number % 2 else f"remind me: {title.lower()}"


def log(rng):
    """20 KB of it."""
    lines = (f"12:00:{n % 60:02} WARN {rng.choice(_sentences())}" for n in range(400))
    return "\n".join(lines)[:20_000]
