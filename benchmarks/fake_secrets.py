"""Made-up secrets, drawn from the rules that are built into the gitleaks program."""

import base64
import re
import string
from dataclasses import dataclass
from re import _parser

# A rule either knows a secret's shape, or looks for a vendor's name and then an assignment.
_RULE = re.compile(rb"""^id = "([^"]+)"\nregex = '''(.*)'''$""", re.MULTILINE)
_ASSIGNED = re.compile(r".*\\x60\)\{0,5\}(.*)")
_SURROUNDINGS = re.compile(r"\(\?i\)|\\b|\(\?:(?:\['\||\^\||\$\||\[\\/\|).*?\)")
_EXTRA_REPEATS = 6


@dataclass(frozen=True)
class Kind:
    id: str
    pattern: str
    needs_a_name: bool


@dataclass(frozen=True)
class Secret:
    text: str
    traces: list[str]  # both ends of each random stretch, so that half a secret is found too


def kinds_in(gitleaks):
    for id, rule in _RULE.findall(gitleaks.read_bytes()):
        assigned = _ASSIGNED.fullmatch(rule.decode())
        pattern = _SURROUNDINGS.sub("", assigned[1] if assigned else rule.decode())
        yield Kind(id.decode(), pattern, bool(assigned))


def draw(kind, rng):
    if kind.id == "private-key":  # its rule allows any text between the fences
        lines = base64.encodebytes(rng.randbytes(228)).decode()
        fence = "-----{} PRIVATE KEY-----".format
        return Secret(f"{fence('BEGIN')}\n{lines}{fence('END')}", lines.split())
    pieces = list(_pieces(_parser.parse(kind.pattern), rng, mixed_case=rng.random() < 0.5))
    stretches = [piece for piece in pieces if len(piece) >= 8 and len(set(piece)) > 1]
    return Secret(
        "".join(pieces), [end for piece in stretches for end in (piece[:10], piece[-10:])]
    )


def _pieces(parsed, rng, mixed_case):
    for operator, argument in parsed:
        match operator.name:
            case "LITERAL":
                yield chr(argument)
            case "ANY":  # a host name's dot
                yield "."
            case "IN":
                yield rng.choice(_alphabet(argument, mixed_case))
            case "SUBPATTERN":
                yield from _pieces(argument[-1], rng, mixed_case)
            case "BRANCH":
                yield from _pieces(rng.choice(argument[1]), rng, mixed_case)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, repeated = argument
                count = rng.randint(least, min(most, least + _EXTRA_REPEATS))
                yield "".join(p for _ in range(count) for p in _pieces(repeated, rng, mixed_case))
            case _:
                raise ValueError(f"cannot draw from {operator.name}")


def _alphabet(members, mixed_case):
    ranges = (span if operator.name == "RANGE" else (span, span) for operator, span in members)
    signs = {chr(code) for low, high in ranges for code in range(low, high + 1)}
    if mixed_case and "z" in signs:  # hexadecimal digits keep their case
        signs |= set(string.ascii_uppercase)
    # A slip in the rule for Google's keys lets in brackets and backslashes.
    return sorted(signs - set("\\]^"))
