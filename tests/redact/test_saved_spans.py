"""Spans are used only on the data that they were made for."""

import json
from pathlib import Path

import pytest
from redact.commands import load, run, save

from selectivedp.detect import detect_file
from selectivedp.errors import InputError
from selectivedp.options import Options
from selectivedp.records import Columns, attach_spans, load_records
from selectivedp.training.corpus import load_corpus

ROWS = [
    {"cid": 1, "text": "4155550119 is mine", "more": "is mine 4155550119", "a": "mine", "b": "is"},
    {"cid": 1, "text": "call at 4155550120", "more": "4155550120 call at", "a": "-", "b": "-"},
]


def use_spans(command, options):
    if command == "redact":
        return run(f"redact a.jsonl --out r.jsonl --spans s.jsonl {options}")
    return load_corpus("a.jsonl", None, Columns(unit="none"), Options().changed(spans="s.jsonl"))


@pytest.mark.parametrize("command", ["redact", "train"])
@pytest.mark.parametrize("changed", [ROWS[::-1], [ROWS[0], ROWS[1] | {"text": ROWS[1]["more"]}]])
def test_rows_of_equal_length_that_moved_or_changed_are_refused(command, changed):
    save("a.jsonl", ROWS)
    run("detect a.jsonl --out s.jsonl --detector digits")
    save("a.jsonl", changed)
    with pytest.raises(InputError, match="other text, rows in another order"):
        use_spans(command, "")
    assert not Path("r.jsonl").exists()


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("", "--unit cid", "--unit"),
        ("", "--text-column more", "text"),
        ("", "--text-column text --text-column more", "--text-column"),
        ("", "--secret-columns a", "--secret-columns"),
        ("--secret-columns a", "--secret-columns b", "secret columns"),
    ],
)
def test_other_columns_are_refused_in_either_direction(one, other, message):
    save("a.jsonl", ROWS)
    for name, made, used in [("s", one, other), ("t", other, one)]:
        run(f"detect a.jsonl --out {name} --detector digits {made}")
        with pytest.raises(InputError, match=message):
            run(f"redact a.jsonl --out r.jsonl --spans {name} {used}")
        run(f"redact a.jsonl --out {name}.jsonl --spans {name} {made}")


def test_the_same_records_in_another_format_fit_and_there_is_one_checksum():
    save("a.jsonl", ROWS)
    save("a.csv", ROWS)
    detect_file("a.jsonl", "s.jsonl", "digits")
    assert [r.spans[0].start for r in attach_spans(load_records("a.csv"), "s.jsonl")] == [0, 8]
    side = json.loads(Path("s.jsonl.meta").read_text())
    assert len(side.pop("checksum")) == 64
    facts = {"detector": "digits", "lengths": [18, 18], "units": [0, 1], "own_spans": 0}
    assert side == {"format_version": 2} | facts


def test_a_side_file_of_format_1_opens_and_is_checked_as_far_as_it_can_be():
    save("s.jsonl", [{"spans": [[0, 10, "ID"]]}, {"spans": []}])
    Path("s.jsonl.meta").write_text(
        '{"format_version": 1, "detector": "fast", "lengths": [18, 18], "units": [0, 1]}\n'
    )
    assert next(attach_spans(load_records(ROWS), "s.jsonl")).spans == ((0, 10, "ID"),)
    with pytest.raises(InputError, match="another --unit"):
        attach_spans(load_records(ROWS, unit_column="cid"), "s.jsonl")
    with pytest.raises(InputError, match="record 2"):
        attach_spans(load_records([ROWS[0], "call"]), "s.jsonl")


def test_spans_without_a_side_file_are_used_and_checked_by_any_text_they_hold():
    texts = [row["text"] for row in ROWS]
    save("a.jsonl", texts)
    save("s.jsonl", [{"spans": [{"start": 0, "end": 10, "text": "4155550119"}]}, {"spans": []}])
    assert "has no side file" in use_spans("redact", "")
    assert load("r.jsonl") == ["<SECRET> is mine", texts[1]]
    with pytest.raises(InputError, match="line 1: a span's 'text' is not"):
        list(attach_spans(load_records(texts[::-1]), "s.jsonl"))


def test_an_interrupted_run_starts_afresh_on_changed_data_whatever_the_files_times(monkeypatch):
    def stop(done, total):
        if done == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr("selectivedp.detect.files.stamp_of", lambda path: [])
    save("a.jsonl", ROWS)
    with pytest.raises(KeyboardInterrupt):
        detect_file("a.jsonl", "s.jsonl", "digits", on_progress=stop)
    save("a.jsonl", ROWS[::-1])
    detect_file("a.jsonl", "s.jsonl", "digits")
    assert [line["spans"][0]["start"] for line in load("s.jsonl")] == [8, 0]
