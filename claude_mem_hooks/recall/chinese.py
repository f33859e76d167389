"""Chinese words by jieba, without its 0.6 s and 60 MB of start-up.

jieba only looks up words that begin with a character of the text at hand, so its word table is
filled one first character at a time.
"""

import re
import threading
import warnings
from collections import defaultdict
from functools import cache
from importlib.resources import files

# The sum of the frequencies in jieba's dictionary; a test holds it to that.
TOTAL_FREQUENCY = 60_101_967
_ENTRIES_SHARING_A_FIRST_CHARACTER = re.compile(r"(.).*\n(?:\1.*\n)*")


class Segmenter:
    def __init__(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # its old escapes, and pkg_resources
            import jieba

        self._jieba = jieba.Tokenizer()
        self._jieba.total = TOTAL_FREQUENCY
        self._jieba.initialized = True
        self._lock = threading.Lock()
        self._unread: dict[str, str] = defaultdict(str)
        dictionary = files(jieba).joinpath("dict.txt").read_text(encoding="utf-8")
        for entries in _ENTRIES_SHARING_A_FIRST_CHARACTER.finditer(dictionary):
            self._unread[entries[1]] += entries[0]

    def cut(self, run: str) -> list[str]:
        self._read_entries_for(run)
        return list(self._jieba.cut(run, HMM=False))

    def cut_for_search(self, run: str) -> list[str]:
        """The words, and the shorter words inside them."""
        self._read_entries_for(run)
        return list(self._jieba.cut_for_search(run, HMM=False))

    def _read_entries_for(self, run: str) -> None:
        table = self._jieba.FREQ
        with self._lock:
            for character in run:
                fields = self._unread.pop(character, "").split()
                for word in fields[::3]:
                    for end in range(1, len(word)):
                        table.setdefault(word[:end], 0)
                table.update(zip(fields[::3], map(int, fields[1::3]), strict=True))


segmenter = cache(Segmenter)
