"""`redact` leaves no column unread, and spoils none that is harmless."""

import datetime
import json
import shlex
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from redact.commands import load, redacted, run, save

from selectivedp.errors import InputError
from selectivedp.options import Options
from selectivedp.records import Columns, load_records
from selectivedp.redact import redact_file
from selectivedp.training.corpus import load_corpus

FORMATS = ["jsonl", "json", "csv", "parquet"]
BOTH = "--text-column prompt --text-column completion"
PAIRS = [
    {"prompt": "my password is sunshine", "completion": "So sunshine failed"},
    {"prompt": "Is there sunshine?", "completion": "Call 415-555-0119"},
]
HARMLESS = {
    "id": "t-1001",
    "row": 1234567,
    "conversation_id": "3f2a9c1e-1b2c-4d5e-8f90-123456789abc",
    "label": "ham",
    "intent": "card_arrival",
    "model_name": "gpt-4",
    "speaker": "customer",
    "stars": 4,
    "loss": float("inf"),
    "score": 0.4155550119,
    "has_phone": "yes",
    "solved": True,
    "created_at": "2024-01-05 10:00:00",
    "timestamp": 1704448800,
    "comment": "works well",
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_rows_text_columns_are_one_unit(suffix):
    assert redacted(PAIRS, BOTH, suffix) == [
        {"prompt": "my password is <PASSWORD>", "completion": "So <PASSWORD> failed"},
        {"prompt": "Is there sunshine?", "completion": "Call <PHONE>"},
    ]
    faked = redacted(PAIRS, f"{BOTH} --with fakes", suffix)[0]
    fake = faked["prompt"].removeprefix("my password is ")
    assert faked["completion"] == f"So {fake} failed" and fake != "sunshine"


def test_detect_and_preview_take_several_text_columns():
    chat = [{"role": "user", "content": "Pin 12"}]
    save("a.jsonl", [{"prompt": chat, "completion": "34", "spans": []}, {"completion": "a 5"}])
    run(f"detect a.jsonl --out s.jsonl --detector digits {BOTH}")
    found = [[(s["column"], s["start"]) for s in line["spans"]] for line in load("s.jsonl")]
    assert found == [[("prompt", 10), ("completion", 0)], [("completion", 2)]]
    shown = run(f"preview a.jsonl --detector digits {BOTH}")
    assert "record 1, prompt\nuser: Pin {{NUMBER|12}}" in shown and "record 2, completion" in shown
    run(f"redact a.jsonl --out r.jsonl --spans s.jsonl {BOTH}")
    again = load_records("r.jsonl", text_column=["prompt", "completion"])
    assert [[r.text[s.start : s.end] for s in r.spans] for r in again[:2]] == [["<NUMBER>"]] * 2
    with pytest.raises(InputError, match="no column 'promt'"):
        run("preview a.jsonl --text-column promt --text-column completion")
    with pytest.raises(InputError, match="needs a 'column'"):
        load_records([PAIRS[0] | {"spans": [[0, 2]]}], text_column=["prompt", "completion"])


@pytest.mark.parametrize("spans", [False, True])
def test_a_header_is_a_cue_and_the_summary_names_it(spans):
    Path("a.csv").write_text("id,E-mail (work),Phone #,text\n1,ann@example.com,5550119,Hello\n")
    run("detect a.csv --out s --detector fast")
    said = run(f"redact a.csv --out r.csv {'--spans s' if spans else '--detector fast'}")
    assert Path("r.csv").read_text() == "id,E-mail (work),Phone #,text\n1,<EMAIL>,<PHONE>,Hello\n"
    assert "2 cells in 'E-mail (work)', 'Phone #'" in said and "unchanged: 'id'." in said


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("detector", ["fast", "digits"])
def test_other_columns_lose_their_secrets_and_nothing_else(suffix, detector):
    secret = {
        "name": "Hope Green",
        "password": "biscuit",
        "contact no": 5550119,
        "x": 4155550120,
        "postCode": 14224,
        "location": [52.14224, 0.14224],
        "notes": "Write to ann@example.com today",
        "meta": {"user": {"name": "river", "plan": "gold"}, "phones": [{"home": 5550121}]},
    }
    row = HARMLESS | secret | {"text": "I typed biscuit"}
    [after] = redacted([row], f"--detector {detector}", suffix)
    [before] = load(f"in.{suffix}")
    assert {name: after[name] for name in HARMLESS} == {name: before[name] for name in HARMLESS}
    for word in ("Hope", "Green", "biscuit", "555", "14224", "ann@", "river"):
        assert word not in str([after[name] for name in [*secret, "text"]])
    assert after["notes"] == "Write to <EMAIL> today" and "gold" in str(after["meta"])


def test_a_secret_in_a_label_or_an_id_is_no_label():
    row = {"text": "a", "label": "ann@example.com", "id": "415-555-0119", "uuid": "jsmith1985"}
    row |= {"speaker": "Will", "row": 4155550119, "seen": {"ann@example.com": 1, "b@c.org": 2}}
    [after] = redacted([row])
    assert not any(word in str(after) for word in ("@", "555", "smith", "Will"))
    assert list(after["seen"].values()) == [1, 2]
    Path("list.txt").write_text("ID\tK\\d+\n")
    assert redacted([{"text": "a", "id": "K12"}], "--detector regex:list.txt")[0]["id"] == "<ID>"


def test_a_units_secrets_are_masked_in_its_other_columns_and_in_no_other_units():
    rows = [
        {"cid": 1, "text": "Hello", "word": "", "note": "sunshine or teapot", "code": 4471},
        {"cid": 2, "text": "Hello", "word": "", "note": "sunshine or teapot", "code": 4471},
        {"cid": 1, "text": "my password is sunshine\npin 4471", "word": "teapot"},
    ]
    first, second, _ = redacted(rows, "--unit cid --secret-columns word")
    assert first["note"] == "<PASSWORD> or <WORD>" and first["code"] != 4471
    assert first["cid"] == 1 and second == rows[1]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("unit", "ids"), [("email", ["a@b.org", "c@d.org"]), ("chat", [7, 4155550119])]
)
def test_a_unit_column_that_holds_secrets_is_numbered(suffix, unit, ids):
    rows = [{unit: ids[n % 2], "text": "Hi"} for n in range(3)]
    found = [row[unit] for row in redacted(rows, f"--unit {unit} --with fakes", suffix)]
    assert found == [f"<{unit.upper()}_{n}>" for n in (1, 2, 1)]


def test_a_column_is_kept_only_by_its_name():
    save("a.jsonl", [{"text": "Hi", "Agent e-mail": "a@b.org", "email": "c@d.org"}])
    said = run("redact a.jsonl --out r.jsonl --detector fast --keep-columns agent_e_mail")
    assert load("r.jsonl") == [{"text": "Hi", "Agent e-mail": "a@b.org", "email": "<EMAIL>"}]
    assert "Kept without being examined: 'Agent e-mail'." in said
    for name, message in [("emial", "no column 'emial'"), ("text", "cannot be kept")]:
        with pytest.raises(InputError, match=message):
            redact_file("a.jsonl", "b.jsonl", "fast", keep_columns=[name])


@pytest.mark.parametrize(("keep", "resumed_at"), [([], 2), (["n"], 0)])
def test_examining_other_columns_continues_unless_they_changed(keep, resumed_at):
    seen = []

    def stop(done, total):
        seen.append(done)
        if done == 2 and total in seen:  # the text is done
            raise KeyboardInterrupt

    save("a.jsonl", [{"n": 4155550119, "text": "Hi", "name": "Ann" + "a" * n} for n in range(4)])
    with pytest.raises(KeyboardInterrupt):
        redact_file("a.jsonl", "r.jsonl", "fast", on_progress=stop)
    assert not any("Ann" in path.read_text() for path in Path("r.jsonl.partial").iterdir())
    seen.clear()
    redact_file(
        "a.jsonl", "r.jsonl", "fast", keep_columns=keep, on_progress=lambda n, _: seen.append(n)
    )
    assert seen[:2] == [4, resumed_at]
    assert {row["name"] for row in load("r.jsonl")} == {"<PERSON>"}
    assert not Path("r.jsonl.partial").exists()


def test_fields_beside_a_json_files_records_are_examined():
    document = {"owner": "ann@example.com", "version": 2, "data": [{"text": "Hi"}]}
    assert redacted(document, suffix="json") == document | {"owner": "<PERSON>"}


def test_parquet_keeps_its_types_and_no_value_survives_in_them():
    columns = {
        "text": ["Hi"],
        "phone": pyarrow.array([4155550119]),
        "dob": [datetime.date(1985, 3, 2)],
        "kind": pyarrow.DictionaryArray.from_arrays([0], ["web", "ann@example.com"]),
        "extra": pyarrow.array([[("password", "biscuit")]], pyarrow.map_("string", "string")),
        "scan": [b"\xffbiscuit"],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet", compression="none")
    redact_file("a.parquet", "r.parquet", "fast")
    before, after = map(pyarrow.parquet.read_table, ("a.parquet", "r.parquet"))
    assert after.schema.types == before.schema.types
    assert list(after.to_pylist()[0].values())[1:] == [
        *(None, None, "web", [("password", "<PASSWORD>")], b"<BINARY>")
    ]
    assert after["kind"].chunk(0).dictionary.to_pylist() == ["web"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([('["open door", "blue sky"]', "open door, blue sky")], "<WORD>, <WORD>"),
        ([("mother's day", "on mother’s day")], "on <WORD>"),
        ([("", "a teapot"), ("teapot", "Hi")], "a <WORD>"),
    ],
)
def test_declared_secrets_are_replaced(rows, expected):
    rows = [{"cid": 1, "word": word, "text": text} for word, text in rows]
    options = "--detector supplied --unit cid --secret-columns word"
    assert redacted(rows, options, "csv")[0]["text"] == expected


@pytest.mark.parametrize("comments", [True, False])
def test_every_command_honours_the_marks_of_a_labelling_file(comments):
    chat = [{"role": "user", "content": "A biscuit\nand {tea}"}]
    save("a.jsonl", [{"who": "a@b.org", "text": "A biscuit"}, {"who": "a@b.org", "messages": chat}])
    said = run("label a.jsonl --out 'my sample.txt' --detector fast --unit who")
    path = Path("my sample.txt")
    lines = path.read_text().replace("biscuit", "{{biscuit}}").splitlines(keepends=True)
    path.write_text("".join(line for line in lines if comments or not line.startswith("#")))

    suggested = shlex.split(said.split("then: selectivedp ")[1])
    assert json.loads(run([*suggested, "--json"]))["detector"] == "fast"
    assert run("preview 'my sample.txt' --detector fast").count("A {{SECRET|biscuit}}") == 2
    run("detect 'my sample.txt' --out s.jsonl --detector supplied --unit who")
    assert [line["spans"][0]["start"] for line in load("s.jsonl")] == [2, 8]
    [unit] = load_corpus(path, None, Columns(), Options()).train
    assert [record.spans[0].start for record in unit] == [2, 8]
    run("redact 'my sample.txt' --out r.txt --detector fast")
    assert not any(word in Path("r.txt").read_text() for word in ("biscuit", "{{", "a@b"))
    text, chat = load_records("r.txt")
    assert (text.text, chat.text) == ("A <SECRET>", "user: A <SECRET>\nand {tea}")
    assert text.unit == chat.unit is not None
