"""Tell it something in a short session, and `local` makes a card of it."""

import pytest

from claude_mem_hooks.distill.local import extract
from claude_mem_hooks.distill.triage import why_not_worth
from distilling.local.turns import assistant, edit, user

TOLD = """\
订单号是雪花算法生成的
The staging database is on port 6543
use tabs
Use pnpm
用 pnpm
缩进用 tab
Invoices are numbered per tenant
The API lives in services/gateway
Deploys are done with Ansible
The port is fixed at 8080
Timestamps are stored in UTC
Alice owns the billing module
测试环境的数据库端口是 6543
前端用的是 Vue 3
日志保留三十天
金额单位是分
发布分支叫 release
部署脚本在 ops/deploy.sh
Errors are reported to Sentry
Failed jobs go to the dead-letter queue
The request timeout is 30 seconds
超时时间是 30 秒
错误码定义在 errors.go 里
No semicolons
tabs, not spaces
Run the tests with make check
Write commit messages in English
Put migrations in db/migrate
测试用 make check 跑
提交信息写英文
Prefer composition over inheritance
The main branch is called trunk
We use Postgres 16
Our CI runs on Buildkite
I use fish as my shell
我用的是 zsh
Python 3.9 is the oldest version we support
The default branch is develop
The admin panel is at /backoffice
Just so you know, feature flags live in LaunchDarkly
hey, the staging database is on port 6543. thanks!
The staging database is on port 6543. Can you write the connection config?
订单号是雪花算法生成的，帮我写个解析函数
The search index is rebuilt every night at 2
Build artifacts go to S3
Review happens on Gerrit
消息队列是 RocketMQ
这个服务不支持 IPv6
The legacy importer is deprecated
Coffee orders sync to the POS every minute
The weather feed comes from NOAA
快递单号最长 32 位
Use 4 spaces for indentation
Please use British spelling
请用 black 格式化代码
Don't use lodash
The migration to Postgres 16 is done
Redis 只做缓存
Tests need Docker running
Config is in YAML
Migrations should be reversible
We're on Node 22
I'm on Windows with WSL
DB port = 6543
Logs are shipped to Loki
灰度比例 5%
每周四发版
会员积分一年过期
我们不用 ORM
變數命名用駝峰""".splitlines()
NOT_TOLD = """\
hello there
thanks, that's all
ok
good morning!
今天天气真好
你好
好的谢谢
I'm back
just testing
test
nice work
that looks great
The build is broken
it crashes on startup
登录页报错了
页面打不开
make the button blue
fix the typo in README
run the tests
commit this
the copyright year is 2025, update it
The title says Welcom. Fix it.
按钮是红色的，改成蓝色
what time is it?
how do I use tabs in vim
write me a haiku about autumn
continue
继续
never mind
I had pizza for lunch
my cat is asleep
It's Friday at last
今天周五了
you are awesome
你真厉害
Python is a great language
are you there
在吗
use the Explore agent to find the login code
Use the Bash tool to list files
rename foo to bar
git status
ls -la
npm test
bump the version to 1.2.3
see you tomorrow
明天见
Don't change anything yet, just read the file
Only answer with the number. What is 2+2?
Spawn a background bash, an async agent, and a todo task; then poll each.
Read main.py and don't edit anything
Reply with exactly OK
say hi
hmm interesting
先别改代码，看看这个函数
long day today
the meeting ran late
Tabs or spaces
CI is red
the padding is too big
the file is attached
页面是空白的
用一句话解释闭包
用 Python 写个冒泡排序
Use Python to reverse a string
2+2""".splitlines()
REPLIES = [
    "OK.",
    "Thanks for letting me know. I will take that into account in the work that follows, and you "
    "can tell me whenever there is something that you would like me to start on next.",
]


def facts(*turns):
    return [] if why_not_worth(turns) else extract(turns).facts


@pytest.mark.parametrize("reply", REPLIES, ids=["curt", "wordy"])
def test_a_statement_leaves_one_fact_and_a_request_or_a_remark_none(reply):
    counts = {said: len(facts(user(said), assistant(reply))) for said in TOLD + NOT_TOLD}
    assert counts == dict.fromkeys(TOLD, 1) | dict.fromkeys(NOT_TOLD, 0)


@pytest.mark.parametrize(
    ("said", "kind", "text"),
    [
        ("use tabs", "constraint", "use tabs."),
        ("I use fish as my shell", "preference", "I use fish as my shell."),
        ("Deploys are done with Ansible", "fact", "Deploys are done with Ansible."),
        ("订单号是雪花算法生成的，帮我写个解析函数", "fact", "订单号是雪花算法生成的。"),
    ],
)
def test_what_becomes_of_it(said, kind, text):
    [fact] = facts(user(said))
    assert (fact.type, fact.text, fact.relation) == (kind, text, "new")


def test_each_of_a_list_of_facts_is_kept():
    names = ["billing", "search", "mail", "auth", "cart", "media", "audit", "geo", "sms", "feed"]
    lines = [f"- The {name} service is on port {7000 + n}" for n, name in enumerate(names)]
    found = facts(user("\n".join(lines)), assistant("Noted."))
    assert sorted(fact.text for fact in found) == sorted(f"{line[2:]}." for line in lines)


def test_a_fact_counts_also_when_the_assistant_acts_on_it():
    [fact] = facts(user("The staging database is on port 6543"), edit("config.yaml"))
    assert fact.files == ["config.yaml"]


def test_a_remark_on_a_general_answer_is_no_project_fact():
    asked = [user("what is a rebase?"), assistant("It replays commits.")]
    assert not facts(*asked, user("so rebasing rewrites history"), assistant("Yes."))


def test_the_orders_of_a_long_brief_end_with_its_task():
    brief = (
        "Build a settings page with a form for the display name and the avatar. Add a preview "
        "beside the form and a save button under it. The preview must update while typing. "
        "Don't touch the header component. Write a short summary of the work at the end. "
    )
    work = [edit(f"src/{name}.tsx") for name in "abc"]
    assert not facts(user(brief), *work)
    [rule] = facts(user(f"{brief}\nNever commit generated files."), *work)
    assert (rule.type, rule.text) == ("constraint", "Never commit generated files.")


def test_a_finding_after_a_compaction_needs_no_prompt_of_its_own():
    assert facts(assistant("The root cause is that `flush_rows` waits on the reader's lock."))
