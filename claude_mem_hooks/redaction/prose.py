"""Passwords and keys in a sentence, in English or Chinese.

A password is known by its shape and by a word for logging in near it, whatever the grammar.
The more it looks like one, the vaguer and the farther away that word may be.
"""

import re

from claude_mem_hooks.redaction import code, values
from claude_mem_hooks.redaction.values import BARE, VALUE, Candidate, Rule


def _words(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{english})s?(?![a-z])|{chinese}", re.IGNORECASE | re.ASCII)


_PASSWORD = _words(
    r"pas+ ?(?:w[or]*d|phrase|code)|pwd?|pswd?|p/w|cred(?:ential)?|(?-i:PIN)"
    r"|(?:the|my) pin|pin(?= code| is| ?[码碼是])|(?-i:[Pp]ass)(?= is|[:：是]| $)"
    r"|mima|(?:magic|secret|code) word",
    r"密[码碼]|口令|[账帐帳賬]密|暗[号號]|[凭憑][据據]|(?:通行|授[权權]|解[锁鎖]|提取|[访訪][问問])[码碼]",
)
_LOGIN = _words(
    r"(?:log|sign)(?:ged|ging|ed|ing|s)?(?: me| you)?[ -]?(?:in|on)(?:to)?|unlock(?:ed)?"
    r"|authenticat(?:e|ed|ing)|will prompt|prompted|decrypt|unzip|opens? it",
    r"登[录錄入陆陸进進上]|解[锁鎖密压壓]",
)
_ACCOUNT = _words(
    r"user(?:name)?|account|acct|admin|root(?! cause)|auth|authentication|(?-i:[Pp]ass)|secret"
    r"|ssh|sudo|su|rdp|vpn|wi-?fi|s?ftp|get(?:s you)? in(?:to)?|connect|access|prompt"
    r"|key(?:store|chain)|encrypted|protected|locked",
    r"[账帐帳賬][号號户戶]|用[户戶]|使用者|管理[员員]|[后後]台|[认認验驗凭憑][证證]|[登连連进進]|加密",
)
# For each shape of password, how many bytes away each kind of word may be. To the shapes of
# `password_shape` it adds "placed" (weak, after "is") and "last letters" (at the end of a clause).
_REACH = {
    "strong": {_PASSWORD: 160, _LOGIN: 120, _ACCOUNT: 60},
    "placed": {_PASSWORD: 160, _LOGIN: 60},
    "weak": {_PASSWORD: 60, _LOGIN: 30},
    "number": {_PASSWORD: 48},
    "letters": {_PASSWORD: 64, _LOGIN: 30},
    "last letters": {_PASSWORD: 36},
    "short": {_PASSWORD: 24},
}
# After one of these words comes the name of something else.
_OTHER_THING = _words(
    r"user(?:name)?|branch|commit|version|ticket|issue|pr|host|server|port|file|table"
    r"|test|--- pass|fail|column|field|error|(?:err|status )code|id|line|named?|called"
    r"|for|of|as|on|at|(?<!log |get )(?<!sign |gged |gned )in|into|in to",
    r"[账帐帳賬][号號户戶]|用[户戶]名?|分支|提交|版本|端口|字段|欄位|[单單编編][号號]|[错錯][误誤][码碼]?|在(?!是)",
)
_LABEL = re.compile(rf"(?:{_OTHER_THING.pattern})(?: is|是)?[ :：`'\"]*$", _OTHER_THING.flags)
_USER = r"[a-z][\w.\\-]{0,40}(?:@[\w-]{1,40}(?:\.[\w-]{1,20}){1,3})?"
# After a user's name, or after a word for using it.
_OFFERED = re.compile(
    r"(?:\w[`'\"]?(?: ?[/／] ?|:)|\b(?:with|using|use|type|enter|try) "
    r"|(?:用|[输輸]入?|[填试試]) ?)[`'\"]?$",
    re.IGNORECASE,
)
_EQUATED = re.compile(
    r"(?:\b(?:is|was|be|to|it's|password|pw)|[是为為成码碼:：]) ?[`'\"]?$", re.IGNORECASE
)

# What stands between a secret's name and its value: an owner, a note, then a verb or a sign.
_OWNER = r"(?: (?:for|of|on|to|in|at)(?: [\w@./'\0-]{1,40}){1,5}?(?= (?:is|was|to)\b|:))?"
_NOTE = r"(?: ?[(（][^()（）\n]{1,20}[)）])?"
_VERB = (
    r"(?:is|['’]s|was|(?:will|should) be|has been|to|as)"
    r"(?: (?:now|still|just|always|(?:set|reset|changed) to)){0,2}\b"
    r"|[\u4e00-\u9fff，]{0,10}?(?:[是为為成叫]了?|用|如下)"
)
_LINK = (
    rf"""(?P<link>{_OWNER}{_NOTE}(?:\*\*|["'](?!s ))? {{0,4}}"""
    rf"(?P<verb>(?:{_VERB}) ?[=＝:：]?\n?|[=＝:：](?:\*\*)?\n?)?[ \t　|]{{0,4}})"
)
_USER_NAMED = re.compile(
    r"(?:user(?:name)?|account|login|wi-?fi|[账帐帳賬][号號]|用[户戶]名?)(?: is| ?[是叫:：])? ?"
    r"\b[!-~]+(?:, |[，、]| / | and | with |(?<! the| and|with) )\Z",
    re.IGNORECASE | re.ASCII,
)
_END_OF_CLAUSE = re.compile(r"[ \t]*(?:$|[\r\n，。；！、）]|了|然[后後])|[.,;](?:\s|$)")
_GRAMMAR = re.compile(
    r"the|and|but|for|from|with|was|are|has|you|your|our|their|all|one|some|never|always|still"
    r"|just|also|very|only|when|than|then|per|via|into|over|after|before|every|each|whatever"
    r"|an|as|at|be|by|if|is|my|of|or|so|to|we"
)
_DEFAULT_PASSWORD = re.compile(r"postgres|admin|root|changeme|guest|qwerty|letmein|minioadmin")
_DOMAIN_WORD = _words(
    r"pass(?:word|wd|phrase)?|secret|token|key", r"密[码碼钥鑰]|加密|明文|[必为為]"
)


def _is_near(found: Candidate, words: re.Pattern[str], reach: int) -> bool:
    text, _, start, end = found
    before = _characters_in(text[max(0, start - reach) : start][::-1], reach)
    after = _characters_in(text[end : end + reach], reach)
    following = words.search(text, end, end + 2 * reach)  # far enough not to cut a word in reach
    is_after = following is not None and following.end() <= end + after
    return is_after or bool(words.search(text, start - before, start))


def _characters_in(text: str, size: int) -> int:
    """Distance is in bytes, as a Chinese character says about as much as three letters."""
    return len(text.encode(errors="replace")[:size].decode(errors="ignore"))


def _is_password(found: Candidate) -> bool:
    shape = values.password_shape(found.value)
    if not shape or found.is_placeholder:
        return False
    before = found.text[max(0, found.start - 20) : found.start]
    if _LABEL.search(before) and not re.search("[!@#$%^&*]", found.value):
        return False
    if shape != "short":  # which is as often a port or a line
        shape = _shape_in_context(shape, before, found)
    return any(_is_near(found, *reach) for reach in _REACH.get(shape, {}).items())


def _shape_in_context(shape: str, before: str, found: Candidate) -> str:
    """A word counts for more where a value would stand."""
    after = found.after
    is_equated = _EQUATED.search(before) or after.startswith((" is the ", " is my ", "是", " 是"))
    if shape != "letters":
        is_placed = shape == "weak" and is_equated
        return "strong" if _OFFERED.search(before) else "placed" if is_placed else shape
    if is_equated or _OFFERED.search(before):
        return shape
    return "last letters" if found.value.isalpha() and _END_OF_CLAUSE.match(after) else ""


def _is_stated(found: Candidate) -> bool:
    """False for the rest of an identifier, and for `name: value`, which is as often code."""
    word, link = found.match["word"], found.match["link"]
    is_code = not link or (" " not in word and link.strip(" \t\"'") in {":", "="})
    return (
        not (word.isascii() and is_code)
        and (found.value[0] not in "=:>" or values.looks_random(found.value))
        and link not in {'"', "'"}
        and found.is_literal
    )


def _follows_a_user(found: Candidate) -> bool:
    """As in "user kim, password …". English prose has that form too, but then goes on."""
    is_whole = not found.match["word"].isascii() or _END_OF_CLAUSE.match(found.after)
    return bool(is_whole and _USER_NAMED.search(found.before))


def _is_stated_password(found: Candidate) -> bool:
    """As in "the password is banana": any shape will do, if the statement ends with it."""
    value, verb = found.value, found.match["verb"]
    # In a Chinese sentence, a word that ends like an English adjective is likelier to be pinyin.
    describes = values.is_ordinary if found.match["link"].isascii() else values.is_common_word
    if len(value) < 3 or describes(value) or not _is_stated(found):
        return False
    if not verb or "\n" in verb:
        is_plain = re.fullmatch("[-a-z ]+", value) and not _DOMAIN_WORD.search(value)
        return len(value) >= 6 and (bool(found.is_quoted and is_plain) or _follows_a_user(found))
    if found.is_quoted:
        return not _DOMAIN_WORD.search(value) or value in {"password", "secret"}
    if not values.is_wordlike(value):
        return len(verb) <= 6  # farther off, its shape decides
    if _DEFAULT_PASSWORD.fullmatch(value):  # in "root / …" it is the user's name
        return not found.after.lstrip().startswith(("/", "和", "、"))
    is_loose = verb.strip() in {"to", "as", "用"} or (len(verb) > 4 and value.istitle())
    return ("-" in value or not is_loose) and bool(_END_OF_CLAUSE.match(found.after))


def _is_passphrase(found: Candidate) -> bool:
    """True for "correct horse battery staple", and false for "stored in the vault"."""
    words = found.value.split()
    return not any(values.is_ordinary(word) or _GRAMMAR.fullmatch(word) for word in words)


def _is_token(found: Candidate) -> bool:
    if not _is_stated(found):
        return False
    if found.match["verb"] and found.match["word"] not in {"key", "ak", "sk"}:
        return values.looks_like_token(found.value)
    return values.looks_random(found.value) and found.value.count(":") < 2


def _is_account_id(found: Candidate) -> bool:
    """One that a service issued, unlike `order-service-1`."""
    value = found.value
    is_one_run = len(value) >= 12 and value.isalnum() and not value.isdigit()
    is_issued = values.looks_issued(value) or (is_one_run and not values.is_wordlike(value))
    return is_issued and bool(found.match["link"]) and found.is_literal


RULES = (
    Rule(
        "token",
        rf"(?P<word>(?:{code.SECRET}|key|ak|sk)\b"
        rf"(?<![a-z][as]k)|[密秘私金][钥鑰]|令牌|[凭憑][证證]|權杖){_LINK}{VALUE}",
        _is_token,
        hints="token secret credential key ak sk 钥 鑰 令牌 凭 憑 權杖",
    ),
    Rule("token", rf"(?P<word>{code.ACCOUNT_ID})\b{_LINK}{VALUE}", _is_account_id, hints="id"),
    Rule(
        "password",
        rf"(?P<word>pass(?:word|wd|phrase|code)\b|\bpwd?\b|密[码碼]|口令){_LINK}{VALUE}",
        _is_stated_password,
        hints="pass pw 密 口令",
    ),
    Rule(
        "password",
        r"(?:pass(?:word|phrase)(?: is|:)|(?:密[码碼]|口令)[是：]) ?"
        r"([a-z]{2,12}(?: [a-z]{2,12}){1,5} \w{2,12})(?=$|[\n.,;，。])",
        _is_passphrase,
        hints="pass 密 口令",
    ),
    # Any long word, or one with a digit or symbol, without the user's name in `admin/…`.
    Rule(
        "password",
        r"(?<![!#-&(-_a-~])(?=[!-~]{0,80}?(?:[\d!@#$%^&]|[-_a-z]{9}))[(\[*]{0,2}+"
        rf"(?>(?:{_USER}[:/](?=[\w!@#$%^&*])){{0,2}})(?P<bare>{BARE}(?<!\*\*)(?<!\*(?=\*)))",
        _is_password,
    ),
)
