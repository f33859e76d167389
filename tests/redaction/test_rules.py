import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mem_hooks.redaction import Finding, find_secrets, redact
from redaction.samples import API_KEYS, MUST_MATCH, MUST_STAY, PASSWORD, TOKEN


def match_cases():
    return [
        pytest.param(kind, secret, setting, id=f"{kind}-{setting}")
        for (kind, secret), found_in in MUST_MATCH.items()
        for setting in found_in
    ]


SAMPLES = [case.values[2].replace("§", case.values[1]) for case in match_cases()] + API_KEYS


@pytest.mark.parametrize(("kind", "secret", "setting"), match_cases())
def test_only_the_secret_goes(kind, secret, setting):
    redacted = redact(setting.replace("§", secret))
    assert redacted == setting.replace("§", f"[redacted:{kind}]")
    assert find_secrets(redacted) == []


@pytest.mark.parametrize("key", API_KEYS, ids=lambda key: key[:8])
@pytest.mark.parametrize("setting", ["use § here.", "就用§这个", r"a\n§\n"])
def test_vendor_keys(key, setting):
    assert redact(setting.replace("§", key)) == setting.replace("§", "[redacted:api-key]")


@pytest.mark.parametrize("text", MUST_STAY)
def test_ordinary_text_stays(text):
    assert redact(text) == text


def test_a_token_in_place_of_a_urls_user_goes_too():
    assert TOKEN not in redact(f"https://{TOKEN}:x-oauth-basic@example.com/a.git")


def test_a_secret_inside_refused_code_is_found():
    assert PASSWORD not in redact(f"password=derive(password={PASSWORD})")


def test_positions_survive_letters_that_grow_in_lower_case():
    assert redact(f"İİİ password={PASSWORD} ok") == "İİİ password=[redacted:password] ok"


def test_findings_give_kind_and_line():
    text = f"# Notes\n密码是{PASSWORD}\n\nhost 10.1.2.3, ticket T-12\n"
    assert find_secrets(text, [r"T-\d+"]) == [
        Finding("password", 2),
        Finding("ip", 4),
        Finding("custom", 4),
    ]


def test_megabytes_of_awkward_text():
    """A rule that is not linear would never finish this."""
    units = ["a", "1", " ", "eyJ", "sk-", "://a:", 'pwd="\\', "mysql ", "10.", "密码", "1-", "a.b"]
    units += ["token=$", "-----BEGIN ", "curl -u ", "地址", "\\n", "echo ", "Bearer ", "<private"]
    units += ["A", "A_", "a_", "ey", "key", "SG.", "client_id", "://a", "KEY=Ab1"]
    text = "\n".join(unit * (150_000 // len(unit.encode())) for unit in units)
    assert redact(f"{text}\n密码是{PASSWORD}").endswith("\n密码是[redacted:password]")


pieces = st.sampled_from([*SAMPLES, *MUST_STAY, *" \n\"'=:@", "password", "密码是", "Bearer "])


@settings(max_examples=150)
@given(st.lists(pieces | st.text(max_size=4), max_size=6).map("".join))
def test_redacting_twice_changes_nothing(text):
    once = redact(text)
    assert redact(once) == once


@settings(max_examples=150)
@given(st.sampled_from(API_KEYS), st.text(st.characters(min_codepoint=0x4E00), max_size=5))
def test_no_neighbour_outside_ascii_hides_a_key(key, neighbour):
    assert key not in redact(neighbour + key + neighbour)


def test_an_address_that_the_user_puts_in_a_card_stays():
    text = f"The cache is at 10.20.30.40, password {PASSWORD}"
    assert redact(text, deliberate=True) == text.replace(PASSWORD, "[redacted:password]")
    assert find_secrets(text, deliberate=True) == [Finding("password", 1)]
