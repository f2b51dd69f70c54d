import json

import datasets
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from selectivedp.errors import InputError
from selectivedp.records import Record, group_units, load_records, split_units
from selectivedp.spans import Span

CHAT = [{"role": "user", "content": "I am Ann"}, {"role": "assistant", "content": "Hi Ann"}]


def secrets(record):
    return [(record.text[start:end], label) for start, end, label in record.spans]


@pytest.mark.parametrize(
    "container",
    [
        pandas.DataFrame,
        datasets.Dataset.from_list,
        lambda rows: datasets.Dataset.from_list(rows).to_pandas(),
        lambda rows: pandas.DataFrame(rows).convert_dtypes(),
        iter,
    ],
)
def test_data_frames_and_datasets_read_as_lists_do(container):
    rows = [
        {"text": "Ann", "messages": None, "spans": [{"start": 0, "end": 3, "label": "P"}], "u": 1},
        {"text": None, "messages": CHAT, "spans": None, "u": 2},
        {"text": None, "messages": None, "spans": [], "u": 1},
    ]
    records = load_records(container(rows), unit_column="u")
    assert records == load_records(rows, unit_column="u")
    assert records[0] == Record("Ann", "1", (Span(0, 3, "P"),))
    assert records[1].messages() == CHAT and records[2].text == ""


def test_a_chat_reads_the_same_in_every_form():
    parts = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in CHAT]
    records = load_records([CHAT, {"messages": json.dumps(CHAT)}, {"Messages": parts}])
    records += load_records([{"talk": json.dumps(CHAT)}], text_column="talk")
    assert {record.text for record in records} == {"user: I am Ann\nassistant: Hi Ann"}
    assert all(record.messages() == CHAT for record in records)


def test_spans_of_a_chat_stay_within_its_turns():
    silent = {"role": "tool", "content": None}
    (across,) = load_records([{"messages": [CHAT[0], silent, CHAT[1]], "spans": [[11, 35, "X"]]}])
    assert secrets(across) == [("Ann", "X"), ("Hi", "X")]
    (within,) = load_records([[CHAT[0], {**CHAT[1], "spans": [[3, 6]]}]])
    assert within.spans == (Span(29, 32, "SECRET"),)


@pytest.mark.parametrize(
    "row",
    [
        {"text": "a", "messages": CHAT},
        {"messages": [{"role": "user", "words": "a"}]},
        {"messages": [{"who": "human", "value": "a"}]},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": "a"}]}]},
        {"messages": [{"role": "assistant", "content": None, "tool_calls": [{"id": "a"}]}]},
        {"text": "abc", "spans": [{"start": 1, "end": 4}]},
        {"text": "abc", "spans": [{"start": 0.5, "end": 2}]},
        {"text": "abc", "spans": [{"begin": 0, "end": 2}]},
        {"text": "abc", "spans": "0-2"},
    ],
)
def test_what_would_be_lost_or_misplaced_is_an_error(row):
    with pytest.raises(InputError, match="record 2"):
        load_records(["fine", row])


def test_spellings_of_one_id_are_one_unit_and_leading_zeros_count():
    ids = [7, "7", " 7", 7.0, "7.0", "007", "70", "é", "e\u0301"]
    records = load_records([{"text": "a", "id": id_} for id_ in ids], unit_column="id")
    assert [len(unit) for unit in group_units(records)] == [5, 1, 1, 2]


@pytest.mark.parametrize("cell", [None, "", " ", float("nan"), pandas.NA])
def test_an_empty_unit_is_an_error(cell):
    with pytest.raises(InputError, match="record 1: the unit cell is empty"):
        load_records([{"text": "a", "id": cell}], unit_column="id")


@pytest.mark.parametrize(
    ("value", "text", "found"),
    [
        ("Ann Lee", "ANN LEE and ann\n lee", ["ANN LEE", "ann\n lee"]),
        ("Ann", "Annual report for Ann's ann99", ["Ann", "ann"]),
        ("Smith", "mail jsmith@x.org", ["jsmith"]),
        (
            "José Straße",
            "İİ JOSE STRASSE, jose\u0301 straße",
            ["JOSE STRASSE", "jose\u0301 straße"],
        ),
        ("Zoë", "Hi Zoe\u0308!", ["Zoe\u0308"]),
        ("田中", "私は田中です", ["田中"]),
        ("a+b (c)", "is a+b (c)", ["a+b (c)"]),
        (4471.0, "order A4471.", ["4471"]),
        (["Bob", None, "Eve"], "Eve and Bob", ["Eve", "Bob"]),
        (" ", "a b", []),
    ],
)
def test_a_secret_column_marks_its_value_in_the_text(value, text, found):
    rows = [{"text": text, "Full name": value}, {"text": text}]
    marked, other = load_records(rows, secret_columns=["full_name"])
    assert secrets(marked) == [(occurrence, "FULL_NAME") for occurrence in found]
    assert other.spans == ()


def test_a_misspelt_secret_column_is_an_error():
    with pytest.raises(InputError, match="no column 'emial'"):
        load_records([{"text": "a", "email": "b"}], secret_columns=["emial"])


@given(st.integers(2, 50), st.floats(0.01, 0.99), st.integers())
def test_a_split_depends_on_positions_and_seed_alone(count, share, seed):
    kept, held = split_units(range(count), share, seed)
    assert kept and held and sorted(kept + held) == list(range(count))
    assert abs(len(held) - share * count) <= 1
    assert split_units([f"unit {n}" for n in range(count)], share, seed)[1] == [
        f"unit {n}" for n in held
    ]
