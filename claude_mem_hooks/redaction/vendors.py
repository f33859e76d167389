"""Keys and tokens that are known by their shape alone."""

import re

from claude_mem_hooks.redaction.rule import Candidate, Rule
from claude_mem_hooks.redaction.values import looks_random

_ALNUM = "[A-Za-z0-9]"

_KEYS = {
    "Anthropic, OpenAI, OpenRouter": r"sk-(?:ant-[a-z]+\d\d|proj|svcacct|admin|or-v1)-[\w-]{20,}",
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    "Google": r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",
    "GitHub": rf"gh[pousr]_{_ALNUM}{{20,}}|github_pat_\w{{22,}}",
    "GitLab": r"gl(?:pat|rt|dt|ptt|cbt)-[\w-]{20,}(?:\.[\w-]+)*",
    "Slack": r"(?:xox[abeprs]|xapp)-\d[\w-]{10,}",
    "Stripe": rf"[sr]k_(?:live|test)_{_ALNUM}{{16,}}|whsec_[\w+/=]{{24,}}",
    "SendGrid": r"SG\.[\w-]{16,80}\.[\w-]{16,}",
    "Twilio, Mailgun, Databricks": r"(?:SK|key-|dapi)[0-9a-f]{32}\b",
    "npm, Hugging Face, Groq, Replicate": rf"(?:npm|hf|gsk|r8)_{_ALNUM}{{30,}}",
    "PyPI": r"pypi-Ag[\w-]{30,}",
    "Docker": r"dckr_pat_[\w-]{20,}",
    "DigitalOcean, Shopify, Supabase": r"(?:do[opr]_v1|shp(?:at|ss|ca|pa)|sbp)_[0-9a-f]{32,}",
    "Vault": r"hv[sb]\.[\w-]{24,}",
    "Atlassian": r"ATATT3[\w=-]{30,}",
    "age": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "Telegram": r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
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
    r"(?:sk|xai|pplx|nvapi|tvly|pat|ms)[-_]|(?:lin_api|ntn|secret|glsa|glc|sntry[su]|lsv2|pcsk)_"
    r"|PMAK-|dp\.(?:pt|st)\."
)

_WEBHOOKS = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"
    r"|/open-apis/bot/v2/hook/|/cgi-bin/webhook/send\?key="
)

# A key may follow an escape directly, as in JSON or a URL.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_DIGIT = re.compile(r"\d")


def _is_generated(candidate: Candidate) -> bool:
    value = candidate.value
    return looks_random(value) or (value.startswith("sk-") and len(_DIGIT.findall(value)) > 4)


def _is_filled_in(candidate: Candidate) -> bool:
    return not candidate.value.lower().endswith("x" * 12)


RULES = (
    Rule("api-key", rf"{_START}(?:{'|'.join(_KEYS.values())})", _is_filled_in, cased=True),
    Rule("api-key", rf"{_START}(?:{_SHORT_PREFIXES})[\w-]{{20,}}", _is_generated, cased=True),
    Rule(
        "jwt",
        r"eyJ[\w-]{8,}+(?:\.[\w-]++){0,4}",
        lambda found: "." in found.value and len(found.value) > 30,
        hints="eyj",
        cased=True,
    ),
    Rule("token", rf"(?:{_WEBHOOKS})([\w/-]{{16,}})", _is_filled_in, hints="hook"),
)
