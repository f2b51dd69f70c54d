"""The files that `detect` and `label` wrote in version 0.1.0, with the detector `digits`."""

import json
import re
from pathlib import Path

import pytest
from released import stored_runs as runs

from selectivedp import InputError, JFTTrainer, Span
from selectivedp.records import load_labelled


def trainer_on_spans(data, **options):
    quick = {"first_phase": "plain", "replacement": "masks", "max_steps": 1, "progress": False}
    return JFTTrainer("base", data, spans="spans.jsonl", **quick | options)


def test_stored_spans_redact_their_text():
    flags = ["--spans", "spans.jsonl", "--unit", "user", "--out", "redacted.jsonl"]
    runs.command("selectivedp", "redact", "texts.jsonl", *flags)
    masked = [re.sub(r"\d+", "<NUMBER>", row["text"]) for row in runs.read_rows("texts.jsonl")]
    assert [row["text"] for row in runs.read_rows("redacted.jsonl")] == masked


def test_the_side_file_names_the_detector():
    privacy = trainer_on_spans("texts.jsonl", unit_column="user").train().privacy
    assert (privacy.detector, privacy.units) == ("digits", 3)


def test_the_side_file_refuses_other_text():
    rows = runs.read_rows("texts.jsonl")
    rows[3]["text"] += " Goodbye."
    with pytest.raises(InputError, match="record 4"):
        trainer_on_spans(rows, unit_column="user").train()


def test_the_side_file_refuses_other_units():
    each_alone = [row["text"] for row in runs.read_rows("texts.jsonl")]
    with pytest.raises(InputError, match="another --unit"):
        trainer_on_spans(each_alone).train()


def test_a_labelled_sample_has_its_texts_units_and_marks():
    rows, records = runs.read_rows("texts.jsonl"), load_labelled("sample.txt")
    for row, record in zip(rows, records, strict=True):
        digits = tuple(Span(*run.span(), "NUMBER") for run in re.finditer(r"\d+", row["text"]))
        assert (record.text, record.unit, record.spans) == (row["text"], row["user"], digits)


def test_a_labelled_sample_of_chats_has_its_messages_and_marks():
    rows, records = runs.read_rows("conversations.jsonl"), load_labelled("chat-sample.txt")
    for row, record in zip(rows, records, strict=True):
        messages = [{"role": each["role"], "content": each["content"]} for each in row["messages"]]
        assert record.messages() == messages
        [(start, end, label)] = record.spans
        assert (record.text[start:end], label) == ("4071", "ID")


def test_a_labelled_sample_can_still_be_corrected_and_measured():
    path = Path("sample.txt")
    path.write_bytes(path.read_bytes().replace("Zoë".encode(), "{{PERSON|Zoë}}".encode()))
    flags = ["--detector", "digits", "--json"]
    score = json.loads(runs.command("selectivedp", "measure", "sample.txt", *flags))
    assert (score["units"], score["missed"], score["labels"]["PERSON"]["missed"]) == (3, 1, 1)
