"""What a rule is, and the tests of a value that rules share."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

# Replaces each character of an earlier `[redacted:...]`, so that no rule sees it as text.
MASK = "\0"

# A refused match may hold a secret of its own, as `auth=login(password="...")` does. Only this
# much of it is searched again, which keeps the time linear.
_SEARCHED_AGAIN = 120

# Visible ASCII up to a quote, an escaped line break, a closing tag or a DSN's next field.
# Punctuation at the end belongs to the sentence or the code around it.
_VISIBLE = r"""(?![;&,][\w ]{1,24}=|\\[nr"']|</)[!#-&(-_a-~]"""
BARE = rf"(?:{_VISIBLE})+(?<![,;.:?)\]}}\\])"
QUOTED = (
    r'''"{3}([^"]++)"{3}|"((?>(?:[^"\\\n]|\\.)+))"|'([^'\n]++)'|`([^`\n]++)`|\\"([^"\n]+?)\\"'''
    r"|[“‘「『]([^“”‘’「」『』\n]++)[”’」』]"
)
VALUE = rf"""(?:[bru]?(?:{QUOTED})|["']?(?P<bare>{BARE}))"""

_PLACEHOLDER = re.compile(
    r"""
      \$[{(].* | \$(?:[A-Z_][A-Z0-9_]*|[a-z_][A-Za-z_]*|\d)(?:(?:[/:.\[]|->).*)? | \$env:.*
    | %\(?\w+[%)]s? | %[sdv] | [#]?\{.* | <[^>]*>? | \[[A-Za-z_ \[\]]*\]? | \([^\d]* | [:@][a-z_]+
    | [\W_]* | (?:[\w-]{0,12}[-_])?(?:[xX]{3,}|\*{3,}|\.{3}|…) | !(?:[A-Z][A-Za-z]+|vault|secret)
    | (?i:(?:[a-z]{2,4}-){0,2}your[-_ a-z]* | [-_a-z]+[-_]here | redacted | placeholder | todo)
    | [A-Z_]*_(?:PASSWORD|PASS|PWD|SECRET|TOKEN|KEY) | id_(?:rsa|dsa|ecdsa|ed25519)[\w.]*
    | (?:~|\.{1,2})?/[\w.-]{1,30}(?:/[\w.-]*)* | [a-z]+://.* | [A-Z]:\\.* | --?[a-z][-a-z]*
    | [\w./-]+\.(?:py|[jt]sx?|go|rs|java|md|txt|json|ya?ml|toml|env|pem|key|html|vue)(?::\d+)*
    """,
    re.VERBOSE | re.DOTALL,
)
_CODE = re.compile(
    r"""
      [&*!]{0,2}[A-Za-z_][A-Za-z_]*(?:\d{1,3}[a-z]*)?
      (?: [(\[](?:[\w.$*&]*+(?:[(\[,=:].*|[)\]](?:[^A-Za-z0-9].*)?)?)
        | <[A-Za-z].* | \)\.[a-z_]+\(.*
        | (?:(?:[?!]?\.|::|->)[A-Za-z_]+(?:\d{1,3}[A-Za-z_]+|\d|32|64|256)?)+(?:!?[(\[].*|!)? )
    | [&*][a-z_]+
    """,
    re.VERBOSE,
)
# In `"password: " + name + "!"` the quotes enclose the code between two strings.
_BETWEEN_STRINGS = re.compile(r"[ ,)].*|\+.*[ +(,]", re.DOTALL)
_TECHNICAL = re.compile(
    r"(?:sha|md|aes|rsa|sm|hs|rs|es|base|utf|argon|pbkdf|oauth|ed|x|u?int|[iuv]|[bs]crypt|uuid)"
    r"-?\d{0,5}(?:id|v\d|url|mb\d|(?<=\d)[a-z]{1,4}(?<=sum|hex))?(?:-[a-z0-9]{1,10}){0,4}|\d{1,4}(?:[-~]\d{1,4}|\+|-?(?:bit|byte|char|digit)\w*)"
    r"|secp\d{3}[kr]1|\d{1,4}(?:ms|[smhdk]|min|days?)|\d{4}-\d\d-\d\d.*|v?\d+(?:\.\d+)+",
    re.IGNORECASE,
)
# Names with a number in them, alone or as a part of an identifier.
_NUMBERED_TERM = re.compile(
    r"""
    (?: (?<![A-Za-z\d]) | (?<=[a-z])(?=[A-Z]) )
    (?i: (?: sha|md|aes|rsa|[hre]s|sm|base|utf|argon|pbkdf|o?auth|saml|fido|pkcs|tls|ssl|https?|ipv
           | ed|x|u?int|float|rfc|iso|cve|ec|es|win|ios|python|py|node|java|jdk|php|vue|ubuntu
           | centos|mysql|pg|sqlite|psycopg|boto|route|gpt|arm|amd|step|phase|v|h|s ) -?\d{1,5}
       | [a-z]\d{1,2}[a-z] | [12]fa | 1password | log4j | neo4j | fail2ban | [45][0-2]\d )
    (?![a-z\d])
    """,
    re.VERBOSE,
)
_OTHER_VALUE = re.compile(
    r"""
      .*(?:[/\\|<>{}=]|\w[(\[]|::|\.\.).* | [!&]+[A-Za-z_.]+ | \w+\.\w+[*+].*   # paths, code
    | [-.:].* | \$[A-Z_]{2,}\b.* | [A-Za-z]*\#[a-z_]+ | [@^$%][-A-Za-z_]+   # references
    | \#[\dA-Fa-f]+   # colours, issues
    | .*\.[a-z]{1,8}\d?(?:[:\#]L?[-\d:]+)? | \w+:[-\d:]+   # files, hosts, ports
    | .*\d\.[\dx]+(?:[-+]\w*)? | .*@v\d\d?   # versions
    | [A-Z][A-Z\d]*(?:[-_+][A-Z\d]+)+ | 0x\w+ | [\da-f-]{13,}   # tickets, constants, hashes
    | \d{1,4}(?:[,.~x+-]\d+)*(?:%|-?[A-Za-z]{1,2}|-[-a-z]+) | \d+ms   # amounts
    """,
    re.VERBOSE,
)
_GENERATED = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?!.*[a-z]{3})[^.]{10,40}")
# Prefixes and endings that tell a long English word from a password such as "opensesame".
_AFFIXED = re.compile(
    r"""
      (?:auto|con|dis|inter|micro|multi|non|over|post|pre|re|sub|super|trans|un|every|some|any).*
    | .*(?: s|ed|ing|[aeo]r|our
          | ship|ground|stamp|system|group|phrase|check|ion|[ae]nt|[ae]nce|[clrt]y|al|ic
          | ive|[ai]ble|ate|i[sz]e|ure|age|ism|ful
          | fore|wise|out|ward|while|one|though|self|ithm|base|board|case|cycle|end|face|file
          | flow|line|list|name|path|point|script|space|text|time|ware|word|work|chain|store|side )
    """,
    re.VERBOSE,
)
_RUN_TOGETHER = re.compile(r"[a-z]{9,30}|(?!.*pass)[a-z]{2,12}(?:[-_][a-z]{2,12}){2,5}")
_SHORT_LEET = re.compile(r"[A-Za-z]{1,2}[0@$][A-Za-z]{2}")
_SHORT_HASH = re.compile(r"(?=.*\d[a-f])[\da-f]{7,}")
_SERIAL_OR_PACKAGE = re.compile(r"[A-Z\d]+|[-a-z]+@[1-9]\d?")
_STRONG = re.compile(
    r"[A-Za-z\d][!@#$%^&*]|[!@#$%^&*][A-Za-z\d]|[a-z]\d+[a-z]|[A-Z].*\d|\d.*[A-Z]|^[a-z]+\d{3,}$"
)

# Types, literals, and what people say about a password.
_COMMON_WORD = re.compile(
    r"""
      str|string|bytes?|int|integer|number|bool|boolean|any|object|text|char|varchar|secretstr
    | none|null|nil|true|false|yes|no|not|on|off|ok|okay|new|await|self|this|that|it|there|here
    | empty|blank|unset|set|reset|wrong|right|(?:in)?correct|(?:in)?valid|weak|strong|short|long
    | bad|good|fine|(?:un)?safe|(?:in)?secure|same|(?:un)?known|hidden|shown|given|sent|kept|lost
    | forgotten|stolen|broken|written|chosen|gone|old|stale|random|unique|simple|complex|easy|hard
    | public|private|plain|plaintext|clear|cleartext|hash|default|temporary|necessary|mandatory
    | below|above|elsewhere|what|which|why|where|ready|enough|now|again|too|out|up|in|read|input
    | value|field|data|include|omit|error|login|continue|proceed|expire|change|work|match|use
    | jwt|bearer|basic|env|vault|n/a|fixed|static|dynamic|slow|fast|done|bug|leak|form|page
    | required|optional|missing|hashed|encrypted|expired|enabled|disabled|same-origin
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DESCRIPTIVE_WORD = re.compile(
    r"[a-z-]+(?:ed|ing|ble|ive|nal|cal|ly|ous|less|ent|[dtv]ant|tion|ful|free|only|safe)",
    re.IGNORECASE,
)

# Telling what a person wrote from what a program generated.
_WORDS = re.compile(r"_*[A-Za-z]+(?:[-_/'][A-Za-z]+)*")
_UNPRONOUNCEABLE = re.compile(r"^[^aeiouy]+$|[^aeiouy]{5}|q[^ul]|[jvz][^aeiouyz]", re.IGNORECASE)
_SERIAL = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{16,}", re.IGNORECASE)
_SHORTEST_KEY = 12
_MOST, _NEARLY_ALL = 0.65, 0.85


class Span(NamedTuple):
    start: int
    end: int
    kind: str


class Candidate(NamedTuple):
    """What a pattern found, and the text around it."""

    text: str
    match: re.Match[str]
    start: int
    end: int

    @property
    def value(self) -> str:
        return self.text[self.start : self.end]

    @property
    def before(self) -> str:
        """The end of what precedes the whole match on its line."""
        start = self.match.start()
        return self.text[max(0, start - 40) : start].rpartition("\n")[2]

    @property
    def after(self) -> str:
        return self.text[self.end : self.end + 40]

    @property
    def is_quoted(self) -> bool:
        return self.match.lastgroup != "bare"

    @property
    def is_placeholder(self) -> bool:
        """A variable, a path, `<your key>`, or what an earlier redaction left."""
        value = self.value
        if MASK in value or self.after.startswith(MASK):
            return True
        return bool(_PLACEHOLDER.fullmatch(value)) and not (
            value[0] in "/$" and looks_random(value)
        )

    @property
    def is_literal(self) -> bool:
        """Whether it is the value itself, and not code that fetches or computes one."""
        if self.is_placeholder:
            return False
        if self.is_quoted:
            return not _BETWEEN_STRINGS.fullmatch(self.value) and "${" not in self.value
        return not _CODE.fullmatch(self.value) or looks_random(self.value.partition("(")[0])


class Rule:
    """A pattern that finds candidates, and a test that accepts those which are secrets.

    The last group that matched is the secret; without groups, the whole match is.
    Patterns see the text in lower case, unless `cased`. One runs only when the text holds one of
    its `hints`, if it has any. Word boundaries are ASCII ones, so Chinese next to a word ends it.
    """

    def __init__(
        self,
        kind: str,
        pattern: str,
        accept: Callable[[Candidate], object] = lambda _: True,
        *,
        hints: str = "",
        cased: bool = False,
    ) -> None:
        self.kind = kind
        self._source = pattern
        self._accept = accept
        self.hints = frozenset(hints.split())
        self._cased = cased

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """Compiling all rules takes a tenth of a second, and a command needs few of them."""
        return re.compile(self._source, re.ASCII)

    def spans(self, text: str, lowered: str) -> Iterator[Span]:
        position = 0
        while match := self._pattern.search(text if self._cased else lowered, position):
            start, end = match.span(match.lastindex or 0)
            if self._accept(Candidate(text, match, start, end)):
                yield Span(start, end, self.kind)
                position = match.end()
            else:
                position = max(start, match.start() + 1, match.end() - _SEARCHED_AGAIN)


def is_common_word(value: str) -> bool:
    return bool(_COMMON_WORD.fullmatch(value) or _TECHNICAL.fullmatch(value))


def is_ordinary(value: str) -> bool:
    """Whether it could describe a password, as "wrong", "salted" and "SHA-256" do."""
    return is_common_word(value) or bool(_DESCRIPTIVE_WORD.fullmatch(value))


def looks_like_password(value: str) -> bool:
    """Whether it could not be the next word of a sentence."""
    return (
        len(value) >= 4
        and value.isascii()
        and " " not in value
        and not is_wordlike(value.rstrip("!*"))
        and not is_ordinary(value)
    )


def password_shape(word: str) -> str:
    """`Marig0ld77` is "strong", `hunter2` "weak", `opensesame` "letters". Most words give ""."""
    if word.isdigit():
        return "number" if 6 <= len(word) <= 12 else "short" if len(word) in (4, 5) else ""
    if _GENERATED.fullmatch(word):
        return "strong"
    if _SHORT_LEET.fullmatch(word):
        return "short"
    if not 6 <= len(word) <= 40 or is_ordinary(word) or _OTHER_VALUE.fullmatch(word):
        return ""
    if _RUN_TOGETHER.fullmatch(word):
        return "" if word.isalpha() and _AFFIXED.fullmatch(word) else "letters"
    if _SHORT_HASH.fullmatch(word):
        return "number"
    rest = _NUMBERED_TERM.sub("", word).rstrip("!*")
    if not re.search(r"[\d!@#$%^&]", rest) or not re.search(r"[A-Za-z!@#]", word):
        return ""
    return "strong" if _STRONG.search(word) and not _SERIAL_OR_PACKAGE.fullmatch(word) else "weak"


def looks_like_token(value: str) -> bool:
    if len(value) >= 24 and value.isascii() and value.isalpha() and value.islower():
        return True  # longer than any word
    shortest = 12 if value.isdigit() else 8
    return len(value) >= shortest and looks_like_password(value)


def is_wordlike(value: str) -> bool:
    """Words or an identifier: no digits, no symbols, nothing random."""
    return bool(_WORDS.fullmatch(value)) and not _is_jumbled(value)


def looks_random(value: str) -> bool:
    """Whether it has a long part that no person would have written as a name."""
    return _is_base64(value) or any(map(_is_random_run, re.findall("[A-Za-z0-9+]{16,}", value)))


def looks_issued(value: str) -> bool:
    """Looser than `looks_random`, for a value with a secret's name: a short key or a UUID too."""
    run = value.replace(":", "")
    is_short_key = len(run) >= _SHORTEST_KEY and run.isalnum() and _is_random_run(run)
    return is_short_key or looks_random(value) or bool(_SERIAL.fullmatch(value))


def is_random_but_no_hash(run: str) -> bool:
    """Stricter than `looks_random`, for where no name says that it is a secret."""
    is_random = len(re.findall(r"\d+", run)) > 3 or _readable_letters(run) < _MOST * len(run)
    return is_random and not re.fullmatch("[0-9A-Fa-f]+", run)


def _is_random_run(run: str) -> bool:
    has_many_digits = len(re.findall(r"\d+", run)) > 1 or sum(map(str.isdigit, run)) > 5
    return not run.isdigit() and (has_many_digits or _is_jumbled(run))


def _is_jumbled(text: str) -> bool:
    """A short name may be all abbreviations, so there only frequent changes of case count."""
    readable, letters = _readable_letters(text), sum(map(str.isalpha, text))
    if len(re.findall("[a-z][A-Z]", text)) >= max(2, len(text) / 5):
        return readable < _NEARLY_ALL * letters
    return len(text) >= _SHORTEST_KEY and text.isalnum() and readable < _MOST * letters


def _readable_letters(run: str) -> int:
    """How much of it can be read aloud: nearly all of `getUserByEmail`."""
    words = re.findall("[A-Z][a-z]{2,}|[a-z]{3,}", run.lower() if run.isupper() else run)
    return sum(len(word) for word in words if not _UNPRONOUNCEABLE.search(word))


def _is_base64(value: str) -> bool:
    """Base64 with slashes looks like a path, but has more capitals."""
    has_its_alphabet = re.fullmatch("[A-Za-z0-9+/]{32,}={0,2}", value)
    return bool(has_its_alphabet) and 0.25 < sum(map(str.isupper, value)) / len(value) < 0.8
