"""Recognises a user's wish that something is not kept, in English and Chinese.

A message is cut into clauses, and each word is replaced by its class. Two judges then read it: the
rules in `wish_rules.py`, and a linear classifier that finds the wordings which no rule knows.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product
from math import fsum
from typing import Literal, NamedTuple

from claude_mem_hooks.text import pastes, split_sentences, tokens
from claude_mem_hooks.text.tokens import HAN
from claude_mem_hooks.transcripts import wish_rules as rules

THRESHOLD = 1.0  # the classifier's log odds against "no wish"
_SURE = 4.0  # its log odds of one kind of wish against the other
_SHORT = 12  # unlisted words in a short message
_LONGEST_PHRASE = 6
_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+(?:(?:[-'./]|::)[^\W{HAN}]+)*|\0+")
# A clause ends at punctuation, at a few conjunctions, and at a space between Chinese characters.
_CLAUSE = re.compile(
    r"\0{300,}|(?:(?! (?:but|because) |(?<=scratch that) |(?<=forget that) (?:use|let))"
    r"(?!(?<=[\u3400-\u9fff]) [\u3400-\u9fff])"
    r"[^\n,.!?;:()\[\]。、…—–~【】*-]|(?<=[0-9a-z])[.-](?=[0-9a-z])|->|::|\.(?=memory)){1,300}"
)
_FULL_WIDTH = str.maketrans("，！？；：（）’\t\u3000", ",!?;:()'  ")


class Wish(NamedTuple):
    kind: Literal["private", "retract", "forget"]
    subject: str = ""  # what to forget
    rest: str = ""  # the part of the message that still stands
    reach: Literal["here", "previous", "next"] = "here"  # the message that it is about


def wish_of(text: str) -> Wish | None:
    """The wish in a prompt, if any. Quoted and pasted text is ignored."""
    plain = _plain(text)
    clauses = (clause.strip(" \0") for clause in _CLAUSE.findall(plain))
    return _Message(text, plain).wish() if any(map(_may_ask, clauses)) else None


def features_of(text: str) -> list[set[str]]:
    """What the classifier is fitted on: the features of each clause that may ask for something."""
    return list(_Message(text, _plain(text)).features().values())


def is_wish_word(word: str) -> bool:
    return _word_classes().get(tuple(_WORD.findall(word)), "x") != "x"


def _plain(text: str) -> str:
    """Lower case and simplified, with every character in its place."""
    typed = pastes.blanked(text).encode(errors="replace").lower().decode()
    return typed if typed.isascii() else tokens.simplified(typed.translate(_FULL_WIDTH))


def _may_ask(clause: str) -> bool:
    """A quick test, which most prompts fail."""
    has_opening = not _openings().isdisjoint(_WORD.findall(clause.replace("'", "")))
    if has_opening and _Clause(clause, 0, len(clause)).matches(rules.MAY_ASK):
        return True
    return bool(rules.SECRECY_IDIOM.search(clause))


class _Clause:
    def __init__(self, plain: str, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.classes = ""  # a letter for each word or listed phrase; "x" for an unlisted word
        self.spans: list[tuple[int, int]] = []  # where each letter's words are
        found = list(_WORD.finditer(plain, start, end))
        words, at = [word[0].replace("'", "") for word in found], 0
        while at < len(words):
            letter, length = _class_of(words[at : at + _LONGEST_PHRASE])
            if letter:
                self.classes += letter
                self.spans.append((found[at].start(), found[at + length - 1].end()))
            at += length
        self.text = plain[start:end].strip(" \0")
        self.unlisted = self.classes.count("x")
        self.has_colon = plain.startswith(":", end)

    def matches(self, rule: str) -> re.Match[str] | None:
        return _compiled(rule).search(self.classes)

    def says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.text))

    def may_be_a_request(self) -> bool:
        """False for "I don't remember" and "don't forget"."""
        if self.says(rules.SECRECY_IDIOM) or self.matches("pretend .* not"):
            return True
        return not (self.says(rules.REPORT) or self.matches("not _? [forget delete]"))

    def is_secrecy(self) -> bool:
        """As "off the record" and "Confidential:" are."""
        is_label = self.matches("confidential") and self.unlisted <= (1 if self.has_colon else 0)
        return is_label or self.says(rules.SECRECY_IDIOM)

    def is_doubt(self) -> bool:
        """As "I was wrong" and "that was only a guess" are."""
        return bool(self.matches("wrong") and self.unlisted < 4) or self.says(rules.DOUBT)

    def is_content(self) -> bool:
        """Whether it tells something, and is not just a part of the wish."""
        return self.unlisted > 0 and not self.is_doubt() and not self.is_secrecy()


class _Message:
    def __init__(self, text: str, plain: str) -> None:
        self._text, self._plain = text, plain
        clauses = (_Clause(plain, *found.span()) for found in _CLAUSE.finditer(plain))
        self._clauses = [clause for clause in clauses if clause.text or clause.classes]
        self._previous = {later: earlier for earlier, later in pairwise(self._clauses)}
        self._requests = list(filter(_Clause.may_be_a_request, self._clauses))
        self._content = list(filter(_Clause.is_content, self._clauses))
        self._size = sum(clause.unlisted for clause in self._clauses)
        self._is_sensitive = bool(rules.SENSITIVE.search(plain.replace(pastes.BLANK, "")))
        hesitates = any(first.matches("^ (not* oops | not+ $)") for first in self._clauses[:1])
        self._regrets = hesitates or any(map(_Clause.is_doubt, self._clauses))

    def wish(self) -> Wish | None:
        """The rules decide, unless they find nothing or the classifier is sure of another kind."""
        ruled = self._by_rules()
        odds = {clause: _log_odds(features) for clause, features in self.features().items()}
        private = max((pair[0] for pair in odds.values()), default=0)
        retract = max((pair[1] for pair in odds.values()), default=0)
        if max(private, retract) <= THRESHOLD or (ruled and abs(private - retract) <= _SURE):
            return ruled
        likeliest = max(odds, key=lambda clause: max(odds[clause]))
        if private > retract and self._content:
            return ruled if ruled and ruled.kind == "private" else Wish("private")
        if private > retract:
            return ruled or self._private_wish(likeliest, also_retracts=False)
        if ruled == Wish("private"):
            return Wish("retract", reach="previous")
        return ruled or self._retraction(likeliest)

    def _by_rules(self) -> Wish | None:
        forget = next(filter(None, map(self._forget_wish, self._requests)), None)
        private = list(filter(self._is_private, self._requests))
        if forget and not any(self._text[c.start : c.end] in forget.rest for c in private):
            return forget
        retraction = next(filter(self._is_retraction, self._requests), None)
        if private:
            return self._private_wish(private[0], also_retracts=bool(retraction))
        return self._retraction(retraction) if retraction else None

    # "Keep this private"

    def _is_private(self, clause: _Clause) -> bool:
        if clause.is_secrecy() or clause.matches(rules.FORGOTTEN_LATER):
            return True
        if clause.matches(rules.UNSAID) and (not self._regrets or len(self._content) > 1):
            return clause.has_colon or any(c.end < clause.start for c in self._content)
        previous = self._previous.get(clause)
        is_for_later = previous and previous.matches("^ then . | [X thing say] then $")
        if is_for_later and clause.matches(rules.TAKEN_BACK):  # "once you have answered, forget it"
            return True
        if clause.matches(rules.NOT_KEPT):
            return not self._is_about_a_program(clause)
        is_likely = clause.matches(rules.PERHAPS_NOT_KEPT) or (
            (clause.has_colon or self._is_sensitive) and clause.matches(rules.NOT_KEPT_IF_SENSITIVE)
        )
        return bool(is_likely) and not self._is_technical(clause)

    def _private_wish(self, clause: _Clause, *, also_retracts: bool) -> Wish:
        """With nothing to hide in the message itself, the wish is about a neighbouring one."""
        content = [other for other in self._content if other is not clause]
        is_bare = not clause.unlisted and sum(len(other.classes) for other in content) < 2
        if clause.matches("next"):
            return Wish("private", reach="next" if is_bare else "here")
        says_that = also_retracts or clause.matches("[that it]")
        if self._points_back(clause, content) or (is_bare and says_that):
            return Wish("retract", reach="previous")
        if not is_bare:
            return Wish("private")
        is_about_the_past = clause.matches("[this remember save]")
        return Wish("private", reach="previous" if is_about_the_past else "next")

    def _points_back(self, clause: _Clause, content: list[_Clause]) -> bool:
        """Whether "don't save that" means the message before this one."""
        before = self._content_before(clause)
        if clause.has_colon or (len(before) > 1 and not before[-1].matches("earlier")):
            return False
        if rules.LAST_MESSAGE.search(self._plain, max(0, clause.start - 20), clause.end):
            return True
        if not before and clause.matches("earlier | this oops"):
            return True
        if any(map(_Clause.is_secrecy, self._clauses)) or self._is_sensitive or self._size > _SHORT:
            return False
        return bool(self._regrets or clause.matches("oops")) and len(content) < 2

    # "I take that back"

    def _is_retraction(self, clause: _Clause) -> bool:
        is_one_word = len(self._clauses) == 1 and clause.says(rules.UNDO)
        if is_one_word or clause.matches(rules.TAKEN_BACK):
            return True
        if self._regrets and self._size <= 2 * _SHORT and clause.matches(rules.DROPPED):
            return True
        is_likely = clause.matches(rules.PERHAPS_TAKEN_BACK) or self._is_regretted(clause)
        return bool(is_likely) and not self._is_technical(clause)

    def _is_regretted(self, clause: _Clause) -> bool:
        """In a short message with second thoughts, a vaguer wording is enough."""
        if not self._regrets or len(self._content) > 3 or clause.unlisted > 2:
            return False
        denies_a_rule = clause.matches("not") and clause.says(rules.THAT_RULE)
        return bool(denies_a_rule or clause.matches(rules.TAKEN_BACK_IF_REGRETTED))

    def _retraction(self, clause: _Clause) -> Wish:
        """Which message is taken back, and what of this one still stands."""
        before, after = self._text_before(clause), self._text_after(clause)
        if run_on := clause.matches("[forget delete] [^X and I my]* ([and I my]) .* X"):
            after = self._text[clause.spans[run_on.start(1)][0] :].strip()  # "... and use Redis"
        if rules.ASIDE.search(self._plain, len(before), clause.end):
            return Wish("retract", rest=f"{before} {after}".strip(), reach="previous")
        if before and self._corrects_itself(clause, before, after):
            return Wish("retract", rest="".join(split_sentences(before)[:-1]) + after)
        return Wish("retract", rest=after, reach="previous")

    def _corrects_itself(self, clause: _Clause, before: str, after: str) -> bool:
        """As in "Use Redis. Wait, scratch that"."""
        gives_a_reason = any(c.is_doubt() for c in self._clauses if c.start <= clause.start)
        if gives_a_reason or clause.matches("[earlier memory]"):
            return False
        hesitates = _Clause(self._plain, len(before), clause.end).matches("oops")
        was_an_order = not _Clause(self._plain, 0, len(before)).matches("[I my say earlier]")
        return bool(hesitates or (after and was_an_order))

    # "Forget what you know about X"

    def _forget_wish(self, clause: _Clause) -> Wish | None:
        if not clause.unlisted:
            topic = self._topic_before(clause)
        else:
            topic = clause if self._says_what_to_forget(clause) else None
        if not topic:
            return None
        rest = f"{self._text_before(topic)} {self._text_after(clause)}"
        return Wish("forget", self._subject(topic), rest.strip())

    def _says_what_to_forget(self, clause: _Clause) -> bool:
        if not (clause.matches(rules.FORGET) or clause.says(rules.STOP_REMEMBERING)):
            return False
        if clause.matches(rules.NOT_FORGET) or clause.is_doubt():
            return False
        return len(self._subject(clause)) > 1 and not self._is_about_a_program(clause)

    def _topic_before(self, clause: _Clause) -> _Clause | None:
        """The first clause of "What I said about Jenkins, forget it"."""
        if not (clause.matches(rules.TAKEN_BACK) or clause.matches("^ not remember")):
            return None
        if self._regrets and not any(other.matches("about") for other in self._clauses):
            return None
        for topic in self._content_before(clause)[-2:]:
            is_last_message = topic.says(rules.LAST_MESSAGE) and not topic.matches("about")
            is_topic = topic.matches(rules.TOPIC) or clause.matches("about | ^ memory")
            if is_topic and not is_last_message:
                return topic
        return None

    # What a clause is about, and what stands around it

    def _subject(self, clause: _Clause) -> str:
        """From the first unlisted word to the last."""
        found = clause.matches("put* X (.* X)? put*")
        spans = clause.spans[found.start() : found.end()] if found else []
        return self._text[spans[0][0] : spans[-1][1]] if spans else ""

    def _is_about_a_program(self, clause: _Clause) -> bool:
        """As "don't store it" is in "Hash the token, don't store it"."""
        is_about_us = clause.matches("message (?! [X save]) | [next confidential] | I .* say")
        if is_about_us or clause.says(rules.YOUR_MEMORY):
            return False
        if clause.matches("[this that remember forget]") or clause.has_colon or self._is_sensitive:
            return bool(rules.PROGRAM.search(_plain(self._subject(clause))))
        return bool(rules.PROGRAM.search(self._plain, max(0, clause.start - 80), clause.end))

    def _is_technical(self, clause: _Clause) -> bool:
        subject = _plain(self._subject(clause))
        return bool(rules.PROGRAM.search(subject)) or tokens.names_a_concept(subject)

    def _content_before(self, clause: _Clause) -> list[_Clause]:
        return [other for other in self._content if other.start < clause.start]

    def _text_before(self, clause: _Clause) -> str:
        """Without the fillers and apologies next to the wish."""
        end = max((other.end + 1 for other in self._content_before(clause)), default=0)
        return self._text[:end].strip()

    def _text_after(self, clause: _Clause) -> str:
        starts = (other.start for other in self._content if other.start >= clause.end)
        return self._text[min(starts, default=len(self._text)) :].strip()

    # The classifier's input. After a change here, run benchmarks/fit_wishes.py.

    def features(self) -> dict[_Clause, set[str]]:
        candidates = {clause for clause in self._requests if not self._is_about_a_program(clause)}
        size = self._size.bit_length()
        return {
            clause: {
                *("bias", f"size {min(size, 6)}", f"sensitive {self._is_sensitive:d}"),
                *_word_features(self._plain, clause),
                *_class_features(clause, size),
                *_neighbour_features(self._clauses, place),
            }
            for place, clause in enumerate(self._clauses)
            if clause in candidates
        }


def _word_features(plain: str, clause: _Clause) -> Iterator[str]:
    words = _WORD.findall(plain[clause.start : clause.end].replace("'", ""))
    stems = ['"' if word[0] == pastes.BLANK else word[:6] for word in words]
    yield from (f"word {stem}" for stem in stems)
    yield from (f"word {first} {second}" for first, second in pairwise(["^", *stems, "$"]))
    if clause.has_colon:
        yield "colon"


def _class_features(clause: _Clause, message_size: int) -> Iterator[str]:
    shape = f"^{re.sub('xxx+', 'xx', clause.classes)}$"
    for length in (1, 2, 3):
        yield from (f"run {shape[at : at + length]}" for at in range(len(shape) - length + 1))
    yield f"others {min(clause.unlisted, 6)}"
    listed = clause.classes.replace("x", "")
    for at, letter in enumerate(listed):
        yield from (f"pair {letter}{later}" for later in listed[at + 1 : at + 5])
        yield f"clause {letter}{min(clause.unlisted.bit_length(), 3)}"
        yield f"message {letter}{min(message_size // 2, 3)}"


def _neighbour_features(clauses: list[_Clause], place: int) -> Iterator[str]:
    before, after = clauses[max(0, place - 2) : place], clauses[place + 1 : place + 3]
    yield f"place {bool(before):d}{bool(after):d}"
    yield from (f"near {letter}" for other in before + after for letter in set(other.classes))


def _log_odds(features: set[str]) -> tuple[float, float]:
    """That a clause asks for privacy, and that it takes something back."""
    known = [_weights()[feature] for feature in features & _weights().keys()]
    return fsum(pair[0] for pair in known), fsum(pair[1] for pair in known)


@cache
def _weights() -> dict[str, tuple[float, float]]:
    rows = (line.split("\t") for line in tokens.word_list("wish_weights.txt"))
    return {feature: (float(private), float(retract)) for feature, private, retract in rows}


@cache
def _compiled(rule: str) -> re.Pattern[str]:
    """A rule of `wish_rules.py`, as a pattern over the letters of the classes."""
    lines = (line.partition("#")[0] for line in rule.strip().splitlines())
    return re.compile(_in_letters("|".join(lines)))


def _in_letters(rule: str) -> str:
    def translate(word: re.Match[str]) -> str:
        if shorthand := rules.SHORTHANDS.get(word[0]):
            return _in_letters(shorthand)
        return "x" if word[0] == "X" else _word_classes()[word[0].lower(),]

    return "".join(re.sub(r"[A-Za-z_]+|\.\.\.", translate, rule).split())


def _class_of(words: list[str]) -> tuple[str, int]:
    """The letter and length of the longest listed phrase at the start. A filler's letter is ""."""
    for length in range(len(words), 0, -1):
        if (letter := _word_classes().get(tuple(words[:length]))) is not None:
            return letter, length
    is_adverb = len(words[0]) > 6 and words[0].endswith("ly")
    return _misspelt_classes().get(_typo_key(words[0]), "" if is_adverb else "x"), 1


@cache
def _word_classes() -> dict[tuple[str, ...], str]:
    classes = {}
    for line in reversed(tokens.word_list("wishes.txt")):
        for phrase in line[2:].split(","):
            for choice in product(*(word.split("/") for word in phrase.split())):
                words = _WORD.findall(" ".join(choice).replace("_", ""))
                classes[tuple(words)] = line[0].strip("-")
    return classes


@cache
def _openings() -> frozenset[str]:
    """The first word of each phrase that may ask for something."""
    asks = _compiled(rules.MAY_ASK).match
    return frozenset(phrase[0] for phrase, letter in _word_classes().items() if asks(letter))


@cache
def _misspelt_classes() -> dict[str, str]:
    words = (phrase[0] for phrase in _word_classes() if len(phrase) == 1 and len(phrase[0]) > 3)
    return {_typo_key(word): _word_classes()[word,] for word in words}


def _typo_key(word: str) -> str:
    """The same for "forget", "forgte", "forgett" and "forgetting"."""
    root = re.sub(r"(.)\1", r"\1", word.removesuffix("ing"))
    return root[:1] + "".join(sorted(root[1:]))
