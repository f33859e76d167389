"""Values given to a secret's name: in env files, JSON, YAML, XML, code and long flags."""

import re

from claude_mem_hooks.redaction.names import ACCOUNT_ID, DOUBTFUL, PASSWORD, SECRET, Name
from claude_mem_hooks.redaction.randomness import (
    is_random_but_no_hash,
    is_wordlike,
    looks_issued,
    looks_random,
)
from claude_mem_hooks.redaction.rule import Candidate, Rule
from claude_mem_hooks.redaction.values import (
    QUOTED,
    VALUE,
    is_common_word,
    is_literal,
    is_ordinary,
    is_quoted,
    is_stand_in,
    looks_like_password,
    looks_like_token,
)

_STAGE = (
    r"(?:[_-]?\d{1,2}|[_.-]?(?:for[_.-]?)?"
    r"(?:prod|production|live|dev|test|staging|qa|uat|admin|root|old|new|value|b64|base64))?"
)
_SUFFIX = r"(?P<suffix>[\w.-]{0,24}+)"

_SIGN = r"(?::=|=>|\?=|[!=]==?|[:=：＝])"
_ANNOTATION = r"(?:: ?[\w\[\]|& .]{1,30}?(?= =)| string(?= =))?"
_ASSIGNED = rf"""\\?["'`\]*]{{0,2}}{_ANNOTATION}[ \t]{{0,40}}{_SIGN}(?:\*\* )?[ \t]{{0,40}}"""
_ON_NEXT_LINE = r"""(?:: ?[|>][-+]?\r?\n|["']?,?\r?\n? {0,40}"?value"? ?[:=]) {0,40}"""
_LINK = rf"(?P<link>{_ON_NEXT_LINE}|{_ASSIGNED}|>(?=[^<\n]{{1,200}}</))"

_NAMES_A_SECRET = re.compile(r"pass|pwd|secret|token|key|cred|密[码碼钥鑰]|口令", re.IGNORECASE)
_CAMEL_CASE = re.compile(r"[a-z][A-Z]")
_READS_ENVIRONMENT = re.compile(r"(?:os|process|settings|config|self|env|ENV)[.\[(]")
_END_OF_SETTING = re.compile(r"""[ \t]*(?:$|[\r\n#"'`<，。；]|\\n)|[;&]\w| +(?:-|\w+=)""")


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
    name = Name.of(candidate)
    if not name.is_secret:
        return False
    if name.word.lower() == "pass" and not name.prefix.isupper() and not is_quoted(candidate):
        is_test_report = name.word.isupper() and ":" in candidate.match["link"]
        return _is_argument(candidate) and not is_test_report
    return _is_chosen_secret(candidate, name.prefix + name.word)


def _is_token(candidate: Candidate) -> bool:
    name, value = Name.of(candidate), candidate.value
    if not name.is_secret:
        return False
    is_setting = name.prefix.isupper() or (name.prefix != "" and is_quoted(candidate))
    # Lexers and language models have tokens too, and theirs are words and counts.
    may_be_a_word = name.word.lower().startswith(("token", "credential"))
    is_a_label = " " in name.word
    if is_a_label or (may_be_a_word and not (is_setting and len(value) >= 8)):
        return is_literal(candidate) and looks_like_token(value)
    return _is_chosen_secret(candidate, name.prefix + name.word)


def _is_issued_key(candidate: Candidate) -> bool:
    is_cache_key = candidate.value.count(":") >= 2
    return (
        looks_issued(candidate.value)
        and not is_cache_key
        and Name.of(candidate).is_secret
        and is_literal(candidate)
    )


def _is_random_key(candidate: Candidate) -> bool:
    """A UUID counts only in the environment: `key: …` and `session_id=…` are often mere ids."""
    name = Name.of(candidate)
    is_service_key = name.prefix.isupper() and name.word == "KEY"
    return (is_service_key or looks_random(candidate.value)) and _is_issued_key(candidate)


def _is_random_setting(candidate: Candidate) -> bool:
    return is_random_but_no_hash(candidate.value) and not Name.of(candidate).describes_a_thing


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
_EITHER = rf"(?:{PASSWORD}|{SECRET})"

RULES = (
    Rule("password", rf"(?P<word>{PASSWORD}){_STAGE}{_LINK}{VALUE}", _is_password, hints=_HINTS),
    Rule("token", rf"(?P<word>{SECRET}){_STAGE}{_LINK}{VALUE}", _is_token, hints=_HINTS),
    Rule(
        "token",
        rf"(?P<word>{_EITHER}|{ACCOUNT_ID}){_SUFFIX}{_LINK}{VALUE}",
        _is_issued_key,
        hints=f"{_HINTS} client access api",
    ),
    Rule("token", rf"(?P<word>{DOUBTFUL}){_SUFFIX}{_LINK}{VALUE}", _is_random_key),
    # In the environment, a value of this kind is a key whatever it is called.
    Rule(
        "token",
        r"""\b(?P<word>)(?P<suffix>[A-Z][A-Z0-9_]{1,60})(?:=|: | = )["']?"""
        r"([A-Za-z0-9]{24,}+)(?![-_./@])",
        _is_random_setting,
        cased=True,
    ),
    Rule(
        "password",
        rf"--(?!no-|ask-)(?:[a-z]{{1,16}}-){{0,3}}(?:{PASSWORD}) {{1,8}}{VALUE}",
        _is_flag_value,
        hints="--",
    ),
    Rule("token", rf"--(?:[a-z]{{1,16}}-){{0,3}}(?:{SECRET}) {VALUE}", _is_flag_value, hints="--"),
    # setPassword("..."), define("DB_PASSWORD", "..."), getenv("API_KEY", "...")
    Rule("password", rf"""{_EITHER}(?:\(|["'], ?)(?:{QUOTED})""", _is_argument, hints=_HINTS),
)
