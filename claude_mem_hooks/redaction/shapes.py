"""Rules for what is known by its shape: vendors' keys, private keys, personal data."""

import ipaddress
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from claude_mem_hooks.redaction.values import (
    Candidate,
    Rule,
    Span,
    is_random_but_no_hash,
    looks_random,
)

# Vendors' keys and tokens

_VENDORS = Path(__file__).with_name("vendors.txt").read_text(encoding="utf-8").splitlines()
_VENDOR_KEYS = "|".join(line.partition(": ")[2] for line in _VENDORS if line[0] != "#")
# Ordinary names can begin like these, so the rest must look random. `sk-` is also used by DeepSeek,
# Moonshot, DashScope and most gateways.
_SHORT_PREFIXES = (
    r"(?:sk|xai|pplx|nvapi|tvly|pat|ms)[-_]|(?:lin_api|ntn|secret|glsa|sntry[su]|lsv2|pcsk)_"
    r"|PMAK-|dp\.(?:pt|st)\.|p8e-"
)
# How most vendors now make a key. The ids of objects, such as `cus_…`, have fewer characters.
_PREFIXED_KEY = (
    r"(?:(?<![\w.+\\-])|(?<=\\[nrt]))(?!sha\d|md5|blake)"
    r"(?:[A-Za-z][A-Za-z0-9]{0,11}[-_]){1,3}[A-Za-z0-9]{32}[\w+=-]*"
)
_WEBHOOKS = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"
    r"|\.office\.com/webhook(?:b2)?/|/open-apis/bot/v2/hook/|/cgi-bin/webhook/send\?key="
)

# A key may follow an escape directly, as in JSON or a URL. The lookahead skips short words.
_KEY_START = r"(?=[\w.:~+/=-]{15})(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"


def _is_generated(found: Candidate) -> bool:
    has_digits = sum(map(str.isdigit, found.value)) > 4
    return looks_random(found.value) or (found.value.startswith("sk-") and has_digits)


def _is_no_dummy(found: Candidate) -> bool:
    return not found.value.lower().endswith("x" * 12)


def _has_random_tail(found: Candidate) -> bool:
    longest = max(re.split(r"[-_+=]", found.value), key=len)
    return _is_no_dummy(found) and is_random_but_no_hash(longest)


VENDOR_RULES = (
    Rule("api-key", rf"{_KEY_START}(?:{_VENDOR_KEYS})", _is_no_dummy, cased=True),
    Rule("api-key", rf"{_KEY_START}(?:{_SHORT_PREFIXES})[\w-]{{20,}}", _is_generated, cased=True),
    Rule("api-key", _PREFIXED_KEY, _has_random_tail, cased=True),
    Rule(
        "jwt",
        r"ey(?:J[\w-]{8,}+|(?<![\w-]ey)[\w-]{20,}+(?=\.ey))(?:\.[\w/-]++){0,4}={0,2}",
        lambda found: "." in found.value and len(found.value) > 30,
        hints="eyj .ey",
        cased=True,
    ),
    Rule("token", rf"(?:{_WEBHOOKS})([\w/@+-]{{16,}})", _is_no_dummy, hints="hook"),
)


# `<private>` passages and private keys

_PRIVATE_TAG = re.compile(r"<(?P<closes>/?)private ?>", re.IGNORECASE | re.ASCII)
_KEY_FENCE = re.compile(
    r"(?:-{3,5} ?)?(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?(?: ?-{3,5})?"
)
# The opening bytes of PKCS#1, PKCS#8, EC and OpenSSH keys, and PuTTY's heading.
_UNFENCED_KEY = re.compile(
    r"MII[A-Za-z0-9+/]{3}IBA(?:AK|DAN)|MHcCAQEEI|b3BlbnNzaC1rZXktdjE|Private-Lines: \d+"
    r"|LS0tLS1CRUdJTiB(?:SU0Eg|QUklW|FQyB|PUEVO)"  # a fenced key in base64, as kubectl shows it
)

# Between two lines of a key there may be escapes, quotes, diff marks and line numbers.
_GAP = r"""(?>(?:\\{1,2}[nr]|[nr]\\|[\\\s"',>#*|→:-]|\+(?=\s)|\d{1,5}(?=[\s→:|])){0,80})"""
_LINE = r"[A-Za-z0-9+/=]"
_FIELD = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}"
_SHORT_LINE = rf"""(?:\r?\n|\\n)[ \t]{{0,40}}{_LINE}{{1,19}}(?=$|[\r\n"'\\…]|\.\.\.)"""
_BODY = re.compile(rf"{_LINE}*+(?>(?:{_GAP}(?:{_FIELD}|{_LINE}{{20,}}+))*)(?:{_SHORT_LINE})?")
# Matched against reversed text, where the key's short last line comes first.
_BODY_BACKWARDS = re.compile(
    rf"(?:{_GAP}{_LINE}{{1,19}}+(?!{_LINE}))?(?>(?:{_GAP}{_LINE}{{20,}}+)+)"
)
_KEY_MATERIAL = re.compile(rf"{_LINE}{{20}}|(?:\n|\\n)[ \t]{{0,40}}{_LINE}{{4}}")
_LONGEST_KEY = 16_000


def block_spans(text: str) -> Iterator[Span]:
    """Secrets of several lines, which no single pattern finds in linear time."""
    if "<" in text:
        yield from _private_passages(text)
    if "PRIVATE KEY" in text:
        yield from _fenced_keys(text)
    yield from _unfenced_keys(text)


def _private_passages(text: str) -> Iterator[Span]:
    depth = start = 0
    for tag, following in pairwise([*_PRIVATE_TAG.finditer(text), None]):
        if not tag or (_is_code(text, tag) and not (following and following["closes"])):
            continue
        if not tag["closes"]:
            start = start if depth else tag.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                yield Span(start, tag.end(), "private")
    if depth:
        yield Span(start, len(text), "private")


def _is_code(text: str, tag: re.Match[str]) -> bool:
    """A type's argument, as in `List<Private>`, or the tag's own name in backticks."""
    before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 1]
    is_argument = tag[0] == "<Private>" and before.isascii() and (before.isalnum() or before == ":")
    return is_argument or (before == after == "`" and not tag["closes"])


def _fenced_keys(text: str) -> Iterator[Span]:
    """Whole keys, and those cut off at either end. A fence that is only mentioned stays."""
    previous = None
    for fence in _KEY_FENCE.finditer(text):
        between = text[previous.end() if previous else 0 : fence.start()]
        if fence[1] == "BEGIN":
            if (end := _end_of_body(text, fence.end())) > fence.end():
                yield Span(fence.start(), end, "private-key")
        elif previous and previous[1] == "BEGIN" and _is_key(between):
            yield Span(previous.start(), fence.end(), "private-key")
        elif body := _BODY_BACKWARDS.match(between[::-1]):
            yield Span(fence.start() - body.end(), fence.end(), "private-key")
        previous = fence


def _is_key(between_fences: str) -> bool:
    return len(between_fences) < _LONGEST_KEY and bool(_KEY_MATERIAL.search(between_fences))


def _unfenced_keys(text: str) -> Iterator[Span]:
    end = 0
    while opening := _UNFENCED_KEY.search(text, end):
        end = _end_of_body(text, opening.end())
        yield Span(opening.start(), end, "private-key")


def _end_of_body(text: str, start: int) -> int:
    body = _BODY.match(text, start)
    return body.end() if body else start


# Phone, identity and card numbers, home addresses, and internal IP addresses

# Not part of a longer number, a hash, a decimal or a UUID.
_START = r"(?<![a-z0-9])(?<!\d[.-])"
_END = r"(?![a-z0-9]|[.-]\d)"
_LABELLED = (
    r"""(?:[号號][码碼]?|[ _-]?(?:number|num|no\.?))?"""
    r"""["']?(?: is| ?[是为為])? ?[:：=#]? ?["']?"""
)

# After these words, a long number is an order, a build or the like.
_OTHER_NUMBER = re.compile(
    r"(?:[单單编編批][号號]|[订訂][单單]|流水|交易|[时時][间間]戳|金[额額]|提交"
    r"|order|\bord|invoice|tracking|trade|transaction|txn|commit|timestamp|build|\brun|\bjob"
    r"|trace|sku|size|bytes)"
    r"""(?:[号號]|s|[ _-]?(?:id|no|number|sn))?(?: is|[是为為])?[ :：=#"'`/._-]{0,4}$""",
    re.IGNORECASE | re.ASCII,
)
_VERSION = re.compile(
    r"(?:version|\bver|版本[号號]?[是为為]?|release|build|firmware|driver|sdk|patch"
    r"|[固韌][件體]|[驱驅][动動]|oracle(?: (?:instant )?client| database| ?客[户戶]端)?"
    r"|(?:up|down)graded?(?: \w+)? (?:to|from)|[升降][级級][到至])"
    r"(?: is)?[\"'` :：=]{0,4}$|[=~<>]=$",
    re.IGNORECASE,
)
# The same on every machine: emulators, Docker, Kubernetes, clouds' metadata and DNS.
_WELL_KNOWN = re.compile(
    r"10\.0\.[23]\.(?:2|3|15)|172\.17\.0\.1|10\.96\.0\.10?|169\.254\.(?:169\.25[34]|170\.2)"
    r"|100\.100\.100\.[12]00"
)
_RANGES = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 169.254.0.0/16 fc00::/7 fe80::/10"
_NETWORKS = {name: ipaddress.ip_network(name) for name in _RANGES.split()}
_PROVINCE = r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])"
_BIRTHDAY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_CARD_ISSUER = re.compile(r"(?:4\d|5[1-5]|35|60|65)\d{14}|3[47]\d{13}|62\d{14,17}")
_CHINESE_STREET = re.compile(
    r"(?:[路街道巷弄村里苑园園厦廈]|小[区區]|胡同|公寓).{0,12}?"
    r"[\d一二三四五六七八九十] ?(?:[号號栋棟幢室楼樓组組]|[单單]元)"
    r"|[省市].{1,12}[区區县縣].{1,12}[路街村]"
)


def _digits(found: Candidate) -> str:
    return "".join(filter(str.isdigit, found.value))


def _is_not_another_number(found: Candidate) -> bool:
    return not _OTHER_NUMBER.search(found.before)


def _is_card(found: Candidate) -> bool:
    digits = _digits(found)
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    passes_luhn = sum(sum(divmod(number, 10)) for number in doubled) % 10 == 0
    return passes_luhn and bool(_CARD_ISSUER.fullmatch(digits)) and _is_not_another_number(found)


def _is_iban(found: Candidate) -> bool:
    code = found.value.replace(" ", "")
    return int("".join(str(int(sign, 36)) for sign in code[4:] + code[:4])) % 97 == 1


def _is_internal(found: Candidate) -> bool:
    try:
        address = ipaddress.ip_address(found.value)
    except ValueError:
        return False
    if _VERSION.search(found.before) or _WELL_KNOWN.fullmatch(found.value):
        return False
    # The name of a whole private range, such as 10.0.0.0/8, gives nothing away.
    ranges = (name for name, network in _NETWORKS.items() if address in network)
    return any(not found.text.startswith(name, found.start) for name in ranges)


# These need a run of digits, which most texts lack.
NUMBER_RULES = (
    Rule(  # a Chinese identity card
        "id-number",
        rf"{_START}{_PROVINCE}\d{{4}} ?{_BIRTHDAY} ?\d{{3}}[\dx]{_END}",
        _is_not_another_number,
    ),
    Rule("id-number", rf"{_START}(?<!-)\d{{3}}-\d\d-\d{{4}}{_END}", _is_not_another_number),  # SSN
    Rule(
        "id-number",
        r"(?:身[份分][证證]字?|[护護]照"
        r"|ssn|social security|passport|national[ _]id|id[ _]?card|hkid)"
        rf"{_LABELLED}([a-z]{{0,2}}\d[\d -]{{4,18}}[\dx](?:\([\da]\))?){_END}",
    ),
    Rule(
        "card-number",
        rf"{_START}(?:\d{{15,19}}|\d{{4}}(?:[ -]\d{{4}}){{3}}(?:[ -]\d{{3}})?"
        rf"|\d{{4}}[ -]\d{{6}}[ -]\d{{5}}){_END}",
        _is_card,
    ),
    Rule(
        "card-number",
        rf"(?:卡|[银銀]行[账帳賬][户戶号號]|card|bank[ _]account){_LABELLED}"
        rf"(\d(?:[ -]?\d){{11,18}}){_END}",
    ),
    Rule(  # an IBAN
        "card-number",
        r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[0-9]{1,3})?\b",
        _is_iban,
        cased=True,
    ),
    Rule(  # a Chinese mobile number
        "phone",
        rf"{_START}(?:(?:\+|00)?86[ -]?)?1[3-9]\d(?:\d{{8}}|[ -]\d{{4}}[ -]\d{{4}}){_END}",
        _is_not_another_number,
    ),
    Rule(  # (415) 555-0123, 010-12345678, 0912-345-678
        "phone",
        rf"{_START}(?:(?:1[ -])?(?:\([2-9]\d\d\) ?\d{{3}}[ -]|[2-9]\d\d(?:-\d{{3}}-|\.\d{{3}}\.))"
        rf"\d{{4}}|0[1-9]\d{{1,2}}-\d{{7,8}}|09\d\d-\d{{3}}-\d{{3}}){_END}",
        _is_not_another_number,
    ),
    Rule(  # +44 20 7946 0958
        "phone",
        rf"\+(?<![\w)+]\+)[1-9]\d{{0,2}}(?:[ -]?\(\d{{1,4}}\))?(?:[ -]?\d){{6,13}}{_END}",
        lambda found: 10 <= len(_digits(found)) <= 15,
    ),
    Rule(
        "phone",
        r"(?:[电電][话話]|手[机機]|座[机機]|[联聯][系絡]方式"
        r"|phone|mobile|\btel|\bcell|call me (?:at|on))"
        rf"{_LABELLED}((?!\d{{4}}-\d\d-\d\d)[+(]?\d[\d() -]{{5,18}}\d){_END}",
        lambda found: 7 <= len(_digits(found)) <= 15,
    ),
)

ADDRESS_RULES = (
    Rule(
        "ip",
        r"1(?<![a-z0-9]1)(?<!\d\.1)(?:0|00|69|72|92)(?:\.\d{1,3}){3}(?![a-z0-9]|\.\d)",
        _is_internal,
        hints="10. 100. 169. 172. 192.",
    ),
    Rule(
        "ip", r"f(?<![\w:]f)[cde][0-9a-f]{2}(?::[0-9a-f]{0,4}){1,6}:[0-9a-f]{1,4}\b", _is_internal
    ),
    Rule(
        "address",
        r"(?:[住地]址|家住在?|我住在?|家在|寄[到至往])[\"']? ?[是为為在]? ?[:：=]? ?[\"']?"
        r"((?:[\u4e00-\u9fff\w#-]| (?=\d)|(?<=\d) ){4,80}"
        r"(?<=[\d号號室楼樓栋棟幢座元层層组組区區园園苑厦廈寓村路街]))",
        lambda found: _CHINESE_STREET.search(found.value),
        hints="址 住 家在 寄",
    ),
    Rule(
        "address",
        r"(?:(?:home|my|his|her|mailing|shipping|billing|street|postal|delivery|residential)"
        r"""[ _]?address["']?(?: is:?| ?[:=：])|\blives? at) ?["']?"""
        r"((?:(?:apt|flat|unit|room|suite)\.? )?\d{1,6}[a-z]?,? [a-z0-9]"
        r"(?:[\w ,#'/-]|(?<=\b[a-z]{2})\.|(?<=ave|apt)\.){3,120}(?<![ ,']))",
        hints="address live",
    ),
    Rule(
        "address",
        r"""address["']? ?[:=：] ?["']?(\d{1,6}[a-z]? [a-z0-9 .]{1,40}? """
        r"(?:street|st|avenue|ave|road|rd|lane|drive|blvd|boulevard|way|terrace)\b[\w .,#-]{0,80})",
        hints="address",
    ),
)
