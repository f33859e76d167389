"""Passwords and keys told in a sentence, in English or Chinese."""

import re

from claude_mem_hooks.redaction import names
from claude_mem_hooks.redaction.randomness import is_wordlike, looks_issued, looks_random
from claude_mem_hooks.redaction.rule import Candidate, Rule
from claude_mem_hooks.redaction.values import (
    VALUE,
    is_literal,
    is_ordinary,
    is_quoted,
    is_stand_in,
    looks_like_password,
    looks_like_token,
)

_CHINESE_VERB = (
    r"(?:已经?|已經|就|都|也|还|還|现在|現在|默认|預設|应该|應該|统一|統一|暂时|暫時|分别|分別|被)?"
    r"(?:是|为|為|用的?是?|叫|如下|[\u4e00-\u9fff]{0,4}?"
    r"(?:改|更[新换換]|[设設][置定]?|重置|[换換])[成为為了]{0,2})"
)
_ENGLISH_VERB = (
    r"(?:is|['’]s|was|will be|should be|has been|to|as|of)"
    r"(?: (?:now|still|just|always|currently|set to|changed to|reset to)){0,2}\b"
)
_OWNER = r"(?: (?:for|of|on|to|in|at)(?: [\w@./'\0-]{1,40}){1,5}?(?= (?:is|was|to)\b|:))?"
_NOTE = r"(?: ?[(（][^()（）\n]{1,20}[)）])?"
_SIGN = r"(?:[=＝]|[:：](?:\*\*)?(?:\r?\n)?)"
_LINK = (
    rf"""(?P<link>{_OWNER}{_NOTE}(?:\*\*|["'](?!s ))?[ \t]{{0,4}}"""
    rf"(?P<verb>(?:{_CHINESE_VERB}|{_ENGLISH_VERB}) ?{_SIGN}?|{_SIGN})?[ \t　|]{{0,4}})"
)
# "账号密码是 root 和 ..." and "the user and password is root / ..." name the account first.
_ACCOUNT = r"(?>(?:[a-z]{2,20}(?: / | ?[和、] ?)(?=[!-~]{0,30}[0-9!@#\0]))?)"

_END_OF_CLAUSE = re.compile(r"[ \t]*(?:$|[\r\n，。；！、）])|[.,;](?:\s|$)")
# After "密码是 bcrypt", these make the word a method or a place.
_CHINESE_DESCRIPTION = re.compile(
    r" ?(?:[加解]密|哈希|散列|[编編]码|[编編]碼|生成|存|保存|管理|配置|提供|算|字段|[类類]型|格式"
    r"|文件|[变變]量|[里裡裏中上下的做来來])"
)
_DOTTED_WITH_A_DIGIT = re.compile(r"(?=.*\d)[\w.]+")
_FACTORY_SETTING = re.compile(r"postgres|admin|root|changeme|guest|qwerty|letmein|minioadmin")
_DOMAIN_WORD = re.compile(r"pass|secret|token|key|密[码碼钥鑰]|加密|明文|[必为為]", re.IGNORECASE)


def _stands_apart(candidate: Candidate) -> bool:
    """False for the rest of an identifier or path, as in `password_v2` or `token/refresh`."""
    return bool(candidate.match["link"]) or not candidate.match["word"].isascii()


def _was_judged_as_assignment(candidate: Candidate) -> bool:
    """`name: value` is as often code as prose; the rules for assignments know the difference."""
    word, sign = candidate.match["word"], candidate.match["link"].strip(" \t\"'")
    return word.isascii() and " " not in word and sign in {":", "="}


def _is_told(candidate: Candidate) -> bool:
    return (
        _stands_apart(candidate)
        and not _was_judged_as_assignment(candidate)
        and (candidate.value[0] not in "=:>" or looks_random(candidate.value))
        and candidate.match["link"] not in {'"', "'"}
        and (is_literal(candidate) or _only_looks_like_code(candidate))
    )


def _only_looks_like_code(candidate: Candidate) -> bool:
    """In a sentence `Hello.World1` is the secret itself, unlike `form.password2`."""
    value = candidate.value
    is_dotted = bool(_DOTTED_WITH_A_DIGIT.fullmatch(value))
    return is_dotted and not _DOMAIN_WORD.search(value) and not is_stand_in(candidate)


def _is_password(candidate: Candidate) -> bool:
    value, verb = candidate.value, candidate.match["verb"]
    if not _is_told(candidate) or is_ordinary(value):
        return False
    if looks_like_password(value):
        return bool(verb) or len(value) >= 6
    if not verb or "\n" in verb or len(value) < 3:
        return False
    if is_quoted(candidate):
        is_message = _DOMAIN_WORD.search(value) and not any(map(str.isdigit, value))
        return not is_message or value in {"password", "secret"}
    return bool(_FACTORY_SETTING.fullmatch(value)) or _is_stated_word(candidate, verb)


def _is_stated_word(candidate: Candidate, verb: str) -> bool:
    """A plain word counts when the statement ends with it: "the password is swordfish"."""
    value, after = candidate.value, candidate.after
    if not is_wordlike(value) or verb.strip() in {"to", "as", "of"} or verb.startswith("用"):
        return False
    goes_on_in_chinese = not after.lstrip(" ")[:1].isascii() and len(value) >= 6
    return bool(_END_OF_CLAUSE.match(after)) or (
        goes_on_in_chinese and not _CHINESE_DESCRIPTION.match(after)
    )


def _is_named_afterwards(candidate: Candidate) -> bool:
    return is_literal(candidate) and looks_like_password(candidate.value)


def _is_token(candidate: Candidate) -> bool:
    if not _is_told(candidate):
        return False
    if candidate.match["verb"] and candidate.match["word"] not in {"key", "ak", "sk"}:
        return looks_like_token(candidate.value)
    return looks_random(candidate.value) and candidate.value.count(":") < 2


def _is_account_id(candidate: Candidate) -> bool:
    """One that a service issued, unlike `order-service-1`."""
    value = candidate.value
    is_one_run = len(value) >= 12 and value.isalnum() and not value.isdigit()
    is_issued = looks_issued(value) or (is_one_run and not is_wordlike(value))
    return is_issued and _stands_apart(candidate) and is_literal(candidate)


RULES = (
    Rule(
        "password",
        r"(?P<word>pass(?:word|wd|phrase|code)\b|\bpwd\b|\bpin(?: code\b|码|碼|(?= is \d))"
        rf"|密[码碼]|口令|授[权權][码碼]){_LINK}{_ACCOUNT}{VALUE}",
        _is_password,
        hints="pass pwd pin 密 口令 授",
    ),
    Rule(
        "password",
        rf"(?:(?:use|using|with|try) |用 ?){VALUE}"
        r" ?(?:as (?:the |my |your )?password|(?:作[为為]|[当當做]作?)密[码碼])",
        _is_named_afterwards,
        hints="password 密",
    ),
    Rule(
        "token",
        rf"(?P<word>(?:{names.SECRET}|key|ak|sk)\b"
        rf"(?<![a-z][as]k)|[密秘私金][钥鑰]|令牌|[凭憑][证證]|權杖){_LINK}{VALUE}",
        _is_token,
        hints="token secret credential key ak sk 钥 鑰 令牌 凭 憑 權杖",
    ),
    Rule("token", rf"(?P<word>{names.ACCOUNT_ID})\b{_LINK}{VALUE}", _is_account_id, hints="id"),
)
