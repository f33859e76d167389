"""Phone, identity and card numbers, home addresses, and addresses on an internal network."""

import ipaddress
import re

from claude_mem_hooks.redaction.rule import Candidate, Rule

# Not part of a longer number, a hash, a decimal or a UUID.
_START = r"(?<![a-z0-9])(?<!\d[.-])"
_END = r"(?![a-z0-9]|[.-]\d)"
_LABELLED = (
    r"""(?:[号號][码碼]?|[ _-]?(?:number|num|no\.?))?"""
    r"""["']?(?: is| ?[是为為])? ?[:：=#]? ?["']?"""
)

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
_INTERNAL_NETWORKS = tuple(
    ipaddress.ip_network(network)
    for network in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16"),
        *("fc00::/7", "fe80::/10"),
    )
)

_PROVINCE = r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])"
_BIRTHDAY = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_CARD_ISSUER = re.compile(r"(?:4\d|5[1-5]|35|60|65)\d{14}|3[47]\d{13}|62\d{14,17}")
_CHINESE_STREET = re.compile(
    r"(?:[路街道巷弄村里苑园園厦廈]|小[区區]|胡同|公寓).{0,12}?"
    r"[\d一二三四五六七八九十] ?(?:[号號栋棟幢室楼樓组組]|[单單]元)"
    r"|[省市].{1,12}[区區县縣].{1,12}[路街村]"
)


def _digits(candidate: Candidate) -> str:
    return "".join(filter(str.isdigit, candidate.value))


def _is_not_another_number(candidate: Candidate) -> bool:
    return not _OTHER_NUMBER.search(candidate.before)


def _is_phone(candidate: Candidate) -> bool:
    return 7 <= len(_digits(candidate)) <= 15


def _passes_luhn(digits: str) -> bool:
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(number, 10)) for number in weighted) % 10 == 0


def _is_card(candidate: Candidate) -> bool:
    digits = _digits(candidate)
    return (
        bool(_CARD_ISSUER.fullmatch(digits))
        and _passes_luhn(digits)
        and _is_not_another_number(candidate)
    )


def _is_iban(candidate: Candidate) -> bool:
    code = candidate.value.replace(" ", "")
    return int("".join(str(int(sign, 36)) for sign in code[4:] + code[:4])) % 97 == 1


def _is_internal(candidate: Candidate) -> bool:
    try:
        address = ipaddress.ip_address(candidate.value)
    except ValueError:
        return False
    if _VERSION.search(candidate.before) or _WELL_KNOWN.fullmatch(candidate.value):
        return False
    # The name of a whole private range, such as 10.0.0.0/8, gives nothing away.
    return any(
        address in network and not _names(candidate, str(network)) for network in _INTERNAL_NETWORKS
    )


def _names(candidate: Candidate, network: str) -> bool:
    return candidate.text.startswith(network, candidate.start)


# These need a run of digits, which most texts lack.
NUMBER_RULES = (
    Rule(
        "id-number",
        rf"{_START}{_PROVINCE}\d{{4}} ?{_BIRTHDAY} ?\d{{3}}[\dx]{_END}",
        _is_not_another_number,
    ),
    Rule("id-number", rf"{_START}(?<!-)\d{{3}}-\d\d-\d{{4}}{_END}", _is_not_another_number),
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
    Rule(
        "card-number",
        r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[0-9]{1,3})?\b",
        _is_iban,
        cased=True,
    ),
    Rule(
        "phone",
        rf"{_START}(?:(?:\+|00)?86[ -]?)?1[3-9]\d(?:\d{{8}}|[ -]\d{{4}}[ -]\d{{4}}){_END}",
        _is_not_another_number,
    ),
    Rule(
        "phone",
        rf"{_START}(?:(?:1[ -])?(?:\([2-9]\d\d\) ?\d{{3}}[ -]|[2-9]\d\d(?:-\d{{3}}-|\.\d{{3}}\.))"
        rf"\d{{4}}|0[1-9]\d{{1,2}}-\d{{7,8}}|09\d\d-\d{{3}}-\d{{3}}){_END}",
        _is_not_another_number,
    ),
    Rule(
        "phone",
        rf"\+(?<![\w)+]\+)[1-9]\d{{0,2}}(?:[ -]?\(\d{{1,4}}\))?(?:[ -]?\d){{6,13}}{_END}",
        lambda found: 10 <= len(_digits(found)) <= 15,
    ),
    Rule(
        "phone",
        r"(?:[电電][话話]|手[机機]|座[机機]|[联聯][系絡]方式"
        r"|phone|mobile|\btel|\bcell|call me (?:at|on))"
        rf"{_LABELLED}((?!\d{{4}}-\d\d-\d\d)[+(]?\d[\d() -]{{5,18}}\d){_END}",
        _is_phone,
    ),
)

RULES = (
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
