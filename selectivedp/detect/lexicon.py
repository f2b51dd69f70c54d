"""What public word lists say about an English word. Nothing here is learnt from a user's data."""

import functools
import importlib
import math
from pathlib import Path

import regex

PROPER_WORDS = Path(__file__).with_name("proper_words.txt")
COMMON = 2.8  # Zipf frequency: about 0.6 uses in a million words
WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Cf}]*(?:['’]\p{L}[\p{L}\p{N}\p{M}]*)*")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


FUNCTION_WORDS = word_set("""
    a about after again all also am an and any anything are as at be because been before being both
    but by can can't cannot could did didn't do does doesn't don't dont each else for from had has
    have haven't he hello her here hey hi him his how i i'd i'll i'm i've if im in into is isn't it
    it's its just let let's may me might more much must my no nope nor not nothing now of off oh ok
    okay on once one only or our out over please really she should so some something sorry still
    such sure than thank thanks that that's thats the their them then there these they this those to
    too under until up us very was wasn't we well were what what's when where which while who why
    will with won't would yeah yep yes yet you you'll you're your yours
""")
MODAL_NAMES = word_set("will may")
DETERMINERS = word_set("a an another any each every her his its my our that the their this your")
# Usually capitalised or too rare for the lists, yet they name nobody.
_EVERYDAY = word_set("""
    ah ahh aka alright amen app asap atm aw awesome aww bro btw bye cant cd ceo congrats
    congratulations cv cvv damn dad daddy didnt diy doesnt dont dude dvd email eta faq faqs fyi god
    goodbye gosh gotcha gps greetings ha haha hahaha hd hehe hello hey hi hm hmm hmmm hr huh id idk
    ids im imo info internet ip isnt ive lmao lol mama meh mom mommy mum nah nope np oh ohh ok okay
    omg ooh oops pc pdf pin pls plz pm promo ps sir sms ssn tbh thanks thats thx tv ty ugh uh um umm
    ur url usb username vat vip whats whoa wifi woah wow wtf xd ya yay yea yeah yep yes yo youre yup
    additionally eh er furthermore fortunately hopefully luckily meanwhile unfortunately
""")
# Capitalised in the name of an institution or an office, without saying which one.
GENERIC_WORDS = word_set("""
    act administration administrative agency agent appeal appeals article articles assembly
    association authority board bureau chamber chapter civil code commission committee company
    congress constitution constitutional convention corporation council county court courts criminal
    department director district federal freedoms fundamental general government governor grand high
    hospital human judge justice law minister ministry national office parliament penal police
    president prime prison procedure prosecutor protection protocol public regional registrar
    registry republic rights rule rules school secretary section security senate service institute
    state supreme tribunal university
""")
TITLES = word_set("""
    capt col dame dr fr gen hon imam lady lord lt madam messrs miss mlle mme mr mrs ms mx prof
    professor rabbi rev sgt sheikh sir
""")
_CLITIC = regex.compile(r"(?:'(?:s|ll|re|ve|d|m)|n't)$")
_INFLECTION = regex.compile(r"(?:s|es|ed|ing|ly)$")
_NAME_LOCALES = ("en_US", "en_GB", "en_IE", "en_IN", "en_NZ")


def fold(word: str) -> str:
    return word.lower().replace("’", "'")


def zipf(word: str) -> float:
    """Log10 of a lower-case word's uses in a billion words; 0 if unknown."""
    frequency = _frequencies().get(word)
    return math.log10(frequency) + 9 if frequency else 0.0


def is_ordinary(word: str) -> bool:
    """Whether a folded word is common, and usually written in lower case."""
    if word in FUNCTION_WORDS or word in _EVERYDAY or word in GENERIC_WORDS:
        return True
    if "'" in word and (stem := _CLITIC.sub("", word)) != word:
        return is_ordinary(stem) or (word.endswith("n't") and zipf(word) >= COMMON)
    if len(word) == 1:
        return word.isascii() and word.isalpha()
    if not word.isascii() or not word.isalpha() or is_proper(word):
        return False
    frequency = zipf(word)
    if frequency < 3.7 and is_name(word):
        return False
    if frequency >= {2: 4.3, 3: 3.4}.get(len(word), COMMON):
        return True
    if frequency < 1.5 or len(word) < 7 or not (suffix := _INFLECTION.search(word)):
        return False
    stem = word[: suffix.start()]
    stems = (stem, stem + "e", stem[:-1] if stem[-1] == stem[-2] else stem)
    return any(zipf(s) >= 3.2 and not is_proper(s) for s in stems)


def is_everyday(word: str) -> bool:
    """Whether a folded word is one of chat's own, which are capitalised freely."""
    return word in _EVERYDAY


def is_proper(word: str) -> bool:
    """Whether a folded word is frequent and usually capitalised, like "london"."""
    return word in _proper_words()


def is_given_name(word: str) -> bool:
    return word in _names("first_names")


def is_name(word: str) -> bool:
    """Whether a folded word is a well-known given name or surname."""
    return word in _names("first_names") or word in _names("last_names")


@functools.cache
def words_that_are(part_of_speech: str) -> frozenset[str]:
    """Faker's common English words for "noun", "verb", "adjective" or "adverb", uninflected."""
    from faker.providers.lorem.en_US import Provider

    return frozenset(Provider.parts_of_speech[part_of_speech])


@functools.cache
def _frequencies() -> dict[str, float]:
    from wordfreq import get_frequency_dict

    return get_frequency_dict("en")


@functools.cache
def _proper_words() -> frozenset[str]:
    return word_set(PROPER_WORDS.read_text(encoding="utf-8"))


@functools.cache
def _names(kind: str) -> frozenset[str]:
    modules = (importlib.import_module(f"faker.providers.person.{name}") for name in _NAME_LOCALES)
    return frozenset(fold(name) for module in modules for name in getattr(module.Provider, kind))
