"""Rules for what is known by its shape: vendors' keys, private keys, personal data."""

import ipaddress
import re
from collections.abc import Iterator
from itertools import pairwise

from claude_mem_hooks.redaction.values import (
    Candidate,
    Rule,
    Span,
    is_random_but_no_hash,
    looks_random,
)

_ALNUM = "[A-Za-z0-9]"
_HEX = "[0-9A-Fa-f]"

_KEYS = {
    "Anthropic, OpenAI, OpenRouter": r"sk-(?:ant-[a-z]+\d\d|proj|svcacct|admin|or-v1)-[\w-]{20,}",
    "AWS": r"A(?:[KSB]IA|CCA|IDA|ROA|[GIN]PA|NVA|3T[A-Z0-9])[A-Z0-9]{16}\b",
    "Google": r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",
    "Azure": r"[\w~.]{3}\dQ~[\w~.-]{31,}",
    "GitHub": rf"gh[pousr]_{_ALNUM}{{20,}}|github_pat_\w{{22,}}",
    "GitLab": r"(?:gl(?:pat|rt|dt|ptt|cbt|ft|oas|soat|imt|ffct|agent)-|GR1348941)"
    r"[\w-]{20,}(?:\.[\w-]+)*",
    "Slack": r"(?:xox[abeprs]|xapp)-(?:\d[\w-]{10,}|[A-Za-z0-9]{10,}[\w-]*)",
    "Stripe": rf"[srp]k_(?:live|test|prod)_{_ALNUM}{{10,}}|whsec_[\w+/=]{{24,}}",
    "SendGrid": r"SG\.(?:[\w.=-]{60,}(?<!\.)|[\w-]{16,80}\.[\w-]{16,})",
    "Twilio, Mailgun": rf"(?:SK|(?:pub)?key-){_HEX}{{32}}\b",
    "Databricks": r"dapi(?=[a-z]*\d)[a-z0-9]{32}\b",
    "npm, Hugging Face, Groq, Replicate": rf"(?:npm|hf|gsk|r8)_{_ALNUM}{{30,}}",
    "PyPI": r"pypi-Ag[\w-]{30,}",
    "Docker": r"dckr_pat_[\w-]{20,}",
    "DigitalOcean, Shopify": rf"(?:do[opr]_v1|shp(?:at|ss|ca|pa))_{_HEX}{{32,}}",
    "Supabase, RubyGems, Shippo": rf"(?:sbp|rubygems|shippo_live|shippo_test)_{_HEX}{{32,}}",
    "Pulumi, Brevo": rf"(?:pul|xkeysib|xsmtpsib)-{_HEX}{{40,}}(?:-{_ALNUM}+)?",
    "Vault, Terraform": rf"hv[sb]\.[\w-]{{24,}}|{_ALNUM}{{14}}\.atlasv1\.[\w=-]{{40,}}",
    "Grafana": r"(?:eyJrIjoi|glc_)[\w+/]{32,}={0,2}",
    "Dynatrace": rf"dt0[a-z]\d\d\.{_ALNUM}{{8,40}}\.{_ALNUM}{{40,}}",
    "PlanetScale": r"pscale_(?:tkn|pw|oauth)_[\w=.-]{30,}(?<!\.)",
    "Duffel, Frame.io": r"(?:duffel_(?:live|test)_|fio-u-)[\w=-]{40,}",
    "EasyPost": rf"EZ[AT]K{_ALNUM}{{50,}}",
    "Flutterwave": rf"FLW(?:SEC|PUB)K(?:_TEST)?-{_ALNUM}{{12,}}(?:-X)?",
    "New Relic": rf"NR(?:AK|JS|II)-{_ALNUM}{{19,}}",
    "OpenShift": r"sha256~[\w-]{43}",
    "Atlassian": r"ATATT3[\w=-]{30,}",
    "age": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "Telegram": r"(?:bot)?\d{5,16}:A(?:A[\w-]{30,}|[\w-]{34}(?![\w-]))",
    # With a digit, which a dotted name of this shape seldom has.
    "Discord": r"[MNO](?=[\w.-]{0,70}\d)[\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
    "Mailchimp": r"[0-9a-f]{32}-us\d{1,2}\b",
    "Square": r"sq0(?:atp|csp)-[\w-]{22,}",
    "Artifactory": rf"AKC{_ALNUM}{{60,}}|cmVmdGtu{_ALNUM}{{56,}}",
    "Alibaba Cloud": rf"LTAI{_ALNUM}{{12,}}",
    "Tencent Cloud": rf"AKID{_ALNUM}{{13,}}",
    "Volcengine, Kingsoft Cloud": r"AK(?:LT|TP)[\w-]{16,}",
    "Baidu Cloud": r"bce-v3/[\w/-]{20,}|ALTAK[\w-]{16,}",
    "Huawei Cloud": r"HPUA[A-Z0-9]{16}\b",
    "JD Cloud": r"JDC_[A-Z0-9]{24,}",
    "Zhipu": rf"[0-9a-f]{{32}}\.{_ALNUM}{{16}}\b",
}

# Names begin like these too, so the rest must look random. `sk-` is also used by DeepSeek,
# Moonshot, DashScope and most gateways.
_SHORT_PREFIXES = (
    r"(?:sk|xai|pplx|nvapi|tvly|pat|ms)[-_]|(?:lin_api|ntn|secret|glsa|sntry[su]|lsv2|pcsk)_"
    r"|PMAK-|dp\.(?:pt|st)\.|p8e-"
)
# How most vendors now make a key. The ids of objects, such as `cus_…`, have fewer characters.
_ANY_PREFIX = (
    rf"(?:(?<![\w.+\\-])|(?<=\\[nrt]))(?!sha\d|md5|blake)(?:[A-Za-z]{_ALNUM}{{0,11}}[-_]){{1,3}}"
)
_LONG_TAIL = rf"{_ALNUM}{{32}}[\w+=-]*"

_WEBHOOKS = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"
    r"|\.office\.com/webhook(?:b2)?/|/open-apis/bot/v2/hook/|/cgi-bin/webhook/send\?key="
)

# A key may follow an escape directly, as in JSON or a URL. Short words are passed over at once.
_KEY_START = r"(?=[\w.:~+/=-]{15})(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_DIGIT = re.compile(r"\d")


def _is_generated(candidate: Candidate) -> bool:
    value = candidate.value
    return looks_random(value) or (value.startswith("sk-") and len(_DIGIT.findall(value)) > 4)


def _is_filled_in(candidate: Candidate) -> bool:
    return not candidate.value.lower().endswith("x" * 12)


def _has_random_tail(candidate: Candidate) -> bool:
    longest = max(re.split(r"[-_+=]", candidate.value), key=len)
    return _is_filled_in(candidate) and is_random_but_no_hash(longest)


def _is_jwt(candidate: Candidate) -> bool:
    return "." in candidate.value and len(candidate.value) > 30


VENDOR_RULES = (
    Rule("api-key", rf"{_KEY_START}(?:{'|'.join(_KEYS.values())})", _is_filled_in, cased=True),
    Rule("api-key", rf"{_KEY_START}(?:{_SHORT_PREFIXES})[\w-]{{20,}}", _is_generated, cased=True),
    Rule("api-key", _ANY_PREFIX + _LONG_TAIL, _has_random_tail, cased=True),
    Rule(
        "jwt",
        r"ey(?:J[\w-]{8,}+|(?<![\w-]ey)[\w-]{20,}+(?=\.ey))(?:\.[\w/-]++){0,4}={0,2}",
        _is_jwt,
        hints="eyj .ey",
        cased=True,
    ),
    Rule("token", rf"(?:{_WEBHOOKS})([\w/@+-]{{16,}})", _is_filled_in, hints="hook"),
)


_PRIVATE_TAG = re.compile(r"<(/?)private ?>", re.IGNORECASE | re.ASCII)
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
    if "<" in text:
        yield from _private_passages(text)
    if "PRIVATE KEY" in text:
        yield from _fenced_keys(text)
    yield from _unfenced_keys(text)


def _private_passages(text: str) -> Iterator[Span]:
    depth = start = 0
    for tag, following in pairwise([*_PRIVATE_TAG.finditer(text), None]):
        if not tag or (_is_code(text, tag) and not (following and following[1])):
            continue
        if not tag[1]:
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
    return is_argument or (before == after == "`" and not tag[1])


def _fenced_keys(text: str) -> Iterator[Span]:
    """Whole keys, and those cut off at either end. A fence that is only mentioned stays."""
    previous = None
    for fence in _KEY_FENCE.finditer(text):
        floor = previous.end() if previous else 0
        if fence[1] == "BEGIN":
            if (end := _end_of_body(text, fence.end())) > fence.end():
                yield Span(fence.start(), end, "private-key")
        elif previous and previous[1] == "BEGIN" and _is_key(text[floor : fence.start()]):
            yield Span(previous.start(), fence.end(), "private-key")
        elif body := _BODY_BACKWARDS.match(text[floor : fence.start()][::-1]):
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
