"""Keys and tokens that are known by their shape alone."""

import re

from claude_mem_hooks.redaction.randomness import is_random_but_no_hash, looks_random
from claude_mem_hooks.redaction.rule import Candidate, Rule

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
_START = r"(?=[\w.:~+/=-]{15})(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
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


RULES = (
    Rule("api-key", rf"{_START}(?:{'|'.join(_KEYS.values())})", _is_filled_in, cased=True),
    Rule("api-key", rf"{_START}(?:{_SHORT_PREFIXES})[\w-]{{20,}}", _is_generated, cased=True),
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
