"""Choosing detectors, and what happens to their spans within a privacy unit."""

import itertools
import logging
import subprocess
import sys
import textwrap
import traceback

import pytest
import regex

from selectivedp import Span
from selectivedp.detect import detect_records, detect_units, get_detector, patterns
from selectivedp.errors import DetectionError, InputError
from selectivedp.records import Record, load_records
from selectivedp.simulate import support_chats


def values(record):
    return [(record.text[start:end], label) for start, end, label in record.spans]


def found(text, detector):
    return values(detect_records([Record(text)], detector)[0])


def test_supplied_detects_nothing_and_spreads_nothing():
    record = Record("Anna 123 Anna", spans=(Span(0, 4, "PERSON"),))
    assert detect_records([record], "supplied") == [record]


def test_digits_marks_digits_only():
    assert found("Anna ab12cd 3", "digits") == [("12", "NUMBER"), ("3", "NUMBER")]


def test_mentions_spread_within_a_unit_and_no_further():
    records = [
        Record("my password is Blue Table", "a"),
        Record("try blue  table", "b"),
        Record("try blue  table", "a"),
    ]
    done = []
    marked = detect_records(records, "fast", done.append)
    assert [values(r) for r in marked[1:]] == [[], [("blue  table", "PASSWORD")]]
    assert done == [2, 3]


def test_own_spans_stay_and_spread_to_parts_of_a_name():
    record = Record("by river stone. ask stone", spans=(Span(3, 14, "PERSON"),))
    assert [v for v, _ in values(*detect_records([record], "fast"))] == ["river stone", "stone"]


def test_a_row_can_answer_the_row_before_it():
    rows = [Record("What is your username?", "a"), Record("sunshine", "a")]
    assert values(detect_records(rows, "fast")[1]) == [("sunshine", "USERNAME")]


def test_speaker_tags_and_line_breaks_survive_any_detector():
    def everything(text):
        return [(0, len(text))]

    assert found("SYS: a\nb\nUSR: c", everything) == [("a\nb", "SECRET"), ("c", "SECRET")]


def test_a_role_that_is_a_name_is_a_secret():
    messages = [{"role": "Alice Smith", "content": "hi"}, {"role": "assistant", "content": "hi"}]
    [record] = detect_records(load_records([{"messages": messages}]), "fast")
    assert values(record) == [("Alice Smith", "PERSON")]


def test_a_units_spans_do_not_depend_on_other_units():
    records = [Record(chat["text"]) for chat in support_chats(12)]
    together = detect_records(records, "default")
    assert [detect_records([r], "default")[0] for r in records[:4]] == together[:4]


def test_entity_scores_do_not_depend_on_the_batch_even_in_rounding():
    from selectivedp.detect.registry import NER_MODEL, _classifier

    text = "Mark went to Rose Hill"
    others = [f"{'so ' * count}Anna" for count in range(40)]
    entities = _classifier(NER_MODEL).entities
    assert entities([text])[0] == entities([*others, text])[-1] != []


def test_a_hub_model_reads_past_its_token_limit():
    text = "and so on, " * 300 + "said Angela Merkel."
    assert found(text, "ner:dslim/distilbert-NER") == [("Angela Merkel", "PERSON")]


def test_units_are_streamed():
    units = ([Record(str(number))] for number in itertools.count())
    assert values(next(detect_units(units, "digits"))[0]) == [("0", "NUMBER")]


def test_files_and_functions_join_in_a_union(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "re.txt").write_text("TICKET\tticket (?P<secret>[a-z]+)\n\n")
    (tmp_path / "deny.txt").write_bytes("\ufeffblue table\r\nORG\t王小\r\n".encode())
    (tmp_path / "allow.txt").write_text("Acmecorp\n")
    (tmp_path / "mine.py").write_text("def first(text):\n    return [{'start': 0, 'end': 2}]\n")
    text = "so ticket red, Blue-Table, blue tables, 我王小明, AcmeCorp"
    assert found(text, "regex:re.txt+deny:deny.txt+mine:first") == [
        ("so", "SECRET"),
        ("red", "TICKET"),
        ("Blue-Table", "SECRET"),
        ("王小", "ORG"),
    ]
    assert found("AcmeCorp, Bolvex", "fast+allow:allow.txt") == [("Bolvex", "NAME")]
    own = Record("AcmeCorp", spans=(Span(0, 8, "ORG"),))
    assert detect_records([own], "fast+allow:allow.txt") == [own]


def test_overlapping_spans_become_their_union():
    assert found("abc123", ["digits", lambda text: [(1, 4, "X")]]) == [("bc123", "X")]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("fast+nope", "no detector is called 'nope'"),
        ("regex", "regex:FILE"),
        ("fast:x", "takes nothing"),
        ("deny:missing.txt", "cannot read missing.txt"),
        ("regex:list.txt", "pattern 1 is broken"),
        ("allow:list.txt", "finds nothing alone"),
        ("no_such_module:f", "cannot import"),
        ("ner:./missing", "no such folder"),
        ("ner:distilbert/distilgpt2", "not a trained token classifier"),
        ("presidio:en_core_web_none", "python -m spacy download en_core_web_none"),
        ([], "a detector is"),
    ],
)
def test_a_bad_spec_is_one_clear_line(spec, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.txt").write_text("(a\n")
    with pytest.raises(InputError, match=message) as raised:
        get_detector(spec)
    assert "\n" not in str(raised.value)


class Short:
    name = "short"

    def detect(self, texts):
        return []


@pytest.mark.parametrize(
    "detector", [int, Short(), lambda text: None, lambda text: [(0, 99)], lambda text: [text]]
)
def test_a_failing_detector_stops_the_run_without_quoting_the_text(detector):
    secret = "swordfish"
    with pytest.raises(DetectionError) as raised:
        detect_records([Record(secret)], detector)
    assert secret not in "".join(traceback.format_exception(raised.value))


def test_a_pattern_that_times_out_is_an_error(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT", 0.01)
    with pytest.raises(DetectionError, match="timed out"):
        patterns.matches(regex.compile(r"(a|aa)+$"), "a" * 80 + "!")


def test_presidio_finds_its_entities_and_fails_closed(monkeypatch):
    from presidio_analyzer import pattern_recognizer

    detector = get_detector("presidio:en_core_web_sm")
    assert ("a@example.com", "EMAIL_ADDRESS") in found("write to a@example.com", detector)
    monkeypatch.setattr(pattern_recognizer, "REGEX_TIMEOUT_SECONDS", 0)
    with pytest.raises(DetectionError, match="timed out"):
        found("write to a@example.com " * 100, detector)
    logging.disable(logging.WARNING)
    try:
        with pytest.raises(DetectionError, match="timed out"):
            found("write to a@example.com " * 100, detector)
        assert logging.root.manager.disable == logging.WARNING
    finally:
        logging.disable(logging.NOTSET)


def test_each_tier_adds_to_the_one_below():
    text = "Yesterday she paid John Smith three dollars for the book."
    tiers = ["low-entity", "high-entity", "low-contextual", "high-contextual"]
    hidden = [set()] + [{value for value, _ in found(text, tier)} for tier in tiers]
    added = [above - below for below, above in itertools.pairwise(hidden)]
    assert added == [{"Yesterday", "John Smith"}, {"three dollars"}, {"she", "book"}, {"paid"}]


def test_the_screen_needs_no_presidio_and_default_no_network_or_spacy_pipeline():
    get_detector("screen")  # so that the models are cached
    script = """
        import socket, sys
        used = []
        def refuse(*arguments, **options):
            used.append(arguments)
            raise OSError
        socket.socket.connect = socket.getaddrinfo = refuse

        from selectivedp.detect import get_detector
        assert "torch" not in sys.modules
        assert get_detector("surprisal").detect(["it is 123"]) == [[(6, 9, "SECRET")]]
        assert not {"spacy", "presidio_analyzer"} & set(sys.modules)

        import spacy
        spacy.load = refuse
        assert get_detector("default").detect(["a@example.com"]) == [[(0, 13, "EMAIL")]]
        assert not used
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
