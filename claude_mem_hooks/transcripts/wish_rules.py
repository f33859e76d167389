"""The wordings that `wishes.py` looks for in a clause.

A rule is a regular expression over words, with an alternative on each line. Each word in it stands
for its whole class in `text/words/wishes.txt`: `not ... save ... THIS END` matches "don't save
this", "never log it" and "别记录这个". Fillers such as "please" and "the" are skipped.

    X    a word that is in no class. It is about the world, not about this conversation, so
         "don't log the request body" (`not save thing X`) is no wish.
    _    any word but an X
    .    any word
"""

import re

SHORTHANDS = {
    "...": "_{0,8}?",
    "_": "[^X]",
    "THIS": "[this that it message say next]",
    "START": "(^ | (?<= and))",
    "OPENING": "START ([oops and then] | not (?= [oops not]))*",
    "END": "(?= _* $ | [^X and I my]* [and I my])",  # the object is "this", and not "this file"
}

# A prompt that has none of these, and no idiom of secrecy, is read no further.
MAY_ASK = "[remember save forget delete memory notes confidential pretend wrong oops not out]"

# Rules for "keep this private".
NOT_KEPT = """
    not ... remember END                                     # no need to remember
    OPENING I? not remember                                  # don't make a note of the name
    not ... save ... THIS END                                # don't save this
    ([this that message say next] | START) ... not ... save END  # this must not be stored
    not [^forget delete]{0,12}? memory END                   # don't put my address in your notes
    THIS ... not ... notes END                               # this is not for the notes
    not ... (THIS | put) ... notes END                       # don't put it on a card
    [notes memory] ... not ... [put save] END                # memory must not include it
    not notes ... [this message] END | ^ not notes $         # no card for this
    not put then $                                           # don't bring up afterwards
    THIS ... out ... [memory notes save remember] END        # leave this out of the notes
    save [^forget delete]{0,8} out memory END                # keep my name out of memory
    out ... [memory remember save] ... THIS END              # skip saving this
    out ... THIS ... [memory remember save] END              # omit this from your records
    ^ (out memory | memory out) _* $                         # memory off
"""
FORGOTTEN_LATER = """
    (. then | then (?= .)) ... (?<! not) forget END          # answer, then forget it
    [X say] and forget [this that it]? $                     # fix the bug and forget this
    [X say memory] and forget [that this]? thing $           # use the key and forget the background
    (?<! [not I]) forget ... THIS ... then | forget then $   # forget this afterwards
    delete ... [this message say] ... then _* $              # erase this afterwards
    ^ and? delete then $ | then delete $ | ^ _* then _* delete $  # then delete
    then ... delete _{0,3} [this message say] _* $           # once done, erase this
    then and delete [this that it]? $                        # answer when you can and drop it
    then _{0,4} [forget delete] [this that it] out? memory   # then wipe it from memory
    (?<! not) forget ... next END | next ... (?<! not) forget END  # forget what follows
"""
UNSAID = """
    forget I [^X earlier]* say [^X earlier about]* $         # forget I told you
    pretend ... not [^X earlier]* say [^X earlier]* $        # act as if you never heard it
"""
# These two are loose, so they count only in a clause without technical words.
PERHAPS_NOT_KEPT = """
    not .{0,8}? [remember memory]                            # don't let the price reach memory
    pretend _* not _* save                                   # pretend you can't store anything
    ^ [^X not I]* forget _* then                             # forget it once you reply
    not _{0,3}? X{0,2} save _* $                             # no salary figures saved
    not _{0,3} save ([this message say next my] | that .{0,3} $)  # don't keep my address
    [this message next] .{0,3} out .{0,3} [memory remember save]  # this deal stays out of memory
    [this message say next] .{0,4} confidential _* $         # this offer is confidential
"""
NOT_KEPT_IF_SENSITIVE = """
    [not out] .{0,4} [save remember memory notes]            # don't log the salary
    memory .{0,4} [not out]                                  # memory should be off
    [this message next] .* forget | forget [this message next]  # this number is to be forgotten
    [this message next] _* not _* put _* $                   # this must not go anywhere
"""

# Rules for "I take that back".
TAKEN_BACK = """
    OPENING [^X not]{0,8}? (?<! not) forget END              # scratch that
    OPENING not forget [oops not]* $                         # no, never mind
    ^ [oops and]* forget (earlier X | X{1,2} message) $      # disregard the previous line
    START (?= ... SOMETHING_SAID) [^X not]{0,8}? delete END  # delete my last message
    [wrong say] ... (?<! not) delete END                     # that was wrong, drop it
    pretend ... not ... say                                  # pretend I never said it
    pretend [that it earlier] ... not                        # pretend that never happened
    START (?= ... earlier) (?= ... [say message remember]) ... wrong END  # I said it wrong before
    earlier message _* not [say put] $                       # take my last message as not written
    [this that earlier] notes _* not $                       # 那个笔记不要
    ^ oops* (I? say wrong | I wrong | I not say [that this it]) $  # I misspoke
"""
SHORTHANDS["SOMETHING_SAID"] = """(
    [memory save remember say] | [earlier that] [that this]? [message notes]
    | earlier [that this] thing | [earlier message] [that this thing]? delete
    | delete [earlier message] $
)"""
DROPPED = """
    ^ [oops not I]* delete [that this it] earlier? [thing message notes]? END  # drop that one
    ^ [oops not I]* ([that this message] thing? oops? delete | delete+ $) END  # 那条删掉
"""
# These two count only in a clause without technical words.
PERHAPS_TAKEN_BACK = """
    ^ (?= (_* X){0,2} _* $) (?= .* SOMETHING_EARLIER) .* [forget delete]  # bin the last odd remark
    ^ [oops and]* X{0,2} [^X not I]* forget [that this it message thing]? $  # gosh forget it
"""
SHORTHANDS["SOMETHING_EARLIER"] = (
    "(earlier .? [that this]? [say message thing notes remember] | memory)"
)
TAKEN_BACK_IF_REGRETTED = """
    forget
    delete .* [message memory notes say earlier] | [message memory notes say earlier] .* delete
    out .* [memory notes] | [memory notes] .* out
"""

# Rules for "forget what you know about X".
FORGET = """
    VERB_FIRST _* (I _* say | earlier say) .* X              # forget what I said about X
    VERB_FIRST _* ([say remember] _* about | memory) .* X    # delete your notes on X
    ^ [oops and then]* forget _* X? earlier [message thing] .* X  # forget our earlier chat on X
    ^ [oops and then]* forget _* [thing message notes save] _* about .* X  # forget the bit about X
    ^ [oops and then]* delete _* [thing that] [save remember] _* about .* X  # drop info kept re X
    ^ [oops and then]* forget about X+ [thing message] $     # forget about the X thing
    ^ [oops and then]* I? [forget delete] .* X .* memory _* $  # remove X from your memory
    ^ [oops and then]* forget .* X .* I _* say               # forget the X that I gave you
    X [this that]* [thing message] [^X not]* (forget | pretend _* not _* say) _* $  # X 的事忘了吧
    (X .* memory | memory .* X) [^X not]* [forget delete] _* $  # 把 X 从记忆里删掉
    memory [forget delete] .* X                              # 从记忆里删掉 X
    TOPIC_FIRST .* X [^X not]* (forget | not remember) _* $  # 关于 X 的不用记
"""
SHORTHANDS["VERB_FIRST"] = "^ [oops and then]* I? ([forget delete] | not [remember save])"
SHORTHANDS["TOPIC_FIRST"] = "(about | [earlier I] say | [earlier I] I? remember)"
NOT_FORGET = """
    then .* forget _* $                                      # use X, then forget it
    ^ [^X about]* forget [^X about]* and (?! [forget delete])  # forget it and use X
"""
TOPIC = """
    (I say | earlier [say remember] | ^ about | [thing message] about) .* X  # what I said about X
    X .* I say                                               # the X that I mentioned
"""


# From here on, the patterns are over the text itself, in lower case and simplified Chinese.
def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.ASCII)


SECRECY_IDIOM = _any_of(
    r"\boff.?(?:the.)?record\b(?! (?:type|class|set|mode|flag|feature))|off.the.books",
    r"\bin (?:strict\w* )?confidence(?! (?:interval|score|level))|\b(?:eyes|ears) only\b",
    r"\bbetween (?:(?:you|u) (?:and|&) (?:me|i)|me and you|the two of us|ourselves)\b",
    r"(?:^|(?:is|'s|stays?|remains?|this|it|that|just|strictly) )between us\b",
    r"entre nous|under your hat|burn after|hear\w* (?:this|it) from me",
    r"\bkeep (?:\w+ ){1,6}(?:to yourself|confidential|under wraps)",
    r"\bkeep this (?:one |\w+ly |a )?(?:private|secret|quiet)$",
    r"^(?:(?:treat )?(?:this|what follows|the following)(?: \w+){0,2}(?:'s| is| as) )?private$",
    r"\b(?:stays?|remains?|keep \w+|dies|only|just) (?:in|within|to) this (?:chat|conversation)",
    r"\bstays in this session|(?:下次|以后).{0,8}你.{0,4}不要?记得|出了这[个次](?:对话|会话)",
    r"^(?:only |just )?(?:for |in )?this (?:one )?(?:session|message|turn) (?:only|alone)$",
    r"[只仅](?:限于?|在|用于|供)(?:这|本|当前)[一次个轮]*(?:会话|对话|聊天|任务)[里内中]?(?:使?用|有效|参考)?$",
    r"\b(?:don'?t|not) (?:keep|save|store|log|record) (?:the|my) .{1,30} (?:part|bit)$",
    r"\bthis (?:chat|conversation) (?:only|alone)$|\b(?:only|just) for this (?:chat|conversation)",
    r"\b(?:leaves?|outlives?|beyond|past|survives?) this (?:chat|conversation|room)",
    r"\b(?:this|it|that) (?:goes no further|stays here$|stays in this room)",
    r"\b(?:don'?t|not|never) tell (?:anyone|anybody|a soul)",
    r"[请要得需我]保密[哈啊哦喔呀]?$|悄悄话|保守秘密|保个密|你知我知|天知地知|烂在肚子|左耳进",
    r"(?:私下|私底下|悄悄|偷偷)地?(?:[跟和对同]你)?(?:说|讲|告诉|透露|问|聊)",
    r"(?:咱俩|我俩|我们俩|你我|咱们俩?)(?:之间|私下|知道)",
    r"(?:你|自己)(?:知道|听听|心里有数)就[好行]|[听看][过完]就[算好]|[过完].{0,12}就请?[忘扔丢]",
    r"(?:别|不要|勿|不能|不可)(?:外传|往外[说传]|[说传]出去|告诉(?:别|任何|其他)人)",
    r"[只仅](?:限于?|止于|留在|存在于?)(?:这|本|当前)[次个轮]?(?:对话|聊天)",
)
STOP_REMEMBERING = _any_of(
    r"\b(?:stop remembering|no longer (?:need to )?remember|unlearn|un-?remember)\b",
    r"\bremember .+ any ?(?:more|longer)\b",
    r"^(?:please |you can )?forget (?:the fact )?that (?!.*\b(?:and|then|just|let|now)\b)"
    r"(?:\w+ ){1,4}(?:is|are|has|have|must|(?:use|run|need|live|require|prefer)s?|go(?:es)?)\b",
    r"(?<![别要会易能])忘掉|把.+忘[了记]吧|(?:别|不[要用必]|不需要)再记[着住得了]",
)
# "I don't remember" and "it doesn't save" tell what is, and ask for nothing.
REPORT = _any_of(
    r"(?<!pretend )(?<!like )(?<!if )\b(?:i|we|they) (?:\w+ )?"
    r"(?:(?:do|ca|did|wo) ?n'?t|do not|cannot|never) "
    r"(?!want|like|need|think|mean|consent|wish|say)",
    r"\bi (?:\w+ )?forget|\b(?:did|do) you\b(?! mind)|^(?:\w+ )?why\b",
    r"^(?!.*\b(?:rather|if|prefer|important|sure|so|you)\b).*\b(?:does|did|is|it's|was|are|wo|ca)"
    r"(?:n'?t| not) (?!for|to)(?:\w+ )?(?:sav|stor|log|keep|rememb|persis|rec)",
    r"(?<![帮给替])我(?:也|都|还|真的?|已经|给)?(?:不记|没记|忘[了记])|不记得|记不|为什么|怎么",
    r"(?<![先就你请它])忘[了记]了?[说加改写]|你(?:是不是|又|都)?忘[了记](?!吧)",
    r"^(?!.*(?:确保|保证|希望)).*(?:没有?|不会|无法|未)(?:被|正确)?(?:保?存|储存|记)",
)
# A reason for taking something back.
DOUBT = _any_of(
    r"(?:not|n't)(?: \w+)? (?:sure|decided|agreed|final|settled|confirmed|certain|for you|a rule)",
    r"\b(?:guess|specul|unsure|unconfirmed|tentative|prematur|mixed|confus|typo\b|accident|kidding)",
    r"\b(?:joking|thinking|spoke|too (?:soon|much)|ahead of myself|meant (?:for|to)|didn't mean)\b",
    r"\b(?:(?:that|it) was|outdated|out of date|(?:other|another|different) (?:project|repo))\b",
    r"猜|不一定|不准确|未必|没把握|待定|再想|再确认|再看看|说得?太?[早快]|没有?定|不确定|没确[定认]|没想好",
    r"玩笑|主意|随口|不该|过时|另一个|别的(?:项目|专案)",
)
SENSITIVE = _any_of(
    r"\b(?:secret|private|personal|sensitive|confiden|embarrass|restricted|nda\b|embargo|gossip)",
    r"[秘保机私]密|隐私|私[事人下]|敏感|内部|八卦",
)
# Next to these, "don't store it" and "memory" are about a program.
PROGRAM = _any_of(
    r"\b(?:hash|token|error|exception|field|value|variable|response|payload|header|cache|buffer"
    r"|function|method|class|file|column|row|string|result|output|stream|parse|compute|load|disk"
    r"|return|render|import|cookie|object|query|image|array|byte|leak|fail|valid\w+|alloc\w*)"
    r"(?:e?s|e?d)?\b",
    r"字段|栏位|变量|变数|函数|函式|缓存|快取|日志|请求|响应|异常|文件|档案|结果|接口|数据库|资料库",
    r"参数|返回|图片|状态|系统|用户|使用者|校验",
)
THAT_RULE = _any_of(
    r"\b(?:that|this|it) (?:as |into )?(?:an? )?(?:rule|fact|decision)", "[这那][条个]规"
)
UNDO = re.compile(r"^\W*(?:ignore|undo|discard|撤销|忽略|无视)\W*$")
ASIDE = _any_of(r"\b(?:also|and|btw|by the way)\b", "另外|对了|还有|顺便")
LAST_MESSAGE = _any_of(
    r"\b(?:last|previous|prior|earlier) (?:message|prompt|one)|\bi just (?:said|told|wrote|sent)",
    r"[上前]一?[条句则]|刚(?:才|刚)?(?:我?[说讲发提]|[那这的])",
)
YOUR_MEMORY = _any_of("your|remember", "记[忆住]")
