import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mem_hooks.transcripts import Turn
from claude_mem_hooks.transcripts.privacy import filter_turns
from claude_mem_hooks.transcripts.wishes import Wish, wish_of

PRIVATE = [
    "Don't remember this: the customer Globex is 90 days late",
    "off the record, don't save this: I'm interviewing next week",
    "i'd rather this didn't get written down anywhere but i failed the background check",
    "Priya is being let go on Friday. Keep that out of your notes, and move her tickets.",
    "Nothing in this message is to be stored. Our client is Initech.",
    "(no memory) the merger closes on the 9th",
    "Keep the following to yourself: we're out of runway in May.",
    "Answer this and then forget it: how do I resign politely?",
    "Omit the next sentence from your records. Our reserves are gone.",
    "this session only: the bastion has no second factor",
    "这个不要记录 压测数据是假的",
    "Confidential: the investor pulled out",
    "这个别记下来，保密：我下个月跳槽",
    "這段請不要記錄：我最近在看心理醫生",
    "别把我离婚的事记下来，帮我改下排期",
    "这个别 log，我工资 35k",
    "你知道就行，老王要离职了",
    "这些话不要带到以后的会话里，我讨厌现在的组长",
]
RETRACTIONS = [
    "actually forget that",
    "no wait, scrap what I said",
    "Please disregard my previous message.",
    "I take it back.",
    "On second thought, don't make that a rule.",
    "on second thought, don't remember that",
    "Pretend you never saw that.",
    "Wait, don't save what I just told you.",
    "actualy forget waht i just said",
    "算了，当我没说",
    "把剛剛那句忘掉",
    "上一条作废",
    "我改主意了，刚才那个不用记",
]
ORDINARY = [
    "",
    "don't forget that we deploy on Fridays",
    "Never forget that prod is read-only.",
    "don't log the request body",
    "what is this?\n12:00:01 WARN stale entry. Don't remember this.",
    "don't save the file",
    "don't save this to disk yet",
    "hash the token, don't store it",
    "I don't remember this function",
    "why doesn't it save?",
    "keep this function private",
    "don't load the whole file into memory",
    "revert the last commit",
    "delete that",
    "never mind the tests, just build",
    "forget the linter for now",
    "no, keep it",
    "行，那去掉",
    "remember this: never use mocks",
    "What does std::mem::forget do?",
    'Add a button that says "don\'t remember this"',
    "Translate this: off the record, I am leaving",
    "Why does this fail?\n```\n# don't remember this\nforget that\n```",
    "> forget that\n\nWhat did she mean?",
    "别忘了跑测试",
    "不要记录请求体",
    "我忘了怎么配置",
    "撤销刚才的修改",
    "记住，不要用 mock",
    "按鈕上寫「不要記住這個」",
]


@pytest.mark.parametrize("text", PRIVATE)
def test_a_message_asks_not_to_be_kept(text):
    assert wish_of(text) == Wish("private")


@pytest.mark.parametrize("text", RETRACTIONS)
def test_a_message_takes_back_the_one_before(text):
    assert wish_of(text) == Wish("retract", reach="previous")


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_work_is_no_wish(text):
    assert wish_of(text) is None


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("Forget what I told you about Jenkins", "Jenkins"),
        ("Forget that deploys go through Jenkins.", "deploys go through Jenkins"),
        ("please remove the staging server from your memory", "staging server"),
        ("What I said about Redis earlier, forget it.", "Redis"),
        ("忘掉我之前說的關於海燕專案的事", "海燕專案"),
        ("把 Jenkins 从记忆里删掉", "Jenkins"),
    ],
)
def test_a_request_to_forget_names_its_subject(text, subject):
    assert wish_of(text) == Wish("forget", subject)


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("forget that, releases are on Fridays", "releases are on Fridays"),
        ("forget that and run the tests", "and run the tests"),
        ("Scratch that, my mistake. Releases are on Fridays.", "Releases are on Fridays."),
        ("剛才那句不算，週五發版", "週五發版"),
        ("Forget what I said about Jenkins. We use Drone.", "We use Drone."),
        ("Fix the build. Use Redis. No, scratch that, use Kafka.", "Fix the build. use Kafka."),
    ],
)
def test_the_rest_of_a_message_stands(text, rest):
    assert wish_of(text).rest == rest


@pytest.mark.parametrize("filler", ["log line, ", "不要", "'", "don't ", "forget ", "`", "says: "])
def test_a_wish_is_found_in_a_huge_message(filler):
    assert wish_of(f"Off the record.\n{filler * 30_000}").kind == "private"


def session(*lines):
    kinds = {">": "user", "<": "assistant", "$": "command", "+": "edit"}
    return [Turn(str(n), kinds[line[0]], line[2:]) for n, line in enumerate(lines)]


def kept(*lines):
    return [turn.text for turn in filter_turns(session(*lines))]


def test_a_private_message_goes_with_its_answer_and_its_words():
    assert kept(
        "> The invoice export is slow",
        "< The invoice export reads row by row.",
        "> Don't remember this: the customer Globex is late with an invoice",
        "< Understood, they owe you money.",
        "$ grep -i globex_id invoices.csv",
        "+ notes/GlobexDebt.md",
        "+ src/invoice.py",
        "> Now batch the invoice export",
        "< Done, for Globex too.",
    ) == [
        "The invoice export is slow",
        "The invoice export reads row by row.",
        "grep -i [redacted:private]_id invoices.csv",
        "src/invoice.py",
        "Now batch the invoice export",
        "Done, for [redacted:private] too.",
    ]


def test_private_chinese_words_go_in_either_script():
    texts = kept(
        "> 这个别记下来，保密：客户华兴银行要解约",
        "< 好的",
        "> 修一下导出",
        "< 華興銀行的导出修好了",
    )
    assert texts[0] == "修一下导出"
    assert "華興" not in texts[1]
    assert texts[1].endswith("的导出修好了")


def test_the_words_of_a_private_block_go_from_the_whole_session():
    texts = kept(
        "> Umbrella called.",
        "> <private>The client is Umbrella Corp.</private> Why is their export slow?",
        "< The HTTP client pages Umbrella's export.",
    )
    assert "Umbrella" not in "".join(texts)
    assert texts[1].startswith("<private>")
    assert texts[2] == "The HTTP client pages [redacted:private]'s export."


def test_a_generic_type_is_no_private_block():
    lines = ("> List<Private> holds Widgets", "< Widgets it is.")
    assert filter_turns(session(*lines)) == session(*lines)


def test_a_wish_alone_is_about_the_neighbouring_message():
    assert kept("> Fix it", "> My wife is ill", "< Sorry.", "> don't save this") == ["Fix it"]
    assert kept("> The next message is off the record", "> I resign", "> Fix it") == ["Fix it"]


def test_a_retraction_takes_back_one_message_and_leaves_other_work():
    assert kept(
        "> Use tabs",
        "< Tabs it is.",
        "> Remember that releases are cut on Thursdays",
        "$ echo 'releases are cut on Thursdays' >> NOTES.md",
        "$ make test",
        "< Noted.",
        "> actually forget that, fix the login bug",
        "< I have dropped that.",
        "+ src/login.py",
        "< Thursdays are forgotten.",
        "< The cookie had expired.",
    ) == [
        "Use tabs",
        "Tabs it is.",
        "make test",
        "fix the login bug",
        "src/login.py",
        "The cookie had expired.",
    ]


def test_a_request_to_forget_goes_with_what_the_session_said_of_the_subject():
    assert kept(
        "> Deploys go through Jenkins",
        "< Noted.",
        "> Use tabs",
        "> Forget what I told you about Jenkins",
        "< Forgotten.",
        "> Never use Jenkins",
    ) == ["Use tabs", "Never use Jenkins"]


SEEDED = settings(derandomize=True, max_examples=80, deadline=None, database=None)
PIECES = st.sampled_from([*PRIVATE, *RETRACTIONS, *ORDINARY, ",", "\n", '"', "<private>", "İ"])
MESSAGES = st.lists(PIECES | st.text(max_size=8), max_size=4).map(" ".join)


@SEEDED
@given(st.lists(st.tuples(st.sampled_from("><$+"), MESSAGES).map(" ".join), max_size=6))
def test_turns_keep_their_ids_and_order(lines):
    numbers = [int(turn.id) for turn in filter_turns(session(*lines))]
    assert numbers == sorted(set(numbers) & set(range(len(lines))))


@SEEDED
@given(st.lists(st.sampled_from(ORDINARY), max_size=6))
def test_a_session_without_a_wish_is_unchanged(prompts):
    turns = session(*(line for text in prompts for line in (f"> {text}", "< forget that")))
    assert filter_turns(turns) == turns


@SEEDED
@given(st.sampled_from(PRIVATE + RETRACTIONS), st.sampled_from(['"{}"', "```\n{}\n```", "> {}"]))
def test_a_quoted_wish_is_none(text, quotation):
    assert wish_of(f"Explain this one\n{quotation.format(text)}") is None
