"""What secrets are called, and which names only look like theirs."""

import re
from typing import NamedTuple

from claude_mem_hooks.redaction.rule import Candidate

PASSWORD = r"pass(?:word|wd|phrase|code|)|pwd|psw|pw"
SECRET = (
    r"secret(?:[ _-]?key(?:[_-]?base)?)?|token|credentials?"
    r"|(?:api|app|access|private|auth|account|master|signing|encryption|license)[ _-]?key"
)
# The other half of a credential, as AWS's access key id is.
ACCOUNT_ID = r"(?:client|access|api|secret)[ _-]?id"
# These name a secret only when the value is random.
DOUBTFUL = r"keys?|auth|signature|sig|salt|ak|sk|session_?id|tokens|secrets"

_OUTSIDE_A_NAME = re.compile(r"[^A-Za-z0-9_.-]")
_LAST_WORD = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)(?=\d*[_.-]?$)")
# What a key or token is for when it opens nothing.
_HARMLESS_USE = re.compile(
    r"cache|idempotency|primary|foreign|public|pub|partition|sort|object|row|dedupe?|lock"
    r"|page|next|continuation|eos|bos|pad|unk|max|min|num",
    re.IGNORECASE,
)
_ATTRIBUTE = re.compile(
    r"(?:[ug]u)?ids?|hash|sha|md|digest|checksum|fingerprint|thumbprint|etag|commit|rev|revision|ref"
    r"|version|name|arn|address|path|file|dir|url|uri|type|prefix|pattern"
    r"|chars|alphabet|alg|algorithm|cipher|encoding|method|model|class",
    re.IGNORECASE,
)


class Name(NamedTuple):
    """`stripeApiKeyLive`, around the word that a rule knows: `stripe`, `ApiKey` and `Live`."""

    prefix: str
    word: str
    suffix: str

    @classmethod
    def of(cls, candidate: Candidate) -> "Name":
        start, end = candidate.match.span("word")
        suffix = candidate.match.groupdict().get("suffix", "")
        prefix = _OUTSIDE_A_NAME.split(candidate.before)[-1]
        return cls(prefix, candidate.text[start:end], candidate.text[end : end + len(suffix)])

    @property
    def is_secret(self) -> bool:
        return not (self._is_another_word or self._opens_nothing or self.describes_a_thing)

    @property
    def describes_a_thing(self) -> bool:
        """As `token_hash` and `KEY_FILE` do."""
        return bool(_ATTRIBUTE.fullmatch(_last_word(self.suffix)))

    @property
    def _is_another_word(self) -> bool:
        """As in `task`, `bypass` and `tokenizer`."""
        prefix, word, suffix = self
        is_ending = len(word) < 3 or (prefix + word).lower() in {"bypass", "compass"}
        goes_on = suffix[:1].islower() or (suffix[:1].isupper() and word.isupper())
        return goes_on or (is_ending and prefix[-1:].isalpha() and word.islower())

    @property
    def _opens_nothing(self) -> bool:
        is_key = self.word.lower().startswith(("key", "token"))
        return is_key and bool(_HARMLESS_USE.fullmatch(_last_word(self.prefix)))


def _last_word(name: str) -> str:
    return match[0] if (match := _LAST_WORD.search(name)) else ""
