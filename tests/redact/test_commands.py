import csv
import datetime
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from selectivedp.cli import app
from selectivedp.detect import detect_records, get_detector
from selectivedp.detect.files import detect_file
from selectivedp.errors import InputError
from selectivedp.records import attach_spans, load_labelled, load_records, spans_detector
from selectivedp.redact.files import redact_file

ROWS = [{"user": f"u{n % 3}", "text": f"{'é' * n} pin {4000 + n}"} for n in range(10)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("a.jsonl", ROWS)


def save(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def lines(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def files():
    return sorted(path.name for path in Path().iterdir())


def run(command, detector="--detector digits"):
    return CliRunner().invoke(app, f"{command} {detector}", catch_exceptions=False).stdout


def test_detect_writes_a_line_for_each_record_in_order():
    save("a.jsonl", [*ROWS, {"user": "u0", "text": ""}])
    run("detect a.jsonl --out s.jsonl --unit user")
    found = [[(s["start"], s["end"]) for s in line["spans"]] for line in lines("s.jsonl")]
    assert found == [[(n + 5, n + 9)] for n in range(10)] + [[]]
    assert set(lines("s.jsonl")[0]["spans"][0]) == {"start", "end", "label"}
    records = load_records("a.jsonl", unit_column="user")
    assert list(attach_spans(records, "s.jsonl")) == detect_records(records, "digits")
    assert spans_detector("s.jsonl") == "digits"
    assert files() == ["a.jsonl", "s.jsonl", "s.jsonl.meta"]


@pytest.mark.parametrize(
    ("rows", "unit", "message"),
    [
        (ROWS[:-1], "user", "10 lines for 9 records"),
        ([*ROWS[:-1], {**ROWS[-1], "text": "well " + ROWS[-1]["text"]}], "user", "record 10"),
        (ROWS, None, "another --unit"),
    ],
)
def test_spans_made_for_other_data_are_refused(rows, unit, message):
    run("detect a.jsonl --out s.jsonl --unit user")
    with pytest.raises(InputError, match=message):
        attach_spans(load_records(rows, unit_column=unit), "s.jsonl")


@pytest.mark.parametrize("command", ["detect", "redact"])
def test_bad_input_writes_nothing_and_nothing_is_overwritten(command):
    before = Path("a.jsonl").read_text()
    with pytest.raises(InputError, match="already in use"):
        run(f"{command} a.jsonl --out a.jsonl")
    assert Path("a.jsonl").read_text() == before
    Path("a.jsonl").write_text(before + "{broken")
    with pytest.raises(InputError, match="line 11"):
        run(f"{command} a.jsonl --out b.jsonl")
    assert files() == ["a.jsonl"]


def interrupt(work, detector="digits", **options):
    def stop(done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work("a.jsonl", "out.jsonl", detector, on_progress=stop, **options)


def resumed_at(work, detector="digits", **options):
    seen = []
    work("a.jsonl", "out.jsonl", detector, on_progress=lambda done, _: seen.append(done), **options)
    work("a.jsonl", "whole.jsonl", detector, **options)
    assert lines("out.jsonl") == lines("whole.jsonl")
    assert not Path("out.jsonl.partial").exists()
    return seen[0]


@pytest.mark.parametrize("work", [detect_file, redact_file])
def test_an_interrupted_run_continues_and_has_stored_no_text(work):
    interrupt(work, unit_column="user")
    assert not Path("out.jsonl").exists()
    assert not any("pin" in path.read_text() for path in Path("out.jsonl.partial").iterdir())
    with Path("out.jsonl.partial/spans.jsonl").open("a") as file:
        file.write('{"spans": [{"sta')
    assert resumed_at(work, unit_column="user") == 4


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_killed_run_continues():
    script = (
        "import os; from selectivedp.detect.files import detect_file; detect_file('a.jsonl', "
        "'out.jsonl', 'digits', on_progress=lambda done, _: done == 4 and os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert resumed_at(detect_file) == 4


@pytest.mark.parametrize("change", [{}, {"detector": "supplied"}, {"secret_columns": ["user"]}])
def test_a_changed_input_or_option_starts_afresh(change):
    interrupt(detect_file)
    if not change:
        save("a.jsonl", ROWS[::-1])
    assert resumed_at(detect_file, **change) == 0


def test_an_edited_deny_list_starts_afresh():
    Path("deny.txt").write_text("other\n")
    interrupt(detect_file, "deny:deny.txt")
    Path("deny.txt").write_text("pin\n")
    assert resumed_at(detect_file, "deny:deny.txt") == 0


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.txt", "pin #\r\n\r\n é # "),
        ("a.jsonl", '{"n": 7, "text": "é #", "more": [true, null, "\\ud83d"]}\n"#"\n'),
        ("a.json", '{\n  "n": 7,\n  "data": [\n    {\n      "text": "#"\n    }\n  ]\n}\n'),
        ("a.csv", '\ufeffId;Text;n\r\n007;"a;\n""b"" #";-1,5\r\n8;;+44\r\n'),
        ("a.csv", 'text\n"a, #"\n""\n'),
        ("a.tsv", 'id\ttext\n1\t"a #\n2\t#" b\n'),
    ],
)
def test_redact_changes_nothing_but_the_secrets(name, template):
    Path(name).write_bytes(template.replace("#", "4471").encode())
    run(f"redact {name} --out r{name}")
    assert Path(f"r{name}").read_bytes() == template.replace("#", "<NUMBER>").encode()


@pytest.mark.parametrize(
    "spans", [[[{"start": 0, "end": 3, "text": "Ann"}], None], ["[[0,3]]", None]]
)
def test_redacted_parquet_keeps_its_types(spans):
    kept = {"n": pyarrow.array([1, None], pyarrow.int8()), "on": [datetime.date(2020, 1, 2)] * 2}
    text = pyarrow.array(["Ann 4471", "99"]).dictionary_encode()
    table = pyarrow.table({"text": text, "spans": spans, "pin": [4471, None], **kept})
    pyarrow.parquet.write_table(table, "a.parquet")
    run("redact a.parquet --out r.parquet --secret-columns pin")
    redacted = pyarrow.parquet.read_table("r.parquet")
    assert redacted.select(list(kept)) == table.select(list(kept))
    assert redacted["text"].to_pylist() == ["<SECRET> <PIN>", "<NUMBER>"]
    assert redacted["pin"].to_pylist() == ["<PIN>", None]
    assert [record.spans[0].end for record in load_records("r.parquet")] == [8, 8]
    assert b"Ann" not in Path("r.parquet").read_bytes()


@pytest.mark.parametrize("replacement", ["masks", "fakes"])
def test_the_redacted_file_does_not_depend_on_the_secrets(replacement):
    for name, pin, out in [("Ann", 4471, "one"), ("Bartholomew Lee", 12, "two")]:
        content = f"{name} has {pin}"
        message = {"role": "user", "content": content, "name": name, "meta": {name: pin}}
        span = {"start": 0, "end": len(name), "text": name}
        rows = [
            {"who": name, "pin": pin, "text": content, "spans": [span]},
            {"who": name, "pin": None, "messages": [message | {"spans": [span], "n": pin}]},
            {"who": name, "messages": [{"role": name, "content": "Hi"}]},
            {"who": "Eve", "messages": json.dumps([message | {"content": [{"text": str(pin)}]}])},
        ]
        save("a.jsonl", rows)
        options = f"--with {replacement} --unit who --secret-columns who,pin"
        assert "'meta', 'n', 'name'" in run(f"redact a.jsonl --out {out}.jsonl {options}")
    assert lines("one.jsonl") == lines("two.jsonl")
    first, second, _, third = load_records("one.jsonl", unit_column="who")
    assert first.unit == second.unit != third.unit
    assert second.messages()[0]["content"] == first.text


def test_saved_spans_give_the_same_redaction():
    run("detect a.jsonl --out s.jsonl")
    run("redact a.jsonl --out one.jsonl --with fakes")
    run("redact a.jsonl --out two.jsonl --with fakes --spans s.jsonl", detector="")
    assert lines("one.jsonl") == lines("two.jsonl") != ROWS


def test_cells_that_a_spreadsheet_would_run_stay_text():
    Path("a.csv").write_text("text,spans,note,n\n=A+4471,,@SUM(A),-5\n-x,,+1+cmd,1e-3\n")
    run("redact a.csv --out r.csv --keep-columns note,n")
    _, one, two = csv.reader(Path("r.csv").read_text().splitlines())
    assert [one[0], *one[2:]] == ["'=A+<NUMBER>", "'@SUM(A)", "-5"]
    assert two == ["'-x", "[]", "'+1+cmd", "1e-3"]
    assert list(load_records("r.csv")[0].pieces())[1] == ("<NUMBER>", "NUMBER")


def test_a_preview_shows_markup_as_text():
    save("a.jsonl", [{"text": "<script>[bold]\x1b[H pin 4471", "spans": [[0, 1, '"><img>']]}])
    run("preview a.jsonl --out p.html")
    page = Path("p.html").read_text(encoding="utf-8")
    assert re.search("<mark[^>]*>4471</mark>", page)
    assert "<script" not in page and "<img" not in page and "http:" not in page
    shown = run("preview a.jsonl")
    assert "[bold]" in shown and "{{NUMBER|4471}}" in shown and "\x1b[H" not in shown


def test_label_samples_whole_units_with_the_detectors_marks():
    run("label a.jsonl --out sample.txt --unit user --size 2")
    sample = load_labelled("sample.txt")
    units = {record.unit for record in sample}
    marked = detect_records(load_records("a.jsonl", unit_column="user"), "digits")
    assert len(units) == 2
    assert set(sample) == {record for record in marked if record.unit in units}


def test_a_parquet_files_metadata_is_not_passed_on(tmp_path):
    frame = pd.DataFrame({"text": ["Pin 12"]})
    frame.attrs = {"owner": "jo@example.com"}
    frame.to_parquet(tmp_path / "in.parquet")
    redact_file(tmp_path / "in.parquet", tmp_path / "out.parquet", "digits")
    assert b"jo@example" in (tmp_path / "in.parquet").read_bytes()
    assert not pd.read_parquet(tmp_path / "out.parquet").attrs
    assert b"jo@example" not in (tmp_path / "out.parquet").read_bytes()


def test_spaces_around_a_listed_pattern_are_no_part_of_it(tmp_path):
    (tmp_path / "list.txt").write_text("ID\tK\\d+ \r\n")
    assert get_detector(f"regex:{tmp_path / 'list.txt'}").detect(["K12"]) == [[(0, 3, "ID")]]


def test_a_tilde_is_home_in_each_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a.txt").write_text("Pin 4821\n")
    detect_file("~/a.txt", "~/spans", "digits")
    redact_file("~/a.txt", "~/b.txt", spans="~/spans")
    assert "4821" not in (redacted := (tmp_path / "b.txt").read_text())
    assert redacted.startswith("Pin <")
