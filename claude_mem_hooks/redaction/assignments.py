"""Values given to a secret's name: in env files, JSON, YAML, XML, code and long flags."""

import re

from claude_mem_hooks.redaction.rule import Candidate, Rule
from claude_mem_hooks.redaction.values import (
    QUOTED,
    VALUE,
    is_common_word,
    is_literal,
    is_ordinary,
    is_quoted,
    is_stand_in,
    is_wordlike,
    looks_like_password,
    looks_like_token,
    looks_random,
)

_PASSWORD = r"pass(?:word|wd|phrase|code|)|pwd|psw|pw"
_SECRET = (
    r"secret(?:[_-]?key(?:[_-]?base)?)?|token|credentials?"
    r"|(?:api|app|access|private|auth|account|master|signing|encryption|license)[_-]?key"
)
# These name a secret only when the value looks like one.
_DOUBTFUL = r"key|auth|sig|signature|salt|ak|sk|session_?id|secret_?id|keys|tokens|secrets"
_STAGE = r"(?:[_-]?\d{1,2}|[_.-](?:prod|production|dev|test|staging|old|new|value|b64|base64))?"

_SIGN = r"(?::=|=>|\?=|[!=]==?|[:=：＝])"
_ANNOTATION = r"(?:: ?[\w\[\]|& .]{1,30}?(?= =)| string(?= =))?"
_ASSIGNED = rf"""\\?["'`\]*]{{0,2}}{_ANNOTATION}[ \t]{{0,40}}{_SIGN}(?:\*\* )?[ \t]{{0,40}}"""
_ON_NEXT_LINE = r"""(?:: ?[|>][-+]?\r?\n|["']?,?\r?\n? {0,40}"?value"? ?[:=]) {0,40}"""
_LINK = rf"(?P<link>{_ON_NEXT_LINE}|{_ASSIGNED}|>(?=[^<\n]{{1,200}}</))"

_NAME_START = re.compile(r"[A-Za-z0-9_.-]*$")
_NAMES_A_SECRET = re.compile(r"pass|pwd|secret|token|key|cred|密[码碼钥鑰]|口令", re.IGNORECASE)
_CAMEL_CASE = re.compile(r"[a-z][A-Z]")
_READS_ENVIRONMENT = re.compile(r"(?:os|process|settings|config|self|env|ENV)[.\[(]")
_END_OF_SETTING = re.compile(r"""[ \t]*(?:$|[\r\n#"'`<，。；]|\\n)|[;&]\w| +(?:-|\w+=)""")
_LAST_WORD = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)(?=[_.-]?$)")
# What a key or token is for when it opens nothing.
_HARMLESS_USE = re.compile(
    r"cache|idempotency|primary|foreign|public|pub|partition|sort|object|row|dedupe?|lock"
    r"|page|next|continuation|eos|bos|pad|unk|max|min|num",
    re.IGNORECASE,
)


def _name(candidate: Candidate) -> tuple[str, str]:
    """The word that the pattern knows, and the part of the name before it."""
    start = _NAME_START.search(candidate.before)
    word = candidate.text[slice(*candidate.match.span("word"))]
    return start[0] if start else "", word


def _is_secret_name(prefix: str, word: str) -> bool:
    inside_a_word = prefix[-1:].isalpha() and word.islower()
    if inside_a_word and (len(word) < 3 or (prefix + word).lower() in {"bypass", "compass"}):
        return False
    use = _LAST_WORD.search(prefix)
    return not (
        use and word.lower().startswith(("key", "token")) and _HARMLESS_USE.fullmatch(use[0])
    )


def _is_shell_setting(candidate: Candidate, name: str) -> bool:
    """`NAME=value` and `--name=value` take any text, even one that reads like code."""
    return (
        candidate.match["link"] == "="
        and (name.isupper() or name.startswith("-"))
        and not is_quoted(candidate)
        and not candidate.after.startswith((",", ")", "(", "["))
        and not is_stand_in(candidate)
        and not _READS_ENVIRONMENT.match(candidate.value)
    )


def _is_plain_setting(candidate: Candidate) -> bool:
    """Whether a bare word is the setting's value, not a variable or the start of a sentence."""
    value, link = candidate.value, candidate.match["link"]
    if link.startswith(":") and "=" not in link:  # YAML, or an object in JavaScript
        is_variable = bool(_CAMEL_CASE.search(value))
    else:
        is_unpacking = " =" in link and candidate.before.endswith(", ")
        is_name = "_" in value or _CAMEL_CASE.search(value) or _NAMES_A_SECRET.search(value)
        is_variable = is_unpacking or bool(is_name) or "==" in link
    ends_there = bool(_END_OF_SETTING.match(candidate.after))
    return ends_there and not is_variable and not is_ordinary(value)


def _is_chosen_secret(candidate: Candidate, name: str) -> bool:
    """People choose these, so a dictionary word may be one."""
    value = candidate.value
    if len(value) < 3 or is_common_word(value):
        return False
    if _is_shell_setting(candidate, name):
        return True
    if not is_literal(candidate):
        return False
    if is_quoted(candidate):
        is_message = " " in value or not value.isascii()
        return not (is_message and _NAMES_A_SECRET.search(value))
    return not is_wordlike(value) or _is_plain_setting(candidate)


def _is_password(candidate: Candidate) -> bool:
    prefix, word = _name(candidate)
    if not _is_secret_name(prefix, word):
        return False
    if word.lower() == "pass" and not prefix.isupper() and not is_quoted(candidate):
        is_test_report = word.isupper() and ":" in candidate.match["link"]
        return _is_argument(candidate) and not is_test_report
    return _is_chosen_secret(candidate, prefix + word)


def _is_token(candidate: Candidate) -> bool:
    prefix, word = _name(candidate)
    if not _is_secret_name(prefix, word):
        return False
    value = candidate.value
    if word.lower().startswith(("token", "credential")):
        # Lexers and language models have tokens too, and theirs are words and counts.
        is_setting = prefix.isupper() or (prefix != "" and is_quoted(candidate))
        if not is_setting or len(value) < 8:
            return is_literal(candidate) and looks_like_token(value)
    return _is_chosen_secret(candidate, prefix + word)


def _is_random_key(candidate: Candidate) -> bool:
    return (
        looks_random(candidate.value)
        and candidate.value.count(":") < 2  # the parts of a cache key
        and _is_secret_name(*_name(candidate))
        and is_literal(candidate)
    )


def _is_flag_value(candidate: Candidate) -> bool:
    if not is_literal(candidate) or is_ordinary(candidate.value):
        return False
    if is_quoted(candidate) or looks_like_password(candidate.value):
        return True
    # "--password flag is deprecated" goes on as a sentence.
    is_prose = candidate.value.lower() in {"flag", "option", "argument", "parameter"}
    return not is_prose and bool(_END_OF_SETTING.match(candidate.after))


def _is_argument(candidate: Candidate) -> bool:
    return is_literal(candidate) and looks_like_password(candidate.value)


_HINTS = "pass pw psw secret token credential key"
_EITHER = rf"(?:{_PASSWORD}|{_SECRET})"

RULES = (
    Rule("password", rf"(?P<word>{_PASSWORD}){_STAGE}{_LINK}{VALUE}", _is_password, hints=_HINTS),
    Rule("token", rf"(?P<word>{_SECRET}){_STAGE}{_LINK}{VALUE}", _is_token, hints=_HINTS),
    Rule(
        "token",
        rf"(?P<word>{_DOUBTFUL}|(?:key|token|secret)_(?!id|hash|sha|name)[a-z]{{1,16}})"
        rf"{_STAGE}{_LINK}{VALUE}",
        _is_random_key,
    ),
    Rule(
        "password",
        rf"--(?!no-|ask-)(?:[a-z]{{1,16}}-){{0,3}}(?:{_PASSWORD}) {{1,8}}{VALUE}",
        _is_flag_value,
        hints="--",
    ),
    Rule("token", rf"--(?:[a-z]{{1,16}}-){{0,3}}(?:{_SECRET}) {VALUE}", _is_flag_value, hints="--"),
    # setPassword("..."), define("DB_PASSWORD", "..."), getenv("API_KEY", "...")
    Rule("password", rf"""{_EITHER}(?:\(|["'], ?)(?:{QUOTED})""", _is_argument, hints=_HINTS),
)
