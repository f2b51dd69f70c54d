import csv
import gzip
import io
import json

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from selectivedp.errors import InputError
from selectivedp.records import load_records, text_files
from selectivedp.records.columns import Columns
from selectivedp.records.load import read_records

TEXTS = ["Hi, I'm Zoë; ok", 'Two\nlines, "quoted"', "田中です 🙂"]
ROWS = [{"user id": f"u{n}", "text": text} for n, text in enumerate(TEXTS)]


def table(header=("user id", "text"), **dialect):
    buffer = io.StringIO()
    writer = csv.writer(buffer, **{"lineterminator": "\n"} | dialect)
    writer.writerows([header, *(row.values() for row in ROWS)])
    return buffer.getvalue()


JSON_LINES = "\n".join(map(json.dumps, ROWS))
SAME_DATA = {
    "plain.csv": table(),
    "excel.CSV": "\ufeff" + table(lineterminator="\r\n"),
    "semicolons.csv": table(delimiter=";"),
    "hint.csv": "sep=;\n" + table(delimiter=";"),
    "all-quoted.csv": table(quoting=csv.QUOTE_ALL),
    "header.csv": table(header=(" User_ID", "Text ")),
    "title.csv": "Support chats,\n" + table(),
    "notes.csv": "Export\nMade,today\n\n" + table(header=("user id", "text", "notes")),
    "empty-rows.csv": "\n,\n" + table().replace("u1", "\n,,\nu1") + " \n,\n",
    "trailing-commas.csv": table(lineterminator=",\n"),
    "padded.csv": table(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "quoted.tsv": table(delimiter="\t"),
    "plain.jsonl": JSON_LINES,
    "windows.jsonl": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n") + "\r\n",
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "lines.json": JSON_LINES,
    "pandas.json": pd.DataFrame(ROWS).to_json(),
    "lists.json": json.dumps(pd.DataFrame(ROWS).to_dict("list")),
    "packed.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "packed.CSV.GZ": gzip.compress(table(delimiter=";").encode("utf-16")),
    "powershell.jsonl": JSON_LINES.encode("utf-16"),
    "no-mark.csv": table().encode("utf-16-be"),
    "excel.txt": table(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "called-conversations.csv": "Conversations\n" + table(),
}


@pytest.fixture
def load(tmp_path):
    def load(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_records(tmp_path / name, **options)

    return load


def texts(records):
    return [record.text for record in records]


@pytest.mark.parametrize("name", SAME_DATA)
def test_every_form_gives_the_same_records(load, name):
    records = load(name, SAME_DATA[name], unit_column="user id")
    assert texts(records) == TEXTS
    assert [record.unit for record in records] == ["u0", "u1", "u2"]


@pytest.mark.parametrize(
    "text", ["José", "It’s 5 € – “ok”", "plain " * 20_000 + "\nMüller"], ids=len
)
def test_windows_1252_is_read_wherever_it_first_shows(load, text):
    assert texts(load("a.txt", text.encode("cp1252"))) == text.split("\n")


def test_a_workbook_gives_the_same_records(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"about": ["An export"]}).to_excel(writer, sheet_name="Cover")
        pd.DataFrame(ROWS).to_excel(writer, sheet_name="May", startrow=2)
        writer.book["May"]["A1"] = "Support chats"
        pd.DataFrame({"text": [4471]}).to_excel(writer, sheet_name="June")
    assert texts(load_records(tmp_path / "a.xlsx")) == [*TEXTS, "4471"]


def test_several_files_a_folder_and_a_pattern_are_one_data_set(tmp_path, caplog):
    names = ["part-2.txt", "part-10.txt", "sub/part-11.txt"]
    (tmp_path / "sub").mkdir()
    for name in [*names, "README.txt", ".hidden.txt", "~$open.xlsx", "scan.pdf"]:
        (tmp_path / name).write_text(name)
    paths = [str(tmp_path / name) for name in names]
    for source in (tmp_path, tmp_path / "**/part-*.txt", paths, [*paths, tmp_path]):
        assert texts(load_records(source)) == names
    assert "not read: .pdf" in caplog.text
    for source in (tmp_path / "*.csv", [*paths, "absent.txt"]):
        with pytest.raises(InputError, match="does not exist"):
            load_records(source)


def test_parquet_gives_the_same_records(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert load_records(tmp_path / "a.parquet") == load_records(ROWS)


@given(
    st.lists(st.text(st.sampled_from("ab ,;\"'\n\r\\é")), min_size=1).map(lambda t: ["x", *t]),
    st.sampled_from([(",", "csv"), (";", "csv"), ("\t", "tsv")]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, written, dialect):
    path = tmp_path_factory.mktemp("table") / f"a.{dialect[1]}"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=dialect[0]).writerows([("id", "text"), *enumerate(written)])
    assert texts(load_records(path)) == written


def test_a_text_file_has_a_record_on_each_line_that_is_not_blank(load):
    assert texts(load("a.txt", "\ufeffone\r\n\r\n \r\n two\u2028too")) == ["one", " two\u2028too"]


@pytest.mark.parametrize("last", ['5 inch"', "no closing quote"])
def test_stray_quotes_in_tsv_swallow_no_row(load, last):
    records = load("a.tsv", f'id\ttext\n1\t"Hello\n2\tmiddle\n3\t{last}\n')
    assert texts(records) == ['"Hello', "middle", last]


def test_in_a_table_of_one_column_commas_are_text(load):
    assert texts(load("a.csv", 'text\nwell, yes\n""\n\n"a, b"\n')) == ["well, yes", "", "a, b"]


def test_an_empty_text_keeps_its_place(load):
    assert texts(load("a.csv", "id,text\n1,\n2,b\n")) == ["", "b"]
    assert texts(load("a.jsonl", '{"text": null}\n{"text": "b"}\n')) == ["", "b"]


def test_a_cell_may_be_longer_than_the_csv_module_allows_by_default(load):
    assert texts(load("a.csv", f"id,text\n1,{'word ' * 100_000}\n")) == ["word " * 100_000]


def test_half_an_emoji_keeps_offsets_and_can_be_encoded(load):
    assert texts(load("a.jsonl", r'{"text": "a\ud83d b"}')) == ["a\ufffd b"]


def test_a_line_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE_CHARACTERS", 10)
    with pytest.raises(InputError, match="line 2: over the limit"):
        load("a.txt", "short\n" + "long" * 5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text\né\n".encode() + "hunter2 é\n".encode("cp1252"), "line 3: not UTF-8"),
        ("a.txt", "hunter2\nПривет, как дела у вас?".encode("cp1251"), "line 2: not UTF-8"),
        ("a.txt", "hunter2".encode("utf-16")[:-1], "UTF-16"),
        ("a.txt", b"hunter2\0", "line 1: a NUL"),
        ("a.txt", "id\tbody\n1\thunter2\n", "--text-column"),
        ("a.txt.gz", gzip.compress(b"hunter2", mtime=0)[:-9], "not a whole .gz"),
        ("a.csv", "id,text\n1,hunter2,more\n", "line 2: 3 cells"),
        ("a.csv", "id,text\n1,broken\nhunter2\n", "line 3: 1 cells"),
        ("a.csv", 'id,text\n1,"hunter2\n2,b\n', "line 2: a quoted cell"),
        ("a.csv", "1,hunter2\n2,b\n", "header"),
        ("a.csv", "id,type,body\n1,text,hunter2\n2,text,b\n", "header"),
        ("a.csv", "text,text\nhunter2,b\n", "several columns"),
        ("a.csv", "id,text\n", "no records"),
        ("a.jsonl", '{"text": "a"}\n{"text": "hunter2', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"body": "hunter2"}', "line 2: expected a column 'text'"),
        ("a.jsonl", '{"text": "hunter2", "text": "b"}', "same key twice"),
        ("a.jsonl", '{"text": {"a": "hunter2"}}', "found dict"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"body": "hunter2", "tags": ["a"]}', "expected a column 'text'"),
        ("a.json", '{"hunter2@example.org": "a"}', "expected a column 'text'"),
        ("a.json", '[\n{"text": "hunter2"},\n]', "line 3"),
        ("a.parquet", "hunter2", "not a readable Parquet"),
        ("a.xlsx", "hunter2", "not a readable .xlsx"),
        ("a.doc", "hunter2", "unknown format"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_one_line_that_does_not_quote_it(load, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        load(name, content)
    assert "hunter2" not in str(caught.value) and "\n" not in str(caught.value)
    assert caught.value.__context__ is None or caught.value.__suppress_context__


def test_an_indented_list_may_be_named_jsonl(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text(json.dumps([{"text": "a"}, {"text": "b"}], indent=2))
    assert [record.text for record in load_records(path)] == ["a", "b"]


@pytest.mark.parametrize("typed", ["Assistant", " assistant "])
def test_the_case_and_spaces_of_a_usual_role_do_not_matter(typed):
    message = {"content": "Hi Ann", "spans": [[3, 6]]}
    clean, other = ([message | {"role": role}] for role in ("assistant", typed))
    assert load_records([other]) == load_records([clean])


def test_a_rows_spans_are_not_shifted_by_trimming_a_role():
    row = {"messages": [{"role": " user", "content": "Ann here"}], "spans": [[7, 10]]}
    with pytest.raises(InputError, match="record 1: spaces around a role"):
        load_records([row])


@pytest.mark.parametrize("kind", ["target", "pair"])
def test_an_unquoted_line_break_does_not_make_an_empty_second_text(tmp_path, kind):
    path, columns = tmp_path / "a.csv", Columns(**{kind: "reply"})
    path.write_text("text,Reply\nHello\nthere,Hi\n")
    with pytest.raises(InputError, match="line 2: 1 cells under a header of 2"):
        list(read_records(path, columns))
    path.write_text("text,Reply,note\nHello,\n")
    (record,) = read_records(path, columns)
    assert [message["content"] for message in record.messages()] == ["Hello", ""]


def test_a_secret_that_a_spreadsheet_has_rounded_is_refused(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("card,text\n4.11111E+15,It is 4111111111111111\n")
    with pytest.raises(InputError, match="line 2: a spreadsheet has rounded the secret in CARD"):
        load_records(path, secret_columns=["card"])


@pytest.mark.parametrize("suffix", [".txt", ".jsonl", ".parquet"])
def test_a_record_over_the_limit_is_refused_in_any_format(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("selectivedp.records.content.MAX_RECORD_CHARACTERS", 2000)
    path, text = tmp_path / f"a{suffix}", "a" * 2001
    if suffix == ".parquet":
        pd.DataFrame({"text": [text]}).to_parquet(path)
    else:
        path.write_text(json.dumps(text))
    with pytest.raises(InputError, match="1: over the limit of 2,000 characters"):
        load_records(path)
