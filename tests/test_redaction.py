import base64
import random
import string
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import (
    Finding,
    check_pattern,
    custom,
    engine,
    find_secrets,
    personal,
    redact,
    redact_together,
)

ALNUM = string.ascii_letters + string.digits
UPPER = string.ascii_uppercase + string.digits
HEX = "0123456789abcdef"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def fake(length, alphabet=ALNUM):
    """Made at run time, so that no secret scanner trips over this file."""
    return "".join(random.Random(length).choices(alphabet, k=length))


def fence(side, kind="RSA "):
    return f"-----{side} {kind}PRIVATE" + " KEY-----"


PASSWORD = "Wint3r" + "!mute"
TOKEN = fake(28)
KEY_LINES = [fake(64 + n)[:64] for n in range(4)]
KEY_BODY = "\n".join([*KEY_LINES, "Qw9z=="])
UUID = "3f2a9c1e-7b4d-4e0a-9c55-0d1e2f3a4b5c"

API_KEYS = [
    *(prefix + fake(40) for prefix in ["sk-", "sk-ant-api03-", "sk-proj-", "AIza", "ya29."]),
    *(prefix + fake(36) for prefix in ["ghp_", "gho_", "github_pat_", "glpat-", "npm_", "hf_"]),
    *(prefix + fake(32) for prefix in ["xoxb-12-", "sk_live_", "whsec_", "pypi-Ag", "dckr_pat_"]),
    *(prefix + fake(34) for prefix in ["hvs.", "ATATT3", "123456789:AA", "xai-", "lin_api_"]),
    *(prefix + fake(24) for prefix in ["LTAI", "AKID", "AKLT", "bce-v3/ALTAK-", "GOCSPX-"]),
    *(prefix + fake(32, HEX) for prefix in ["sk-", "SK", "dapi", "shpat_"]),
    *(prefix + fake(16, UPPER) for prefix in ["AKIA", "ASIA", "HPUA"]),
    "JDC_" + fake(28, UPPER),
    "AGE-SECRET-KEY-1" + fake(58, UPPER),
    f"SG.{fake(22)}.{fake(43)}",
    f"{fake(32, HEX)}.{fake(16)}",
    f"MT1{fake(23)}.{fake(6)}.{fake(38)}",
    f"{fake(32, HEX)}-us12",
    *(prefix + fake(69) for prefix in ["sq0csp-", "AKCp", "cmVmdGtu"]),
]

# For each kind and secret, the settings it must be found in. § marks its place.
MUST_MATCH = {
    ("jwt", f"eyJ{fake(17)}.eyJ{fake(30)}.{fake(43)}"): ["got § back", "令牌§过期了"],
    ("password", PASSWORD): [
        "DB_PASSWORD=§",
        "export PGPASSWORD='§' && psql",
        "DB_PASS=§ ./run",
        "ADMIN_PASSWORD=§",
        "EMAIL_HOST_PASSWORD = '§'",
        "PASSWORD_PROD=§",
        '{"user": "a", "password": "§"}',
        r"{\"password\":\"§\"}",
        "spring.datasource.password=§",
        "  password: §\n  port: 5432",
        "password: |\n  §\n",
        "- name: DB_PASSWORD\n  value: §",
        'connect(user="a", password="§")',
        'password: str = "§"',
        'dbPassword := "§"',
        "'password' => '§',",
        'config["password"] = "§"',
        'if password == "§":',
        'source.setPassword("§");',
        "os.getenv('DB_PASSWORD', '§')",
        "<password>§</password>",
        "**Password:** §",
        "Server=db;Uid=a;Pwd=§;Database=shop",
        "https://example.com/?password=§&next=1",
        "tool --password § --verbose",
        "tool --db-password=§",
        "the password is §.",
        "The password for the staging db is §, keep it safe",
        "I changed the password to `§`",
        "log in with password § please",
        "数据库密码是§别告诉别人",
        "密码：§",
        "密码§",
        "密码我改成了§",
        "my password's §",
        "use § as the password",
        "用§作为密码",
        "資料庫密碼為「§」",
        "把密码改成了 §。",
        "口令（测试环境）：§",
        "password是§",
        "password：§",
        "用户名和密码分别是 root 和 §",
        "mysql -uroot -p'§' shop",
        "mysqldump -h db -P 3306 -p§ shop",
        "用mysql -u root -p§连接",
        "sshpass -p § ssh host",
        "redis-cli -h cache -a § ping",
        "docker login -u a -p § registry",
        "sqlcmd -U sa -P §",
        "keytool -list -storepass §",
        "openssl rsa -passin pass:§",
        "echo '§' | sudo -S ls",
        "curl -u admin:§ https://example.com",
        "curl -s \\\n --user 'admin:§' https://example.com",
        "CREATE USER a IDENTIFIED BY '§';",
        "requirepass §",
        "postgres://app:§@db:5432/shop",
        "redis://:§@cache",
        "app:§@tcp(db:3306)/shop",
        "jdbc:oracle:thin:scott/§@db",
    ],
    ("password", "swordfish"): [
        "POSTGRES_PASSWORD=§ docker compose up",
        "password: §",
        "password = §",
        'password="§"',
        "the password is §.",
        "密码是§，别外传",
        "amqp://a:§@mq",
        "密码是§然后登录",
    ],
    ("password", "Hello.World1"): ["DB_PASSWORD=§"],
    ("password", "testing"): ["DB_PASSWORD=§", 'password = "§"'],
    ("password", "my_db_pass"): ["password: §"],
    ("token", f"/{fake(12)}/{fake(13)}/{fake(11)}"): [
        "AWS_SECRET_ACCESS_KEY=§",
        "set access_key §",
    ],
    ("password", "p@ss/w0rd#1"): ["密码是§", "PASSWORD=§"],
    ("password", "p@ssw0rd"): ["mysql://root:§@db/shop"],
    ("password", "123456"): ["密码是§", "password: §", "the PIN is §"],
    ("password", "correct horse battery"): ['password = "§"', "the passphrase is '§'"],
    ("token", TOKEN): [
        "GITHUB_TOKEN=§",
        "adminToken: §",
        "aws_secret_access_key = §",
        '"clientSecret": "§"',
        "X-API-Key: §",
        "MAP_KEY=§",
        "https://example.com/send?access_token=§&a=1",
        "vault login --token §",
        "curl -H 'Authorization: Bearer §' host",
        '{"Authorization": "§"}',
        "用Bearer §请求",
        "the API key is §",
        "API key: §",
        "token是§别泄露",
        "密钥：§",
        "金鑰為§",
        "https://§@example.com/a.git",
        "curl https://example.com -u §:",
        "https://open.feishu.cn/open-apis/bot/v2/hook/§",
    ],
    ("token", UUID): ["api_key: §"],
    ("token", base64.b64encode(b"admin:opensesame").decode()): [
        "Authorization: Basic §",
        "send Basic § along",
    ],
    ("cookie", f"sid={fake(12)}; theme=dark"): ["Cookie: §", "curl -b '§' host"],
    ("phone", "138" + "00138000"): ["打§找我", "call §.", "手机号：§"],
    ("phone", "１３８００１３８０００"): ["电话§"],
    ("phone", "+86 138-0013-8000"): ["on § today"],
    ("phone", "+44 20 7946 0958"): ["on § today"],
    ("phone", "(415) 555-0132"): ["on § today"],
    ("phone", "010-66778899"): ["打§找我"],
    ("phone", "66778899"): ["电话：§", "phone number is §"],
    ("id-number", "11010519491231" + "002X"): ["我的是§请保密"],
    ("id-number", "078-05-" + "1120"): ["mine is §"],
    ("id-number", "A1234" + "56789"): ["身分證字號：§", "passport no. §"],
    ("card-number", "4" + "1" * 15): ["用§付款"],
    ("card-number", "4242 " * 3 + "4242"): ["pay with § now"],
    ("card-number", "622202" + "1234567890123"): ["银行卡号是§"],
    ("card-number", "GB82 WEST 1234 " + "5698 7654 32"): ["send to §."],
    ("address", "北京市朝阳区幸福路88号3栋201室"): ["家庭住址：§，谢谢", "我家住在§请保密"],
    ("address", "台北市大安區幸福路二段5號"): ["收件地址是§"],
    ("address", "12 Elm St. Apt 4, Springfield"): ["My home address is §. Thanks", "I live at §"],
    ("address", "12 Elm Street"): ['"address": "§"'],
    ("ip", "10.20.30.40"): ["服务器§上", "http://§:8080/a", "ssh root@§."],
    ("ip", "172.31.0.9"): ["host §"],
    ("ip", "192.168.1.7"): ["host=§"],
    ("ip", "fd12:3456:789a::1"): ["at [§]:80"],
}

MUST_STAY = [
    f"commit {fake(40, HEX)} and 9b1f3c2, sha256:{fake(64, HEX)}",
    f"session {UUID}, idempotency_key={fake(32, HEX)}, key: {UUID}",
    "2027-01-02T09:30:00Z, 1798882200, 1798882200123, 20270102093000, 0.13800138000",
    "version 10.2.0.1, v10.1.2.3, cudnn==10.3.0.86, Windows 10.0.19041.1, 版本号是10.1.0.2",
    "订单号 13800138000, order_id=4111111111111111, 202701021234567890, ORD-13800138000",
    "1234567890123456789 and 4111111111111112, GB00 WEST 1234 5698 7654 32",
    "127.0.0.1, 0.0.0.0, ::1, 8.8.8.8, 172.32.0.1, 10.0.0.0/8, fe12:1::1",
    'password = request.form["password"]',
    "password = os.environ.get('DB_PASSWORD')",
    "self.password = password",
    "password = new_password",
    "user, password = pair",
    "connect(\n    password=password\n)",
    "DB_PASSWORD=os.environ['A']",
    "密码是bcrypt加密的，use argon2id as the password hash",
    "connect(user=user, password=pw)",
    "{ password: hashedPassword, token: config.token }",
    "def login(password: str, token: Optional[str] = None, secret: bytes = b''):",
    "token: str",
    "max_tokens=800, token_count: 12345678, eos_token='</s>', token = 'identifier'",
    'print("password: " + name + "!")',
    'getpass("Password: ")',
    'fields = ["password", "email"]',
    '"password": "Password is required"',
    "password: '请输入密码'",
    "DB_PASSWORD=${DB_PASSWORD} TOKEN=$TOKEN API_KEY=<your-key> SECRET=your_secret_here",
    "password: ${{ secrets.DB_PASSWORD }}",
    "PASSWORD=\nUSER=app",
    "password: ********",
    "PASSWORD_FILE=/run/secrets/db PWD=/home/dev/app password_min_length = 12",
    "--- PASS: TestLogin2 (0.01s), bypass=cache1, pass: 12",
    "Access denied for user 'root' (using password: YES)",
    "key: order-list-index-v2",
    "the password is stored hashed",
    "The password is wrong. The password is required. The password is SHA-256 hashed.",
    "The password is 8-20 characters; about the password: it never leaves the server",
    "The token is valid for 3600 seconds; the key is order_id; see token/refresh2",
    "密码是加密存储的",
    "密碼是用bcrypt加密的，密码是MD5，密码是Redis里存的，密码为8-20位",
    "密钥是AES-256的，token是JWT",
    "the --password flag, --token $TOKEN, --password-stdin, --no-password host",
    "mysql -u root -p shop; mysql -P3306; mkdir -p a/b; docker run -p 80:80 -u 1000:1000 a",
    'mysql -p"$DB_PASSWORD"; curl -u "$USER:$PASS" host; redis-cli -a $AUTH',
    "echo $PASS | sudo -S ls; ALTER USER a IDENTIFIED BY '<new>'; requirepass is off",
    "sshpass -e ssh -p 22 a; zip -p a; keytool -storepass $P; openssl rsa -passin env:P",
    "Authorization: Bearer <token>, Bearer $TOKEN, Bearer authentication, Basic authentication",
    "Authorization: required. Cookie: missing; the cookie is HttpOnly",
    "postgres://user:password@db, http://localhost:3000/@vite/client, ssh://git@example.com/a",
    "amqp://a:${MQ_PASS}@mq, a:%s@tcp(db), sqlplus scott/$PW@db, https://hooks.slack.com/services/",
    "sk-learn-compatible-estimator-wrapper, task-" + fake(24) + ", ghp_" + "x" * 36,
    "eyJ is how a JWT starts",
    "NotificationDeliveryService.Events.RetryAfterTransientFailureHandler",
    "接口地址是 /api/orders，收货地址不能为空，内存地址 0x7ffe，the address is 12 bytes long",
    "phone: string, 手机号是11位, card: 12, passport 2027",
    f"The file starts with {fence('BEGIN')} and ends with {fence('END')}.",
    "private int count; </private>",
]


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


def test_every_rule_has_a_sample():
    for rule in (*engine._RULES, *personal.NUMBER_RULES):
        assert any(list(rule.spans(text, text.lower())) for text in SAMPLES), rule._pattern


@pytest.mark.parametrize(
    "key",
    [
        f"{fence('BEGIN')}\n{KEY_BODY}\n{fence('END')}",
        f"{fence('BEGIN', '')}\n{KEY_BODY}\n{fence('END', '')}".replace("\n", "\\n"),
        f"{fence('BEGIN')}\nProc-Type: 4,ENCRYPTED\n\n{KEY_BODY}",
        f"{fence('BEGIN', 'OPENSSH ')}\n{KEY_BODY}",
        f"{fence('BEGIN')}\n{KEY_LINES[0][:9]}",
        f"{fence('BEGIN')}\n     2\t{KEY_LINES[0]}\n     3\t{KEY_LINES[1]}",
        f"{KEY_BODY}\n{fence('END')}",
        f"{KEY_BODY}\n{fence('END')}".replace("\n", "\\n"),
        "MIIEow" + f"IBAAK{KEY_BODY}",
    ],
    ids=lambda key: f"{len(key)}-characters",
)
def test_private_keys(key):
    assert redact(f"看这个。{key}\nIs it right?") == "看这个。[redacted:private-key]\nIs it right?"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <private>b\nc</private> d <PRIVATE>e</PRIVATE>", "a § d §"),
        ("a <private>b <private>c</private> d</private> e", "a § e"),
        ("a <private>b\nc", "a §"),
    ],
)
def test_private_passages(text, expected):
    assert redact(text) == expected.replace("§", "[redacted:private]")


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


def test_custom_patterns_leave_markers_alone():
    once = redact("host 10.1.2.3", [r"\S+"])
    assert once == "[redacted:custom] [redacted:ip]"
    assert redact(once, [r"\S+", "redacted", "z*"]) == once


def test_a_slow_pattern_fails_closed(monkeypatch):
    monkeypatch.setattr(custom, "_SECONDS", 0.02)
    with pytest.raises(CmhError, match=r"'\(a\|aa\)\+\$' ran out of time"):
        redact("a" * 80 + "!", ["(a|aa)+$"])


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        ("(a", "not valid: missing"),
        ("a*", "matches the empty text"),
        ("((a{999}){999}){999}", "repeats too many times"),
        ("(?x)(a{999}) {9 9 9}", "repeats too many times"),
        ("a" * 1001, "longer than"),
        ("(?R)", "calls itself or a group"),
        ("x|((?1)a)", "calls itself or a group"),
    ],
    ids=["syntax", "empty", "nested", "verbose", "long", "recursive", "call"],
)
def test_faulty_patterns_are_named(pattern, fault):
    with pytest.raises(CmhError, match=fault):
        check_pattern(pattern)


def test_an_optional_bracket_is_no_call():
    assert redact("dial (0123", [r"(\(?0)\d+"]) == "dial [redacted:custom]"


def test_a_sound_pattern_passes_and_works():
    pattern = r"(?i)acme(-[0-9a-f]{4}){2}-\p{Han}{2,8}"
    check_pattern(pattern)
    assert redact("见ACME-12ab-34cd-机密", [pattern]) == "见[redacted:custom]"


def test_the_regex_module_loads_only_for_custom_patterns():
    code = (
        "import sys, claude_mem_hooks.redaction as r; r.redact('a'); print('regex' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env={}) == "False\n"


def test_megabytes_of_awkward_text():
    """A rule that is not linear would never finish this."""
    units = ["a", "1", " ", "eyJ", "sk-", "://a:", 'pwd="\\', "mysql ", "10.", "密码", "1-", "a.b"]
    units += ["token=$", "-----BEGIN ", "curl -u ", "地址", "\\n", "echo ", "Bearer ", "<private"]
    text = "\n".join(unit * (250_000 // len(unit.encode())) for unit in units)
    assert redact(f"{text}\n密码是{PASSWORD}").endswith("\n密码是[redacted:password]")


pieces = st.sampled_from([*SAMPLES, *MUST_STAY, *" \n\"'=:@", "password", "密码是", "Bearer "])


@seeded
@given(st.lists(pieces | st.text(max_size=4), max_size=6).map("".join))
def test_redacting_twice_changes_nothing(text):
    once = redact(text)
    assert redact(once) == once


@seeded
@given(st.sampled_from(API_KEYS), st.text(st.characters(min_codepoint=0x4E00), max_size=5))
def test_no_neighbour_outside_ascii_hides_a_key(key, neighbour):
    assert key not in redact(neighbour + key + neighbour)
