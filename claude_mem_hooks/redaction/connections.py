"""Credentials where a protocol or a program expects them: headers, URLs and command lines."""

import re

from claude_mem_hooks.redaction.randomness import looks_random
from claude_mem_hooks.redaction.rule import MASK, Candidate, Rule
from claude_mem_hooks.redaction.values import (
    BARE,
    QUOTED,
    VALUE,
    is_literal,
    looks_like_token,
)

_HEADER_SIGN = r"""\\?["'\]]{0,2} ?[:=：,] ?\\?["']?"""
_CREDENTIAL = r"(?P<bare>[\w.~+/=|:-]*[\w+/=])"
_SAME_COMMAND = r"(?:[^\n|;]|(?<=\\)\n){0,240}?\s"
_URL_CHARACTER = r"[!#-&(-;=?-~]"
_PORT_AND_PATH = re.compile(r"\d{1,5}[/?#,]")
_URL_STAND_IN = re.compile(r"pass(?:word)?|pwd|\$.*|\{.*|\[.*|%s|\*+|x{3,}|[A-Z_]*PASS[A-Z]*")


def _is_credential(candidate: Candidate) -> bool:
    return is_literal(candidate) and looks_like_token(candidate.value)


def _is_header_value(candidate: Candidate) -> bool:
    """After `Authorization: Bearer` even a plain word is one, unless it names what goes there."""
    is_name = re.search("token|key|jwt|credential|header|auth", candidate.value, re.IGNORECASE)
    return _is_credential(candidate) or (
        is_literal(candidate) and len(candidate.value) >= 6 and not is_name
    )


def _is_url_password(candidate: Candidate) -> bool:
    value = candidate.value
    is_stand_in = _URL_STAND_IN.fullmatch(value) and not re.search(r"\$\w*[a-z]\w*\d", value)
    return not is_stand_in and not _PORT_AND_PATH.match(value)


def _is_drawn_user(candidate: Candidate) -> bool:
    """Some services take the token, or half of it, as the user's name."""
    return looks_random(candidate.value) or bool(re.fullmatch("[0-9a-f]+", candidate.value))


def _is_cookie(candidate: Candidate) -> bool:
    value = candidate.value.partition("=")[2]
    return MASK not in value and not value.startswith(("$", "{", "<", "...", "="))


def _option(program: str, flag: str, hints: str) -> Rule:
    # Case matters: to mysql, -P is the port.
    pattern = rf"(?:{program})\b{_SAME_COMMAND}(?:{flag}){VALUE}"
    return Rule("password", pattern, is_literal, hints=hints, cased=True)


RULES = (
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
    Rule("token", r"://([\w-]{8,200})(?=(?::[^\s/@]{0,200})?@)", _is_drawn_user, hints="://"),
    Rule(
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
    Rule(
        "password",
        rf"""(?:curl|wget)\b{_SAME_COMMAND}(?:-[a-z]{{0,4}}u ?|--(?:proxy-)?user[ =])"""
        rf"""["']?[\w.@+${{}}-]{{0,80}}:{VALUE}""",
        is_literal,
        hints="curl wget",
    ),
    Rule(
        "token",
        rf"""curl\b{_SAME_COMMAND}-u ["']?([\w-]{{16,200}}):(?![\w$])""",
        _is_drawn_user,
        hints="curl",
    ),
    _option(r"mysql[a-z]{0,8}|mariadb", r"-p(?!\d+:\d)| ?-p (?=['\"])", "mysql mariadb"),
    _option(r"sshpass(?= -p)", r"-p ?", "sshpass"),
    _option(
        r"(?:docker|podman|registry|az|oc|cf) login|mongo(?:sh|dump|restore|export|import)"
        r"|mongo(?= -)",
        r"-p ",
        "login mongo",
    ),
    _option(r"redis-cli|valkey-cli", r"-a ", "-cli"),
    _option(r"sqlcmd|unzip|zip", r"-P ", "sqlcmd zip"),
    _option(r"keytool", r"-(?:store|key)pass ", "keytool"),
    _option(r"openssl", r"-pass(?:in|out)? pass:", "openssl"),
    Rule(
        "password",
        rf"echo (?:-n )?(?:{QUOTED}|(?P<bare>(?=[^\s|]{{1,100}} ?\|){BARE}))"
        r" ?\| ?(?:sudo -s|[^\n|]{0,120}--password-stdin)",
        is_literal,
        hints="sudo -stdin",
    ),
    Rule(
        "password",
        rf"(?:identified (?:with \w{{1,40}} )?by|(?:with|encrypted|login) password) "
        rf"(?=['\"]){VALUE}",
        is_literal,
        hints="identified password",
    ),
    Rule(
        "password",
        rf"(?:requirepass|masterauth) {VALUE}(?= *(?:$|[\r\n\"']|--))",
        is_literal,
        hints="requirepass masterauth",
    ),
)
