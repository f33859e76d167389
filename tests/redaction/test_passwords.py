import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mem_hooks.redaction import redact

STRONG = ["Sunfl0wer-88x", "Tr0ub4dor&3", "Oldpass123", "Marig0ld77", "Qwe123!@#", "li.na@2024"]
STRONG += ["#Winter2024", "7Xk=2mP|q9Lw"]
NEAR_ANY_LOGIN = [
    "The staging creds are deploy:§",
    "log in as admin / §",
    "§ is the admin password",
    "I changed the db password from § to §.",
    "ssh in as ops, then type `§` when asked",
    "sign in (ann@example.com / §) and look",
    "**§** unlocks the vault",
    "| user | password |\n|---|---|\n| ann | § |",
    "测试环境账号 admin/§",
    "用§就能登录后台",
    "帳密：ann／§，別外流",
]
NEAR_A_PASSWORD = ["the wifi password, by the way: §", "密码还是老的那个§", "login with root/§"]


@pytest.mark.parametrize(
    ("sentences", "passwords"),
    [
        (NEAR_ANY_LOGIN, STRONG),
        (NEAR_A_PASSWORD, ["hunter2", "blue-falcon-42", "884213", "ann@99"]),
    ],
)
def test_a_password_goes_whatever_the_grammar(sentences, passwords):
    for sentence in sentences:
        for password in passwords:
            expected = sentence.replace("§", "[redacted:password]")
            assert redact(sentence.replace("§", password)) == expected


@settings(max_examples=60, derandomize=True)
@given(
    password=st.sampled_from(STRONG),
    cue=st.sampled_from(["password", "logged in", "credentials", "密碼", "登录"]),
    between=st.lists(st.sampled_from(["then", "we", "it,", "那个", "就"]), max_size=8),
    backwards=st.booleans(),
)
def test_the_words_between_do_not_matter(password, cue, between, backwards):
    words = [cue, *between, password]
    assert password not in redact(" ".join(reversed(words) if backwards else words))


@pytest.mark.parametrize(
    "text",
    [
        "Marig0ld77 is the name of the release",
        "login goes through OAuth2Client and Auth0, with argon2id for the password and 2FA",
        "the password reset broke in 93a9d732, see PROJ-1234 and auth/login2.ts:1069",
        "log in at localhost:3000 as user test123; the login page needs next@14.2.1 and 1200px",
        "the login and password screens. 密码管理器是 Bitwarden",
        "Test the password reset flow.",
        "11% of users cannot log in, which rules out @Observable and $isAdmin",
        "SFTP 上的文件是 GB18030 编码",
        "the root cause is in Frame2Buffer",
        "if user && !isLoggedIn { cfg.LimitMB*1024 }",
        "登录接口返回401，密码用SHA-256，用户名 test01",
        "The token is base64url encoded",
        "The emulator reaches the host at 10.0.2.2",
        "Oracle client 10.2.0.4; upgraded to 10.3.0.1; the driver is 10.1.2.3",
        "List<Private> is the DTO list, and `<private>` hides text",
    ],
)
def test_other_words_stay(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "sentence",
    ["the password here is § if it asks", "log in with § and look", "§ 是后台的密码"],
)
def test_words_run_together_are_a_password_where_a_value_stands(sentence):
    assert "coffeeandmilk" not in redact(sentence.replace("§", "coffeeandmilk"))
    for word in "encrypted", "middleware", "configuration":
        assert word in redact(sentence.replace("§", word))
