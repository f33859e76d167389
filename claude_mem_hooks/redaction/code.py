"""Rules for secrets in code, configuration, headers, URLs and command lines."""

import re

from claude_mem_hooks.redaction import values
from claude_mem_hooks.redaction.values import BARE, MASK, QUOTED, VALUE, Candidate, Rule

# Values that are assigned to a secret's name: in env files, JSON, YAML, XML, code and long flags

PASSWORD = r"pass(?:word|wd|phrase|code|)|pwd|psw|pw"
SECRET = (
    r"secret(?:[ _-]?key(?:[_-]?base)?)?|token|credentials?"
    r"|(?:api|app|access|private|auth|account|master|signing|encryption|license)[ _-]?key"
)
# The other half of a credential, as AWS's access key id is.
ACCOUNT_ID = r"(?:client|access|api|secret)[ _-]?id"
# These name a secret only when the value is random.
_DOUBTFUL = r"keys?|auth|signature|sig|salt|ak|sk|session_?id|tokens|secrets"

_LAST_WORD = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+)(?=\d*[_.-]?$)")
# A `cache_key` or a `page_token` gives access to nothing.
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


class _Name:
    """`stripeApiKeyLive`, around the word that a rule knows: `stripe`, `ApiKey` and `Live`."""

    def __init__(self, found: Candidate) -> None:
        start, end = found.match.span("word")
        self.prefix = re.split(r"[^A-Za-z0-9_.-]", found.before)[-1]
        self.word = found.text[start:end]
        self.suffix = found.text[end : end + len(found.match.groupdict().get("suffix", ""))]

    def is_secret(self) -> bool:
        is_key = self.word.lower().startswith(("key", "token"))
        is_harmless = is_key and _HARMLESS_USE.fullmatch(_last_word(self.prefix))
        return not (is_harmless or self.is_attribute() or self._is_another_word())

    def is_attribute(self) -> bool:
        """As `token_hash` and `KEY_FILE` are."""
        return bool(_ATTRIBUTE.fullmatch(_last_word(self.suffix)))

    def _is_another_word(self) -> bool:
        """As in `task`, `bypass` and `tokenizer`."""
        prefix, word, suffix = self.prefix, self.word, self.suffix
        is_ending = len(word) < 3 or (prefix + word).lower() in {"bypass", "compass"}
        goes_on = suffix[:1].islower() or (suffix[:1].isupper() and word.isupper())
        return goes_on or (is_ending and prefix[-1:].isalpha() and word.islower())


def _last_word(name: str) -> str:
    return match[0] if (match := _LAST_WORD.search(name)) else ""


# What may follow the name (`_2`, `ForStaging`), and what links the name to its value.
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


def _is_shell_setting(found: Candidate, name: _Name) -> bool:
    """`NAME=value` and `--name=value` take any text, even one that reads like code."""
    return (
        found.match["link"] == "="
        and ((name.prefix + name.word).isupper() or name.prefix.startswith("-"))
        and not found.is_quoted
        and not found.after.startswith((",", ")", "(", "["))
        and not found.is_placeholder
        and not _READS_ENVIRONMENT.match(found.value)
    )


def _is_plain_setting(found: Candidate) -> bool:
    """Whether a bare word is the setting's value, not a variable or the start of a sentence."""
    value, link = found.value, found.match["link"]
    if link.startswith(":") and "=" not in link:  # YAML, or an object in JavaScript
        is_variable = bool(_CAMEL_CASE.search(value))
    else:
        is_unpacking = " =" in link and found.before.endswith(", ")
        is_name = "_" in value or _CAMEL_CASE.search(value) or _NAMES_A_SECRET.search(value)
        is_variable = is_unpacking or bool(is_name) or "==" in link
    ends_there = bool(_END_OF_SETTING.match(found.after))
    return ends_there and not is_variable and not values.is_ordinary(value)


def _may_be_chosen(found: Candidate, name: _Name) -> bool:
    """Whether a person may have chosen it as a secret. Even a dictionary word can be one."""
    value = found.value
    if len(value) < 3 or values.is_common_word(value):
        return False
    if _is_shell_setting(found, name):
        return True
    if not found.is_literal:
        return False
    if found.is_quoted:
        is_message = " " in value or not value.isascii()
        return not (is_message and _NAMES_A_SECRET.search(value))
    return not values.is_wordlike(value) or _is_plain_setting(found)


def _is_password(found: Candidate) -> bool:
    name = _Name(found)
    if not name.is_secret():
        return False
    if name.word.lower() == "pass" and not name.prefix.isupper() and not found.is_quoted:
        is_test_report = name.word.isupper() and ":" in found.match["link"]
        return _is_argument(found) and not is_test_report
    return _may_be_chosen(found, name)


def _is_token(found: Candidate) -> bool:
    name, value = _Name(found), found.value
    if not name.is_secret():
        return False
    is_setting = name.prefix.isupper() or (name.prefix != "" and found.is_quoted)
    # Lexers and language models have tokens too, and theirs are words and counts.
    may_be_a_word = name.word.lower().startswith(("token", "credential"))
    is_a_label = " " in name.word
    if is_a_label or (may_be_a_word and not (is_setting and len(value) >= 8)):
        return found.is_literal and values.looks_like_token(value)
    return _may_be_chosen(found, name)


def _is_issued_key(found: Candidate) -> bool:
    is_cache_key = found.value.count(":") >= 2
    is_issued = values.looks_issued(found.value) and not is_cache_key
    return is_issued and _Name(found).is_secret() and found.is_literal


def _is_random_key(found: Candidate) -> bool:
    """A UUID counts only in the environment: `key: …` and `session_id=…` are often mere ids."""
    name = _Name(found)
    is_service_key = name.prefix.isupper() and name.word == "KEY"
    return (is_service_key or values.looks_random(found.value)) and _is_issued_key(found)


def _is_random_setting(found: Candidate) -> bool:
    return values.is_random_but_no_hash(found.value) and not _Name(found).is_attribute()


def _is_flag_value(found: Candidate) -> bool:
    if not found.is_literal or values.is_ordinary(found.value):
        return False
    if found.is_quoted or values.looks_like_password(found.value):
        return True
    # "--password flag is deprecated" goes on as a sentence.
    is_prose = found.value.lower() in {"flag", "option", "argument", "parameter"}
    return not is_prose and bool(_END_OF_SETTING.match(found.after))


def _is_argument(found: Candidate) -> bool:
    return found.is_literal and values.looks_like_password(found.value)


_HINTS = "pass pw psw secret token credential key"
_EITHER = rf"(?:{PASSWORD}|{SECRET})"

_ASSIGNMENTS = (
    Rule("password", rf"(?P<word>{PASSWORD}){_STAGE}{_LINK}{VALUE}", _is_password, hints=_HINTS),
    Rule("token", rf"(?P<word>{SECRET}){_STAGE}{_LINK}{VALUE}", _is_token, hints=_HINTS),
    Rule(  # stripeApiKeyLive: ...
        "token",
        rf"(?P<word>{_EITHER}|{ACCOUNT_ID}){_SUFFIX}{_LINK}{VALUE}",
        _is_issued_key,
        hints=f"{_HINTS} client access api",
    ),
    Rule("token", rf"(?P<word>{_DOUBTFUL}){_SUFFIX}{_LINK}{VALUE}", _is_random_key),
    # In the environment, a value of this kind is a key whatever it is called.
    Rule(
        "token",
        r"""\b(?P<word>)(?P<suffix>[A-Z][A-Z0-9_]{1,60})(?:=|: | = )["']?"""
        r"([A-Za-z0-9]{24,}+)(?![-_./@])",
        _is_random_setting,
        cased=True,
    ),
    Rule(  # --db-password ...
        "password",
        rf"--(?!no-|ask-)(?:[a-z]{{1,16}}-){{0,3}}(?:{PASSWORD}) {{1,8}}{VALUE}",
        _is_flag_value,
        hints="--",
    ),
    Rule("token", rf"--(?:[a-z]{{1,16}}-){{0,3}}(?:{SECRET}) {VALUE}", _is_flag_value, hints="--"),
    # setPassword("..."), define("DB_PASSWORD", "..."), getenv("API_KEY", "...")
    Rule("password", rf"""{_EITHER}(?:\(|["'], ?)(?:{QUOTED})""", _is_argument, hints=_HINTS),
)


# Credentials where a protocol or a program expects them: in headers, URLs and command lines

_HEADER_SIGN = r"""\\?["'\]]{0,2} ?[:=：,] ?\\?["']?"""
_CREDENTIAL = r"(?P<bare>[\w.~+/=|:-]*[\w+/=])"
_SAME_COMMAND = r"(?:[^\n|;]|(?<=\\)\n){0,240}?\s"
_URL_CHARACTER = r"[!#-&(-;=?-~]"
_PORT_AND_PATH = re.compile(r"\d{1,5}[/?#,]")
_URL_PLACEHOLDER = re.compile(r"pass(?:word)?|pwd|\$.*|\{.*|\[.*|%s|\*+|x{3,}|[A-Z_]*PASS[A-Z]*")


def _is_literal(found: Candidate) -> bool:
    return found.is_literal


def _is_credential(found: Candidate) -> bool:
    return found.is_literal and values.looks_like_token(found.value)


def _is_header_value(found: Candidate) -> bool:
    """After `Authorization: Bearer` even a plain word is one, unless it names what goes there."""
    is_name = re.search("token|key|jwt|credential|header|auth", found.value, re.IGNORECASE)
    return _is_credential(found) or (found.is_literal and len(found.value) >= 6 and not is_name)


def _is_url_password(found: Candidate) -> bool:
    value = found.value
    is_placeholder = _URL_PLACEHOLDER.fullmatch(value) and not re.search(r"\$\w*[a-z]\w*\d", value)
    return not is_placeholder and not _PORT_AND_PATH.match(value)


def _is_token_as_user(found: Candidate) -> bool:
    """Some services take the token, or half of it, as the user's name."""
    return values.looks_random(found.value) or bool(re.fullmatch("[0-9a-f]+", found.value))


def _is_cookie(found: Candidate) -> bool:
    value = found.value.partition("=")[2]
    return MASK not in value and not value.startswith(("$", "{", "<", "...", "="))


def _option(program: str, flag: str, hints: str) -> Rule:
    # Case matters: to mysql, -P is the port.
    pattern = rf"(?:{program})\b{_SAME_COMMAND}(?:{flag}){VALUE}"
    return Rule("password", pattern, _is_literal, hints=hints, cased=True)


_CONNECTIONS = (
    Rule(
        "token",
        rf"authorization{_HEADER_SIGN}(?:bearer|basic|token|bot|apikey) {{1,4}}{_CREDENTIAL}",
        _is_header_value,
        hints="authorization",
    ),
    Rule("token", rf"authorization{_HEADER_SIGN}{_CREDENTIAL}", _is_credential, hints="authoriz"),
    Rule("token", rf"bearer {{1,4}}{_CREDENTIAL}", _is_credential, hints="bearer"),
    Rule(
        "token",
        r"Basic ([A-Za-z0-9+/]{8,}={1,2}|[A-Za-z0-9+/]{16,})",
        _is_credential,
        hints="basic",
        cased=True,
    ),
    Rule(
        "cookie",
        rf"""(?:cookie(?:{_HEADER_SIGN}| ["']?(?<=--cookie )| ["'])| -b ["'])"""
        r"([\w.%-]{1,80}=[!#-&(-:<-\[\]-_a-~]++"
        r"(?>(?:; ?[\w.%-]{1,80}=[!#-&(-:<-\[\]-_a-~]*+)*))",
        _is_cookie,
        hints="cookie curl",
    ),
    # A password may hold @ and /, so the host is what follows the last @ before the path.
    Rule(
        "password",
        rf"://[\w.%+@$\{{\}}-]{{0,80}}:((?>(?:(?!@|://){_URL_CHARACTER}){{1,200}})"
        r"(?:@[\w!#$%^&*.+~-]{0,60}(?=@))*)@(?=[\w\[$\{/\0])",
        _is_url_password,
        hints="://",
    ),
    Rule("token", r"://([\w-]{8,200})(?=(?::[^\s/@]{0,200})?@)", _is_token_as_user, hints="://"),
    Rule(  # user:...@tcp(host), as Go writes a DSN
        "password",
        rf":(?<=\w:)(?!//)((?:(?!:){_URL_CHARACTER}){{1,100}})@(?:tcp|unix)\(",
        _is_url_password,
        hints="@tcp( @unix(",
    ),
    Rule(
        "password",
        r"(?:oracle:thin:|(?:sqlplus|expdp|impdp) (?:-\w )?)\w{1,40}/([!-~]{1,100})@",
        _is_url_password,
        hints="oracle sqlplus pdp",
    ),
    Rule(  # curl -u user:...
        "password",
        rf"""(?:curl|wget)\b{_SAME_COMMAND}(?:-[a-z]{{0,4}}u ?|--(?:proxy-)?user[ =])"""
        rf"""["']?[\w.@+${{}}-]{{0,80}}:{VALUE}""",
        _is_literal,
        hints="curl wget",
    ),
    Rule(  # curl -u ...:
        "token",
        rf"""curl\b{_SAME_COMMAND}-u ["']?([\w-]{{16,200}}):(?![\w$])""",
        _is_token_as_user,
        hints="curl",
    ),
    _option(r"mysql[a-z]{0,8}|mariadb", r"-p(?!\d+:\d)| ?-p (?=['\"])", "mysql mariadb"),
    _option(r"sshpass(?= -p)", r"-p ?", "sshpass"),
    _option(r"(?:docker|podman|registry|az|oc|cf) login", r"-p ", "login"),
    _option(r"mongo(?:sh|dump|restore|export|import)|mongo(?= -)", r"-p ", "mongo"),
    _option(r"redis-cli|valkey-cli", r"-a ", "-cli"),
    _option(r"sqlcmd|unzip|zip", r"-P ", "sqlcmd zip"),
    _option(r"keytool", r"-(?:store|key)pass ", "keytool"),
    _option(r"openssl", r"-pass(?:in|out)? pass:", "openssl"),
    Rule(  # echo ... | sudo -S
        "password",
        rf"echo (?:-n )?(?:{QUOTED}|(?P<bare>(?=[^\s|]{{1,100}} ?\|){BARE}))"
        r" ?\| ?(?:sudo -s|[^\n|]{0,120}--password-stdin)",
        _is_literal,
        hints="sudo -stdin",
    ),
    Rule(  # CREATE USER ann IDENTIFIED BY '...'
        "password",
        rf"(?:identified (?:with \w{{1,40}} )?by|(?:with|encrypted|login) password) "
        rf"(?=['\"]){VALUE}",
        _is_literal,
        hints="identified password",
    ),
    Rule(  # redis.conf
        "password",
        rf"(?:requirepass|masterauth) {VALUE}(?= *(?:$|[\r\n\"']|--))",
        _is_literal,
        hints="requirepass masterauth",
    ),
)
RULES = _CONNECTIONS + _ASSIGNMENTS
