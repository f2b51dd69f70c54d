"""`redact` writes back the layout and the files that it read, and JSON stays valid."""

import datetime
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
    expected = json.loads(json.dumps(expected).replace("call_1", "call00001"))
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


def test_an_id_is_replaced_in_the_call_and_its_result():
    row = json.loads(json.dumps(chats.with_call()).replace("call_1", "jo_sahni"))
    _, asked, answered, _ = redacted([row])[0]["messages"]
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"] == "call00001"


USE = {"type": "tool_use", "id": "call00001", "name": "find_order", "input": {"note": "#"}}
RESULT = {"type": "tool_result", "tool_use_id": "call00001", "content": "#"}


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
        {"messages": [{"role": "tool", "content": ["#", "a"]}]},
        {"messages": [{"role": "#", "content": [RESULT]}]},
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


@given(values, st.lists(st.tuples(st.integers(0, 90), st.integers(1, 9)), max_size=6))
def test_json_stays_valid_under_any_spans_and_replacements(value, places):
    text = json.dumps({"a": value, "b": json.dumps({"c": value})})
    spans = [Span(at, min(at + size, len(text)), "X") for at, size in places if at < len(text)]
    for replacer in (Masks(), lambda label, rng: '"\\\n'):
        [view] = redact_unit([add_spans(Record(text), spans)], replacer, random.Random(0))
        is_one_secret = bool(view.spans) and view.spans[0].start == 0
        assert is_one_secret or isinstance(json.loads(view.text), dict)


def masked(record):
    return redact_unit([record], Masks(), random.Random(0))[0].text


@pytest.mark.parametrize("secret", ['{"a": [1, 2, 3]}', '["b"]', "7"])
@pytest.mark.parametrize(("text", "mask"), [("It is #.", "<X>"), ('{"k": #}', '"<X>"')])
def test_a_secret_that_is_json_shows_nothing_of_its_shape(secret, text, mask):
    span = Span(start := text.index("#"), start + len(secret), "X")
    assert masked(add_spans(Record(text.replace("#", secret)), [span])) == text.replace("#", mask)


@pytest.mark.parametrize("secret", ["José Müller", 'a"b\\c', "01/05/1990", 14224])
@pytest.mark.parametrize("options", [{"secret_columns": ["password"]}, {}])
def test_a_columns_secret_is_found_in_json_within_json(secret, options):
    def text(value):
        return json.dumps({"a": json.dumps({"b": value}).replace("/", "\\/")})

    save("a.jsonl", [{"text": text(secret), "password": secret}])
    redact_file("a.jsonl", "b.jsonl", "supplied", **options)
    assert load_records("b.jsonl")[0].text == text("<PASSWORD>")


def test_a_declared_secret_is_found_in_json_that_was_cut_off():
    [record] = load_records([{"text": '{"a": "Jos\\u00e9", "b', "n": "José"}], secret_columns=["n"])
    assert masked(record) == '{"a": "<N>", "b'


def test_keys_that_share_a_mask_keep_their_values():
    def row(arguments):
        call = {"function": {"name": "find", "arguments": arguments}}
        return {"messages": [{"role": "assistant", "tool_calls": [call]}]}

    given, expected = {"a@b.com": "in", "c@d.com": "out"}, {"<EMAIL>": "in", "<EMAIL> 2": "out"}
    assert redacted([row(given)]) == [row(expected)]
    [view] = redact_unit(
        detect_records(load_records([row(given)]), "fast"), Masks(), random.Random(0)
    )
    assert view.messages()[0]["tool_calls"][0]["function"]["arguments"] == expected


def test_answers_that_are_numbers_become_text_in_parquet():
    pd.DataFrame({"question": ["a", "b"], "answer": [14224, 5]}).to_parquet("a.parquet")
    redact_file(
        "a.parquet",
        "b.parquet",
        lambda text: [(*m.span(), "X") for m in re.finditer("14224", text)],
    )
    assert list(pd.read_parquet("b.parquet")["answer"]) == ["<X>", "5"]


def test_a_workbooks_secret_columns_are_never_passed_over():
    book = openpyxl.Workbook()
    book.active.append(["text", "dob", "name"])
    book.active.append(["Ann, born 1990-01-05", datetime.date(1990, 1, 5)])
    book.active["C2"].number_format = "0"  # empty, and no formula
    book.save("a.xlsx")
    assert masked(*load_records("a.xlsx", secret_columns=["dob"])) == "Ann, born <DOB>"
    book.active["C2"] = '="Ann"'
    book.save("a.xlsx")
    with pytest.raises(InputError, match="cell C2: a formula has no saved value"):
        load_records("a.xlsx", secret_columns=["name"])


def test_one_lines_encoding_does_not_garble_another():
    Path("a.txt").write_bytes("José\nJOSÉ’s\n".encode("cp1252") + "Zoë\n".encode())
    with pytest.raises(InputError, match="line 3: UTF-8, after"):
        load_records("a.txt")


def test_a_folders_data_may_be_about_licenses():
    Path("in").mkdir()
    for name in ("license-renewals", "license", "README-first"):
        Path(f"in/{name}.txt").write_text(name, encoding="utf-8")
    assert [record.text for record in load_records("in")] == ["license-renewals"]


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
