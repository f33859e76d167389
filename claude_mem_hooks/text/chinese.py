"""Chinese words by jieba, without its 0.6 s and 60 MB of start-up.

jieba only looks up pieces of the text at hand, so its word table is given just the entries that
begin with two neighbouring characters of that text.
"""

import re
import threading
import warnings
from collections import defaultdict
from functools import cache
from importlib.resources import files
from itertools import pairwise

# The sum of the frequencies in jieba's dictionary; a test holds it to that.
TOTAL_FREQUENCY = 60_101_967
_ENTRIES_SHARING_A_FIRST_CHARACTER = re.compile(rb"(.[\x80-\xbf]*).*\n(?:\1.*\n)*")
_MOST_REMEMBERED = 20_000


class Segmenter:
    def __init__(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # its old escapes, and pkg_resources
            import jieba

        self._jieba = jieba.Tokenizer()
        self._jieba.total = TOTAL_FREQUENCY
        self._jieba.initialized = True
        self._lock = threading.Lock()
        self._looked_up: set[str] = set()
        self._entries: dict[str, bytes] = defaultdict(bytes)  # lines, by their first character
        dictionary = files(jieba).joinpath("dict.txt").read_bytes()
        for entries in _ENTRIES_SHARING_A_FIRST_CHARACTER.finditer(dictionary):
            self._entries[entries[1].decode()] += b"\n" + entries[0]

    def cut(self, run: str) -> list[str]:
        with self._lock:
            self._prepare(run)
            return list(self._jieba.cut(run, HMM=False))

    def cut_for_search(self, run: str) -> list[str]:
        """The words, and the shorter words inside them."""
        with self._lock:
            self._prepare(run)
            return list(self._jieba.cut_for_search(run, HMM=False))

    def _prepare(self, run: str) -> None:
        if len(self._looked_up) > _MOST_REMEMBERED:
            self._looked_up, self._jieba.FREQ = set(), {}
        # A character and a space is how the entry of that character alone begins.
        beginnings = {*map("".join, pairwise(run)), *(f"{c} " for c in run)}
        for beginning in beginnings - self._looked_up:
            self._read_entries(beginning)
        self._looked_up |= beginnings

    def _read_entries(self, beginning: str) -> None:
        table, lines = self._jieba.FREQ, self._entries.get(beginning[0], b"")
        wanted = f"\n{beginning}".encode()
        start = lines.find(wanted)
        while start >= 0:
            end = lines.index(b"\n", start + 1)
            word, frequency, _ = lines[start:end].decode().split()
            for length in range(1, len(word)):
                table.setdefault(word[:length], 0)
            table[word] = int(frequency)
            start = lines.find(wanted, end)


segmenter = cache(Segmenter)
