"""`redact` writes back the layout and the files that it read, and JSON stays valid."""

import gzip
import json
import random
import re
from pathlib import Path

import chats
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from redact.commands import redacted, run, save

from selectivedp.detect import detect_records
from selectivedp.errors import InputError
from selectivedp.records import Record, add_spans, load_labelled, load_records
from selectivedp.records.markup import dump_marked
from selectivedp.redact import Fakes, Masks, redact_file, redact_unit
from selectivedp.spans import Span


def test_a_call_keeps_its_form_and_loses_its_secrets():
    expected = chats.with_call("<USERNAME>", "<PASSWORD>", "<ZIP>", "<FIRST_NAME>")
    assert redacted([chats.with_call()]) == [expected]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_calls_in_a_table_are_read_back_with_their_fakes(suffix):
    redacted([chats.with_call()], "--with fakes", suffix)
    [record] = load_records(f"out.{suffix}")
    _, asked, answered, _ = record.messages()
    assert list(asked["tool_calls"][0]["function"]["arguments"]) == [
        "username",
        "password",
        "zip_code",
    ]
    assert list(json.loads(answered["content"])) == ["ok", "customer", "note"]
    assert record.tools() == chats.TOOLS
    assert not any(secret in record.text for secret in ("manager", "sunshine", "14224", "Jos\\u"))


def test_a_secret_number_in_typed_arguments_becomes_null():
    def row(zip_code):
        function = {"name": "find", "arguments": {"zip": zip_code, "fast": True}}
        return {"messages": [{"role": "assistant", "tool_calls": [{"function": function}]}]}

    assert redacted([row(14224)], suffix="parquet") == [row(None)]


def test_an_id_that_holds_a_secret_is_replaced_in_the_call_and_its_result():
    row = json.loads(json.dumps(chats.with_call()).replace("call_1", "for_manager"))
    _, asked, answered, _ = redacted([row])[0]["messages"]
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"] != "for_manager"


USE = {"type": "tool_use", "id": "t1", "name": "find_order", "input": {"note": "#"}}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "#"}


@pytest.mark.parametrize(
    "row",
    [
        {
            "system": "#",
            "conversations": [{"from": "human", "value": "#"}, {"from": "gpt", "value": "a"}],
        },
        {"instruction": "#", "input": "", "output": "#", "history": [["#", "a"]]},
        {"prompt": [{"role": "customer", "content": "#"}], "completion": "#"},
        {"chat_id": 1, "speaker": "end-user", "message": "#"},
        {"messages": "[{'role': 'user', 'content': '#'}]"},
        {"messages": [{"role": "assistant", "content": None, "refusal": "#"}]},
        {"messages": [{"role": "tool", "content": {"a": ["#", None]}}]},
        {
            "messages": [
                {"role": "assistant", "content": [{"type": "thinking", "thinking": "#"}, USE]},
                {"role": "user", "content": [RESULT, {"type": "text", "text": "#"}]},
            ]
        },
        {"text": "<|im_start|>user\n#<|im_end|>\n<|im_start|>assistant\n<think>#</think>"},
    ],
)
def test_every_layout_is_written_back(row):
    def having(value):
        return json.loads(json.dumps(row).replace("#", value))

    assert redacted([having("jo@example.com")]) == [having("<EMAIL>")]


def test_fakes_read_as_one_conversation_across_rows():
    said = [("customer", "My name is Sheri Sahni, zip 14224."), ("agent", "Thanks Sheri.")]
    rows = [{"chat_id": 1, "speaker": speaker, "text": text} for speaker, text in said]
    text = " ".join(row["text"] for row in redacted(rows, "--with fakes"))
    assert re.fullmatch(r"My name is (?!Sheri)(\w+) \w+, zip \d{5}\. Thanks \1\.", text)


def test_a_labelling_file_holds_calls():
    records = detect_records(load_records([chats.with_call()]), "fast")
    Path("a.txt").write_text(dump_marked(enumerate(records)), encoding="utf-8")
    assert load_labelled("a.txt") == records
    redact_file("a.txt", "b.txt", "fast")
    assert load_records("b.txt")[0].tools() == chats.TOOLS


def test_the_view_of_a_call_does_not_depend_on_its_secrets():
    rows = [chats.with_call(), chats.with_call("b.o", 'a "b\\" {', 10001, "Wolfgang")]
    one, two = (
        redact_unit([record], Fakes(), random.Random(0))
        for record in detect_records(load_records(rows), "fast")
    )
    assert one == two


values = st.recursive(
    st.none() | st.integers() | st.floats(-9, 9) | st.text('a"\\é\n😀 ', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('k"', max_size=2), inner),
    max_leaves=6,
)


@given(values, st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9)), max_size=6))
def test_json_stays_valid_under_any_spans_and_replacements(value, places):
    text = json.dumps({"a": value})
    spans = [Span(at, min(at + size, len(text)), "X") for at, size in places if at < len(text)]
    for replacer in (Masks(), lambda label, rng: '"\\\n'):
        [view] = redact_unit([add_spans(Record(text), spans)], replacer, random.Random(0))
        assert isinstance(json.loads(view.text), dict)


ROWS = [{"user": "u1", "text": "Café 4471"}, {"user": "u2", "text": "=A 12"}]
TEXTS = ["Café <NUMBER>", "=A <NUMBER>"]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records"])
def test_pandas_reads_back_the_json_that_it_wrote(orient):
    pd.DataFrame(ROWS, index=["jo@example.com", "x"]).to_json("a.json.gz", orient=orient)
    redact_file("a.json.gz", "b.json.gz", "digits", keep_columns=["user"])
    assert list(pd.read_json("b.json.gz", orient=orient)["text"]) == TEXTS
    assert b"jo@" not in gzip.decompress(Path("b.json.gz").read_bytes())


@pytest.mark.parametrize(("name", "encoding"), [("a.txt", "utf-16"), ("a.csv", "cp1252")])
def test_a_table_keeps_the_encoding_by_which_excel_reads_it(name, encoding):
    Path(name).write_text("n\ttext\r\n\tCafé 4471\r\n", encoding, newline="")
    redact_file(name, f"r{name}", "digits")
    assert Path(f"r{name}").read_bytes() == "n\ttext\r\n\tCafé <NUMBER>\r\n".encode(encoding)


def test_a_workbook_keeps_its_tables_and_nothing_that_was_not_examined():
    with pd.ExcelWriter("a.xlsx") as writer:
        for name, rows in {"Ann Lee": ROWS[:1], "notes": [{"a": "Ann"}], "more": ROWS[:1]}.items():
            pd.DataFrame(rows).assign(n=0.5).to_excel(writer, sheet_name=name, index=False)
        writer.book["more"]["B2"].value, writer.book["more"]["B2"].data_type = ROWS[1]["text"], "s"
    redact_file("a.xlsx", "b.xlsx", "digits", keep_columns=["user", "n"])
    book = openpyxl.load_workbook("b.xlsx")
    assert book.sheetnames == ["Sheet1", "Sheet2"]
    assert [list(sheet.values)[1] for sheet in book] == [("u1", text, 0.5) for text in TEXTS]
    assert book["Sheet2"]["B2"].data_type == "s"


def test_several_files_are_one_data_set_and_become_a_folder():
    Path("in/more").mkdir(parents=True)
    save("in/a.jsonl", [{"user": "u", "text": "my password is sunshine"}])
    save("in/more/b.csv", [{"user": "u", "text": "I typed sunshine"}])
    run("detect in/a.jsonl in/more/b.csv --out s.jsonl --unit user --detector fast")
    run("redact in --out out --unit user --spans s.jsonl")
    assert [record.text for record in load_records(["out/a.jsonl", "out/more/b.csv"])] == [
        "my password is <PASSWORD>",
        "I typed <PASSWORD>",
    ]
    with pytest.raises(InputError, match="already in use"):
        redact_file("in", "out", "digits")
    with pytest.raises(InputError, match="give a folder"):
        redact_file("in", "all.jsonl", "digits")


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv"])
def test_files_of_one_kind_can_be_joined(suffix):
    for number in (1, 2):
        save(f"part{number}.{suffix}", ROWS[:1])
    redact_file(f"part*.{suffix}", f"all.{suffix}", "digits")
    assert [record.text for record in load_records(f"all.{suffix}")] == TEXTS[:1] * 2
