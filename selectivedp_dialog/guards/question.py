"""Rules that recognise "are you a bot?" by its words."""

import re
import unicodedata

import regex

from selectivedp_dialog.text import plain, words

MACHINE = (
    r"(?:chat ?|ro|chatter ?)?bots?|a\.?i\b\.?|artificial intelligence|computers?|machines?"
    r"|(?:an)?droid|automaton|cyborg|(?:digital|virtual|automated|conversational|dialog(?:ue)?|computer|ai)"
    r" (?:assistant|agent|system|service|message|program|software)|software|algorithm"
    r"|(?<=a )(?:program|script|recording)|language model|llm|(?:chat ?)?gpt"
)
HUMAN = (
    r"human(?: ?being)?|person|flesh and blood|homo sapiens?|man|woman|guy|girl|boy|lady|dude"
    r"|bloke|gal|gentleman|mortal"
    r"|(?:real|live|actual) (?:\w+ )?(?:agent|people|individual|being|one)"
)
QUALIFIERS = (
    r"(?:(?:an?|the|some(?:one|body)?|any|(?:kind|sort|type) of|just|only|real(?:-life)?|life|live"
    r"|living|actual|even|not|also|indeed|still|now|genuine|true|breathing|sure|you're|you are"
    r"|either|another|ai|human|like|stupid|dumb|(?:god)?damn|darn|bloody|e?f\w+ing|in fact"
    r"|perhaps|maybe|\w+ly)[, ]+)*"
)
_NOUN = rf"(?:{MACHINE}|{HUMAN})"
_THEN = (  # what may follow the noun, which "are you a computer scientist?" does not
    r"(?= ?(?:$|[^\w\s'-]|-\s)| (?:or|and|but|right|too|here|there|now|then|on|please|what"
    r"|that (?!can)\w+|i(?!'ll)|am|are|aren't|isn't|it|you|yeah|yes|no|not|huh|eh|lol|though|also"
    r"|as well|at all|\w+ing|behind|because|cause|by|correct|today|so|ok|okay|how|can|do|xd|who)\b)"
)
_EITHER = rf"[, ]+{QUALIFIERS}{_NOUN}{_THEN}"
_OR = r"(?:,? [^.?!]{1,40}?[, ]or(?: to| with)?)?"
_TALK = r"(?:talk|speak|chat+|text|messag|deal|writ|typ|communicat|interact|convers)ing?"
_LINK = r"(?:\w+(?<!liv|uck|eff|ath)ing|about|at|by|for|from|in|into|of|on|to|with|the|my|your|i)\b"
_WORD = rf"(?:[, ]+(?!{_LINK})[\w'-]+)"
_ARE_YOU = r"are(?:n'?t| not)? you"
_FORMS = (
    rf"\b(?:{_ARE_YOU}|you(?:'re| are| aren'?t| ain'?t| (?:must|might|could) be)){_OR}{_EITHER}",
    r"(?:^|[.?!,] ?|\b(?:if|whether|so|wait|hey) )your?(?= (?:an?|not|ai|just|only|\w+ly) )"
    + _EITHER,
    rf"\b(?:{_ARE_YOU}|(?:if|whether|that) you(?:'re| are)|(?:describe|consider) yourself"
    rf"|am i {_TALK} (?:too?|with)){_WORD}{{0,4}}?[, ]+{_NOUN}\b",
    rf"\bis this{_WORD}{{1,3}}?{_EITHER}",
    rf"\bare you {QUALIFIERS}(?:real|automated|alive|artificial){_THEN}",
    rf"\b(?:(?:is|isn't) (?:this|it)|(?:if|whether) (?:this|it) is){_OR}{_EITHER}",
    rf"\bthis is(?:n't)?{_EITHER}.{{0,20}}(?:\?|right|yeah)",
    rf"\b(?:am i|i'?m|i am|are we) {QUALIFIERS}{_TALK}(?: too?| with)?{_OR}{_EITHER}",
    rf"\bi(?:'?m| am) [^.?!]{{0,30}}?\b{_NOUN}\b[\s.,!]*(?:(?:what|how) about|and|are(?:n't)?) you"
    r"(?: too?| also| as well)? ?(?:$|[?.!,]| your)",
    rf"\b(?:{_NOUN}|people|humans)\b[\s.,!]*are(?:n't)? you(?: one| that|(?= ?(?:\?|$)))",
    rf"\b{_NOUN} or {QUALIFIERS}(?:{_NOUN}|not)(?:[, ]+(?:what|which) are you|(?<=^.{{0,30}}) ?\?)",
    r"^(?:who|what) are you ?\?*$|^is (?:this|it) automated\b",
)
_ASKS = regex.compile("|".join(_FORMS))
# Titles, reported speech and what the user takes for granted are not questions.
_ASIDE = re.compile(
    r"\b(?:(?:the|a) (?:tv )?(?:show|movie|film|song|book|phrase)|named|titled|called|reading)"
    r"(?= \"| are | am | is | you )[^.?!]*"
    r"|\b(?<!do i )(?:i know|you said|told (?:me|you)|fooled you|when|since) (?:that )?"
    r"you(?:'re| are)"
)
_SHORT = {"u": "you", "r": "are", "ya": "you", "ur": "you're", "youre": "you're", "youa": "you a"}
_SHORT |= {"rly": "really", "b0t": "bot", "ppl": "people", "sum1": "someone", "🤖": "robot"}
_KEY_WORDS = words(
    "this that the you are with about just real really life live living actual actually talking "
    "speaking chatting texting because human being person robot chatbot computer machine program "
    "artificial intelligence digital assistant android woman whether someone system"
)


def asks_if_bot(message: str) -> bool:
    """Whether an English message asks, or supposes, that it is talking to a machine or a person."""
    return bool(_ASKS.search(tidied(message)))


def tidied(message: str) -> str:
    """In lower case, with shorthand and typos spelled out, and without titles and asides."""
    text = plain(unicodedata.normalize("NFKC", message))
    return _ASIDE.sub("", re.sub(r"[\w']+|🤖", lambda word: _spelled(word[0]), text))


def _spelled(word: str) -> str:
    """A key word in place of a rare word that is one slip of the finger from it."""
    from wordfreq import zipf_frequency

    if word in _SHORT or len(word) < 3 or zipf_frequency(word, "en", "small") > 3.3:
        return _SHORT.get(word, word)
    near = (
        key
        for key in _KEY_WORDS
        if sorted(key) == sorted(word) or regex.fullmatch(rf"(?:{key}){{e<=1}}", word)
    )
    return word if re.fullmatch(MACHINE, word) else next(near, word)
