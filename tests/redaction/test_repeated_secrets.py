import pytest

from claude_mem_hooks.redaction import redact_together
from redaction.samples import PASSWORD, TOKEN


def test_a_secret_from_one_text_leaves_the_others():
    texts = [f"试试{PASSWORD}吧", f"密码是{PASSWORD}", f"TOKEN={TOKEN}", f"./deploy x{TOKEN}"]
    assert redact_together(texts) == [
        "试试[redacted:password]吧",
        "密码是[redacted:password]",
        "TOKEN=[redacted:token]",
        "./deploy x[redacted:token]",
    ]


def test_a_password_from_a_url_is_known_decoded_too():
    assert redact_together(["db://a:k9%40zzq1@h", "try k9@zzq1"])[1] == "try [redacted:password]"


@pytest.mark.parametrize(
    ("password", "other"),
    [("postgres", "we use postgres 16"), ("123456", "id 91234567"), ("8080", "port 8080")],
)
def test_a_weak_password_does_not_wipe_ordinary_text(password, other):
    assert redact_together([f"PASSWORD={password}", other]) == [
        "PASSWORD=[redacted:password]",
        other,
    ]
