"""What the relaxed screen keeps hidden. Brackets mark what the strict screen hid."""

import re

import pytest

from selectivedp.detect.recurring import many_units, relaxed
from selectivedp.records import Record
from selectivedp.spans import Span

# Each pair of words in the tests' own sentences is everyday language here.
BACKGROUND = ["it was and that is all", "we got for you", "try once more"] * 20


def strict(text):
    spans, removed = [], 0
    for match in re.finditer(r"\[(.*?)\]", text):
        spans.append(Span(match.start() - removed, match.end() - removed - 2, "SECRET"))
        removed += 2
    return Record(re.sub(r"[\[\]]", "", text), spans=tuple(spans))


def hidden(*texts, allowed=()):
    """For each text, the stretches that stay hidden."""
    screened = [[strict(text)] for text in [*texts, *BACKGROUND]]
    redacted = [[Record(record.text)] for [record] in screened]
    units = list(relaxed(redacted, screened, frozenset(allowed)))[: len(texts)]
    return [[record.text[start:end] for start, end, _ in record.spans] for [record] in units]


@pytest.mark.parametrize("secret", ["483920", "seven two nine four one", "qzkvwd", "#$%&"])
@pytest.mark.parametrize("copies", [1, 19])
def test_identifiers_and_rare_words_stay_hidden(secret, copies):
    assert all(secret in " ".join(each) for each in hidden(*[f"we got [{secret}]"] * copies))


def test_a_number_is_hidden_though_each_of_its_digits_is_common():
    common = [f"it was [{digit}]" for digit in ("seven", "two", "nine", "four")] * 20
    assert hidden("we got [seven two nine four]", *common)[0] == ["seven two nine four"]


@pytest.mark.parametrize("phrase", ["qzkvwd", "harbor pencil whisper"])
def test_what_many_units_share_is_learned(phrase):
    assert not any(hidden(*[f"we got [{phrase}]"] * 20))


def test_a_surprising_stretch_of_one_unit_is_left_to_cross_fitting():
    assert hidden("we got [harbor pencil whisper]\nit was [harbor pencil whisper]") == [[]]


@pytest.mark.parametrize(
    "variation",
    [
        "[Harbor Pencil Whisper]",
        "HARBOR-PENCIL-WHISPER",
        "[harbor. Pencil]. Whisper",
        "[whisper, pencil, harbor]",
        "harbors pencils whisper",
        "[harbor and pencil and whisper]",
        "[harbor crayon whisper]",
    ],
)
def test_a_stretch_that_recurs_with_a_variation_is_hidden_in_both_units(variation):
    first, second = hidden("we got [harbor pencil whisper]", f"try {variation} once more")
    assert (first, second) == (["harbor pencil whisper"], [strict(variation).text])


def test_one_surprising_word_that_recurs_is_hidden():
    assert hidden("we got [sunshine]", "try [Sunshine] once more") == [["sunshine"], ["Sunshine"]]


def test_an_ordinary_sentence_that_a_few_units_share_is_hidden():
    sentence = "my wife left me last year"
    assert hidden(sentence) == [[]]
    assert hidden(f"{sentence}.", f"try once more\n{sentence.upper()}")[0] == [sentence]


def test_an_allowed_phrase_is_not_hidden_for_recurring():
    assert not any(hidden(*["green leaf trust"] * 3, allowed=["Green Leaf Trust"]))


def test_a_detected_secrets_text_is_never_read():
    def spans(*values):
        units = [[Record(f"{value} pencil", spans=(Span(0, 5, "ID"),))] for value in values]
        return [record.spans for [record] in relaxed(units, units)]

    assert spans("a b c", "a b c") == spans("a b c", "x y z") == [(Span(0, 5, "ID"),)] * 2


def test_units_without_words_pass_through():
    units = [[Record("")], [], [Record("...")]]
    assert list(relaxed(units, units)) == units
    assert list(relaxed([[]], [[]])) == [[]]


def test_in_large_data_more_units_must_share_a_phrase():
    assert [many_units(units) for units in (10, 2000, 1_000_000)] == [20, 20, 10_000]
