"""How often an ABCD chat's redacted view stays the same when its customer gets another name.

The name is read from the chat's own log line or from "my name is", not from a detector. Two views
are the same if their masked texts are equal and the same spans share a value.
"""

import argparse
import importlib
import random
import re
from collections import Counter
from pathlib import Path

from faker.providers.lorem.en_US import Provider as Lorem

from selectivedp.detect import detect_records
from selectivedp.records import Record, load_records
from selectivedp.redact import Masks, redact_unit

# The detector's own name lists are from the first five.
LOCALES = "en_US en_GB en_IE en_IN en_NZ es_MX de_DE fr_FR it_IT nl_NL pt_BR sv_SE tr_TR"
NAMED = re.compile(r"(?:pulled up for|[Nn]ame is|Name:) ([A-Z][a-z]+) ([A-Z][a-z]+)\b")
GREETING = re.compile(r"(?i)\b(?:hi|hello|thanks|thank you|mrs?|ms)[,.]? $")


def customer(text):
    """The given name and surname that a chat states, if it states one."""
    match = NAMED.search(text)
    return match.groups() if match else None


def shared_words(texts):
    """Words that three or more chats use apart from their customer's name: "will", "Michael"."""
    counts = Counter()
    for text in texts:
        if name := customer(text):
            counts.update(set(re.findall("[a-z]+", text.lower())) - set(map(str.lower, name)))
    return {word for word, count in counts.items() if count >= 3}


def faker_names(locale):
    provider = importlib.import_module(f"faker.providers.person.{locale}").Provider
    return provider.first_names, provider.last_names


def any_name(rng):
    """American half of the time, and by frequency wherever Faker knows it."""
    locale = "en_US" if rng.random() < 0.5 else rng.choice(LOCALES.split()[1:])
    return tuple(
        rng.choices(sorted(names), [names[name] for name in sorted(names)])[0]
        if isinstance(names, dict)
        else rng.choice(sorted(names))
        for names in faker_names(locale)
    )


def word_name(rng):
    """An English given name and surname that are both in Faker's list of English words."""
    words = set().union(*Lorem.parts_of_speech.values())
    lists = zip(*map(faker_names, LOCALES.split()[:5]), strict=True)
    return tuple(
        rng.choice(sorted(name for name in set().union(*names) if name.lower() in words))
        for names in lists
    )


def in_case_of(mention, name):
    if mention.islower():
        return name.lower()
    return name.upper() if mention.isupper() else name


def renamed(text, old, new, shared):
    """The chat with each mention of the name replaced, in usernames and e-mail addresses too."""
    new_part = dict(zip(map(str.lower, old), new, strict=True))
    part = re.compile("|".join(sorted(old, key=len, reverse=True)), re.IGNORECASE)
    handle = r"\b[a-z]+\d+\b|\b\w+(?=@)"
    mention = rf"(?P<handle>{handle})|(?i:\b{old[0]} +{old[1]}\b|\b(?P<alone>{part.pattern})\b)"

    def replace(match):
        if match["handle"]:
            return part.sub(lambda p: re.sub(r"\W", "", new_part[p[0].lower()].lower()), match[0])
        if match["alone"] and match[0].lower() in shared:
            ends_clause = match[0].istitle() and text[match.end() : match.end() + 1] in ",.!?\n"
            if not ends_clause and not GREETING.search(text, 0, match.start()):
                return match[0]
        return part.sub(lambda p: in_case_of(p[0], new_part[p[0].lower()]), match[0])

    return re.sub(mention, replace, text)


def view(record):
    """The masked text, and for each span the first span that has its value."""
    values = [record.text[start:end] for start, end, _ in record.spans]
    [masked] = redact_unit([record], Masks(), random.Random(0))
    return masked.text, [values.index(value) for value in values]


def full_name_labels(records):
    """The label of each span that holds the customer's full name."""
    for record in records:
        name = " ".join(customer(record.text))
        yield from (label for start, end, label in record.spans if name in record.text[start:end])


def show_difference(before, after):
    texts = before.text, after.text, view(before)[0], view(after)[0]
    for old, new, old_view, new_view in zip(*(text.split("\n") for text in texts), strict=False):
        if old_view != new_view:
            print(f"  {old}\n  {new}\n    {old_view}\n    {new_view}")
            return
    print(f"  other spans are equal: {customer(before.text)}, {customer(after.text)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds abcd/")
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--chats", type=int, help="how many; by default all that state a name")
    parser.add_argument("--detectors", nargs="+", default=["fast", "default"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each chat's first difference")
    options = parser.parse_args()

    texts = [chat.text for chat in load_records(options.data / f"abcd/fresh_{options.split}.jsonl")]
    shared = shared_words(texts)
    chats = [text for text in texts if customer(text)][: options.chats]
    for detector in options.detectors:
        originals = detect_records([Record(text) for text in chats], detector)
        print(f"{detector:8} labels of full names: {dict(Counter(full_name_labels(originals)))}")
        for draw in (any_name, word_name):
            rng = random.Random(options.seed)
            others = [Record(renamed(text, customer(text), draw(rng), shared)) for text in chats]
            pairs = zip(originals, detect_records(others, detector), strict=True)
            changed = [pair for pair in pairs if view(pair[0]) != view(pair[1])]
            same = len(chats) - len(changed)
            print(f"{detector:8} {draw.__name__:9} {same}/{len(chats)} = {same / len(chats):.1%}")
            for pair in changed if options.show else ():
                show_difference(*pair)


if __name__ == "__main__":
    main()
