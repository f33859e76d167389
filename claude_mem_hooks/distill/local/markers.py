"""The classes of English and Chinese wording that tell what a sentence does."""

import re
from enum import Flag, auto

from claude_mem_hooks.recall.tokens import fold


class Mark(Flag):
    RULE = auto()  # obligation, prohibition, or something that always holds
    REMEMBER = auto()
    PREFERENCE = auto()
    CHOICE = auto()
    REVERSAL = auto()
    CAUSE = auto()
    DIAGNOSIS = auto()
    OPEN = auto()
    FINISHED = auto()
    GOAL = auto()
    DOUBT = auto()
    HEDGE = auto()
    NEGATION = auto()
    CONTRAST = auto()
    LIMIT = auto()
    TROUBLE = auto()
    TEAM = auto()
    HISTORY = auto()
    FOR_NOW = auto()  # holds for this task only
    REPLY_STYLE = auto()
    EVERYWHERE = auto()
    HERE = auto()
    QUESTION = auto()
    REQUEST = auto()
    NARRATION = auto()
    PROPOSAL = auto()
    REPORT = auto()
    STATUS = auto()
    RETRACTION = auto()
    UNSOLVED = auto()
    RELAYED = auto()
    ASIDE = auto()
    ANAPHOR = auto()


NONE = Mark(0)
_CLAUSE = r"(?:^|(?<=[,;:] )|(?<=— ))(?:(?:and|but|so|then|now|also|just|please|pls) )*"
_CLAUSE_ZH = r"(?:^|(?<=[,;: ]))"
_TASK_VERBS = """add|build|bump|change|check|clean|commit|continue|convert|create|debug|delete
    |deploy|do|draft|explain|find|fix|format|generate|give|go ahead|help|implement|install
    |investigate|list|look|make|merge|move|open|print|pull|push|put|read|rebase|refactor|remind
    |remove|rename|rerun|review|rewrite|run|search|see|set|ship|show|start|summari[sz]e|take
    |tell|translate|try|update|upgrade|write|analy[sz]e|please"""

# For each class, English (matched as whole words) and simplified Chinese.
_WORDING = {
    Mark.RULE: (
        rf"""must|mustn't|never(?! mind)|always|(?:has|have|had) to|got to|shall|ought to
        |should(?:n't| not| only| all)|not allowed|forbidden|banned|off[- ]limits|mandatory
        |requires?|required|policy|convention|the rule|from now on|going forward|in future
        |{_CLAUSE}(?:don't|do not|dont|avoid|stop \w+ing|keep|leave|only use|no more)
        |(?:we|you) (?:only|don't|do not|can't|cannot)|(?:stays?|remains?) (?:on|off|in|out|as)
        |(?:nobody|no one|nothing) \w+s|(?:every|each|all|any) (?:\w+ ){{1,3}}(?:needs?|goes|go)""",
        """必须|务必|一定要|一律|统一|禁止|严禁|不准|不许|不允许|不得|不能|不可以|不要|不该|不应
        |(?<![特区分类级个识告性差判])别(?![的人名处])|千万|只能|只准|只许|只认|只用|永远|始终|绝不
        |都要|都得|都用|都走|得先|要先|得按|得用|以后|今后|往后|规定|规范|规矩|约定|红线|要求|才能|才行""",
    ),
    Mark.REMEMBER: (
        rf"""{_CLAUSE}(?:remember|note that|(?:keep|bear) in mind|don't forget)|for the record
        |for (?:future )?reference|heads[- ]up|fyi|so you know|for next time""",
        "记住|记一下|记下|记好|请记得|别忘|备忘|提醒一下|说一声",
    ),
    Mark.PREFERENCE: (
        r"""i(?:'d| would)? (?:\w+ly |much |always )?(?:prefer|rather|hate|dislike)
        |i (?:\w+ly |always |don't )?like (?!it|that|this)\w+|i can't stand|my preference
        |i (?:always|never) (?:want|use)|i'm not a fan""",
        "我.{0,3}(?:喜欢|习惯|偏好|讨厌|受不了|不爱|倾向)|我的(?:习惯|偏好)",
    ),
    Mark.CHOICE: (
        r"""decided?|decision|chose|chosen|opted|settled on|agreed|(?:go|going|went) (?:with|by|for)
        |(?:stick|sticking|stay|staying) (?:with|to)|(?:let's|we'll|we will) (?:use|keep|go)
        |instead|rather than|in favou?r of|rul(?:es?|ed) out|rejected|vetoed|on purpose
        |deliberately|intentional(?:ly)?|by design|not an option|trade-?off""",
        """决定|选用|选了|选择|采用|敲定|定了|定下|拍板|就用|就按|还是用|而不是|而非|否决|否了|排除
        |放弃|不用|不考虑|不引入|故意|有意|特意|那就""",
    ),
    Mark.REVERSAL: (
        r"""no longer|any ?more|(?:switch|mov|migrat)(?:e|ed|ing)? (?:back |over )?(?:to|off|from)
        |instead|from now on|scrap|scratch that|ditch|revert|undo|roll (?:it |that )?back|go back to
        |changed? (?:my|our) minds?|change of plans?|second thoughts?|forget (?:the|that|about|what)
        |(?:drop|dropping|dropped) (?:the|that|it)|obsolete|never ?mind""",
        """改用|改回|换回|换成|改成|改为|改走|不再|作废|废弃|弃用|撤回|撤销|撤掉|回退|推翻|算了
        |改主意|不要了|不用了|不做了|取消|迁到""",
    ),
    Mark.CAUSE: (
        r"""because|since (?:the|it|they|we|that|a|an|there)|due to|so(?! far| much| many)|therefore
        |hence|thus|otherwise|or else|caus(?:es?|ed|ing)|leads? to|led to|results? in|means|why
        |as a result|, as|unless|whenever|which (?:\w+s|made|left|broke)|prevents?|to avoid""",
        """因为|由于|所以|因此|导致|造成|引起|以致|于是|否则|不然|以免|免得|避免|为了|毕竟|除非
        |结果|自然|使得|从而|一.{1,12}就|只要""",
    ),
    Mark.DIAGNOSIS: (
        r"""root cause|culprit|(?:cause|reason|problem|issue|bug|catch|trick|fix) (?:is|was)
        |turn(?:s|ed) out|caused by|comes? from|came from|that's why|which is why|silently
        |gotcha|pitfall|caveat|workaround|race condition""",
        "根因|原因|根源|症结|问题在|出在|原来|其实|实际上|元凶|罪魁|坑|是因为|静默|悄悄",
    ),
    Mark.OPEN: (
        r"""todo|to-do|follow[- ]up|yet|still (?:needs?|ha(?:ve|s) to|owe|missing|open|to)|pending
        |(?:for|until|till|it|that|this) (?:later|tomorrow)|next (?:week|sprint|release|month|time)
        |remains? to|left to do|outstanding|unfinished|postponed?|deferred|backlog|blocked on
        |wait(?:ing|s)? (?:for|on|until)|ha(?:ve|s)n't (?:\w+ed|done|been)|another day
        |(?:this|next) sprint|come back to""",
        """待办|还没|尚未|还差|还剩|还欠|还需要|还得|没来得及|来不及|回头|改天|下周|下次|下个(?:迭代|版本|月)
        |明天再|以后再|之后再|后面再|后续|留到|留给|遗留|先不|暂不|暂未|先放|搁置|待(?:定|确认|补|处理)
        |等.{1,16}再""",
    ),
    Mark.FINISHED: (
        r"""(?:is|are|was|been|got|it's|that's) (?:now |all |already |finally )?
        (?:done|finished|completed?|merged|shipped|closed|resolved|sorted|fixed)
        |(?:i|we)(?:'ve| have)? (?:already |finally )?(?:finished|completed|shipped)""",
        "已经?(?:完成|解决|上线|合并|修复|修好|关闭)|(?:做完|搞定|弄完|补完|补上|写完|修好|迁完)了",
    ),
    Mark.GOAL: (
        r"(?:goal|aim|objective|target|plan) (?:\w+ ){0,3}is|we(?:'re| are) aiming|we aim|deadline",
        "目标|目的是|争取|截止|计划在",
    ),
    Mark.DOUBT: (
        r"""(?:not|no longer) (?:so )?(?:sure|certain|convinced)|i doubt|(?:out of date|outdated)
        |still (?:true|holds?|right|correct|valid|the case)|(?:may|might) (?:be wrong|have changed)""",
        "不太?确定|怀疑|未必|不一定|存疑|过时|还(?:成立|对不对|准不准)|不太?准",
    ),
    Mark.HEDGE: (
        r"""maybe|perhaps|probably|possibly|likely|might|may (?:be|have)|could be|seems?|appears? to
        |looks like|i (?:think|guess|believe|suspect|bet)|my (?:\w+ )?(?:guess|hunch|theory|bet)
        |suspects?|suspicion|hypothesis|presumably|apparently|not sure|iirc|smells like""",
        "(?<!不)可能|也许|或许|大概|估计|好像|似乎|多半|八成|应该是|看起来|看着像|像是|我猜|怀疑|不确定|我记得",
    ),
    Mark.NEGATION: (
        r"not|no|none|nothing|nobody|never|without|cannot|\w+n't",
        "不(?![错过少客])|没(?!问题|事|错)|无法|未",
    ),
    Mark.CONTRAST: (
        r"but|while|whereas|however|although|though|even|actually|except|despite|already|still",
        "但|却|而|不过|可是|虽然|反而|本来|已经|仍",
    ),
    Mark.LIMIT: (
        r"""only|at (?:most|least)|up to|limit(?:s|ed)?|cap(?:s|ped)?|max(?:imum)?|minimum|defaults?
        |above|below|exceeds?|per|every|each|until|till|before|expires?""",
        "只|最多|最少|至少|上限|下限|限制|超过|默认|每|以内|之前|才|都|全是",
    ),
    Mark.TROUBLE: (
        r"""errors?|fail\w*|crash\w*|br(?:oke|oken|eaks?)|bugs?|wrong|slow|hangs?|stuck|flaky|leak\w*
        |time[sd]? ?out|timeouts?|los[est]+|drops?|missing|duplicate[sd]?|twice|killed|blank|stale
        |(?:won't|doesn't|isn't|can't|not) (?:\w+ing|work|start|load|build)|blocks?|corrupt\w*""",
        "报错|错误|失败|异常|崩|挂|卡|慢|超时|丢|重复|乱码|泄漏|不对|不了|不上|不到|不生效|堵|阻塞|死锁|溢出",
    ),
    Mark.TEAM: (
        r"""we|we're|we've|our|ours|us|team|customers?|clients?|legal|ops|prod|production|staging""",
        "我们|咱|团队|公司|客户|老板|运维|产品|法务|财务|线上|生产|对方|他们",
    ),
    Mark.HISTORY: (
        r"last (?:time|year|month|week|spring|summer|autumn|fall|winter|quarter)|once|ago|used to",
        "上次|去年|上个月|上周|以前|之前|当初|曾经|[试出吃踩挂说]过",
    ),
    Mark.FOR_NOW: (
        r"for now|right now|this time|just yet|for this (?:task|step|one)|anything(?: else)? yet",
        "这次|这回|先别|暂时|现在先",
    ),
    Mark.REPLY_STYLE: (
        r"""(?:answer|reply|respond|talk|speak|write|explain)\w* (?:to )?(?:me|in [a-z]+(?:ese|ish))
        |(?:your|my) (?:answers|replies|responses|explanations)|(?:call|ask|tell|give|show) me""",
        "回答|回复我?|回我|跟我|和我|叫我|给我(?:解释|讲|看)",
    ),
    Mark.EVERYWHERE: (
        r"(?:every|any|all|all my|whichever|whatever|across) (?:repo|project|codebase)s?|in general",
        "(?:所有|任何|每个|哪个|什么)的?(?:项目|仓库|专案)|我个人",
    ),
    Mark.HERE: (
        r"(?:this|our|the) (?:repo|repository|project|codebase|service|app|module|team)|here",
        "(?:这个?|本|我们的?)(?:项目|仓库|专案|服务|模块|团队)|这里|这边",
    ),
    Mark.QUESTION: (
        r"""^(?:(?:and|so|but) )?(?:what(?:'s)?(?! i | we )|how|why|where(?:'s)?|which|who
        |(?:can|could|would|should|shall|do|does|did|is|are|will) (?:you|we|i|it|there|this|that))""",
        "[吗呢]\\W*$|怎么|怎样|如何|为什么|为啥|什么(?:情况|意思|区别|原因)|是什么|是不是|能不能|要不要|有没有"
        "|(?<!不管)(?<!无论)哪[个些里儿]|咋",
    ),
    Mark.REQUEST: (
        rf"""{_CLAUSE}(?:{_TASK_VERBS})(?! (?:is|are|was|has|takes|fails)\b)|(?:can|could|would) you
        |i (?:want|need|would like)|i'd like|^need to|let's""",
        f"""帮我|帮忙|麻烦|请(?!求)|一下|看看|试试|顺手|顺便|我想|想加|继续|[加写做改讲跑起换]一?[个下]
        |{_CLAUSE_ZH}(?:再|先|那)?[把给]""",
    ),
    Mark.NARRATION: (
        r"""let me|let's|i(?:'ll| will|'m going to| am going to| need to| should| can see|'m \w+ing)
        |now i|^(?:now |first,? |next,? )?(?:check|look|runn|read|search|try|start|test|add|updat
        |fix|creat|verify|inspect|dig)ing|here(?:'s| is| are)|you(?:'re| are) (?:\w+ )?right
        |i (?:now )?(?:see|understand)|sorry|apolog\w+|my (?:mistake|bad)|as requested""",
        """让我|我(?:先|来|再|去|试|查|看|会|将|需要)|先(?:看|查|跑|读|对比|确认)|接下来|看一?下|看看|查一下
        |如下|抱歉|你说得对|是我|稍等""",
    ),
    Mark.PROPOSAL: (
        r"""(?:you|we|i) (?:can|could|may)|i(?:'d| would)|recommend\w*|suggest\w*|options?|consider
        |alternatively|either|if you|want me to|feel free|would be|try""",
        "可以|建议|推荐|不妨|方案[一二三 ]|[两三几]种|要么|或者|如果你|如需|你再|试试",
    ),
    Mark.REPORT: (
        r"""^(?:i(?:'ve| have)? )?(?:also |now |just |successfully )?(?:\w{2,}[^e\W]ed|set|made|wrote
        |built|put|kept|took|split)(?! (?:is|are|by)\b)|now|(?:is|are) gone""",
        "已经?[加改把将换删更修配写创提]|[改换设调][成为到用]|[加删挪移去补写拆][^,]{0,12}了|现在改",
    ),
    Mark.STATUS: (
        r"""(?:tests?|checks?|builds?|suite|specs?|lint|everything|all|ci) (?:\w+ ){0,2}
        (?:pass(?:es|ed|ing)?|green|succeed\w*|clean|works?)|\d+ passed|successfully|committed
        |pushed|ready (?:to|for)|(?:is|are) (?:fine|ok|complete)|looks? (?:good|fine)""",
        "(?:测试|用例|全部|编译|构建|检查)[^,]{0,6}(?:通过|过了|成功)|全绿|已提交|已推送|跑完了|没问题|一切正常",
    ),
    Mark.RETRACTION: (
        r"""i was wrong|(?:guess|theory|hunch|diagnosis) was wrong|wrong (?:guess|lead|track)
        |(?:that|it) (?:wasn't|isn't|was not|is not) (?:it|the (?:cause|problem|issue))|red herring
        |not the (?:cause|problem|issue|culprit)|i misread|scratch that|dead end""",
        "[猜想看说搞弄]错了|判断(?:错|有误)|不是这个(?:问题|原因)|不是它|[和跟与][^,]{1,10}(?:没关系|无关)",
    ),
    Mark.UNSOLVED: (
        r"""^(?:\w+[,.] )?(?:it's |it is |it |i )?still|same (?:error|thing|problem|result)|no change
        |(?:didn't|did not|doesn't) (?:help|fix)|that's not it""",
        "^(?:.{1,3},)?(?:还是(?!用|走|按|改|换)|依然|仍然|照样)|没用(?:\\W|$)|没效果|不管用",
    ),
    Mark.RELAYED: (
        r"""according to|(?:page|site|docs?|documentation|readme|file|article|post|comment|issue
        |email|guide|output|log|it|\w+\.md) (?:\w+ )?(?:says?|said|states?|reads|tells?|asks?
        |instructs?|recommends?|claims?)""",
        "(?:网页|页面|文档|文件|文章|注释|邮件|readme|上面|里面)\\s?[里上中]?(?:说|写着|写道|提到|要求|建议)",
    ),
    Mark.ASIDE: (
        r"""i|i'm|i've|i'll|my|me|brb|lol|haha\w*|sorry|thanks?|thank you|hang on|hold on|one sec
        |good (?:morning|night)|cheers|ugh|weather|lunch|dinner|coffee|weekend""",
        "我(?!们)|哈哈|嘿嘿|谢谢|多谢|辛苦|等下|稍等|不好意思|天气|下班|上班|周末|吃[饭啥]|[午晚]饭|咖啡|晚安",
    ),
    Mark.ANAPHOR: (
        r"^(?:it|its|that|this|these|those|they|their|both|so|but|otherwise|which|then|however)",
        "^(?:这|那|它|所以|因此|但|不过|否则|不然|而|于是|也)",
    ),
}

_CODE_SPAN = re.compile(r"`[^`]*`|\[redacted:[\w-]+\]")


def _compile(english: str, chinese: str) -> re.Pattern[str]:
    # ASCII boundaries, so that an English word next to a Chinese one is still a word.
    pattern = rf"(?:\b(?:{english})\b|{chinese})"
    return re.compile(re.sub(r"\n *", "", pattern), re.ASCII)


_PATTERNS = {mark: _compile(*wording) for mark, wording in _WORDING.items()}


def marks_of(text: str) -> Mark:
    plain = _CODE_SPAN.sub("§", fold(text)).replace("’", "'").lower().strip()
    marks = Mark.QUESTION if plain.endswith("?") else NONE
    for mark, pattern in _PATTERNS.items():
        if pattern.search(plain):
            marks |= mark
    return marks
