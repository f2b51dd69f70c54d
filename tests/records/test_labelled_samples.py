import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selectivedp.errors import InputError
from selectivedp.records import load_labelled, load_records
from selectivedp.records.markup import dump_marked
from selectivedp.spans import Span

AWKWARD = ["{{", "}}", "{", "|", "\\", "\\n", "\\u0041", "\n", "\r", "===", "---", "#", " ", "\t"]
TEXT = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8")).map("".join)


@st.composite
def labelled(draw, key):
    text = draw(TEXT)
    cuts = sorted(draw(st.sets(st.integers(0, len(text)))))
    spans = [[*pair, "A|}B"] for pair in zip(cuts[::2], cuts[1::2], strict=False)]
    return {key: text, "spans": spans}


MESSAGES = st.lists(st.builds(lambda m, role: m | {"role": role}, labelled("content"), TEXT))
ROWS = st.lists(
    labelled("text") | MESSAGES.map(lambda m: {"messages": m, "who": m and m[0]["role"]}),
    max_size=3,
)


@settings(max_examples=100)
@given(ROWS)
def test_the_marked_form_survives_an_editor_exactly(tmp_path_factory, rows):
    rows = [{**row, "u": n % 2} for n, row in enumerate([{"text": "a", "who": None}, *rows])]
    records = load_records(rows, unit_column="u", secret_columns=["who"])
    lines = dump_marked(enumerate(records)).split("\n")
    path = tmp_path_factory.mktemp("sample") / "sample.txt"
    path.write_bytes(("\ufeff" + "\r\n".join(line.rstrip() for line in lines) + "\r\n").encode())
    assert load_labelled(path) == records


@pytest.fixture
def edited(tmp_path):
    def edited(old, new):
        records = load_records([{"text": "Hello\nBob, I am Ann", "spans": [[0, 5, "NAME"]]}])
        (tmp_path / "s.txt").write_text(dump_marked(enumerate(records)).replace(old, new))
        return load_labelled(tmp_path / "s.txt")

    return edited


def test_marks_can_be_added_and_removed(edited):
    (record,) = edited("{{NAME|Hello}}\nBob, I am Ann", "Hello\n{{PERSON|Bob}}, I am {{Ann}}")
    assert record.spans == (Span(6, 9, "PERSON"), Span(16, 19, "SECRET"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Bob", "{{Bob", "line 8: a mark is not closed"),
        ("Bob", "{Bob}", "line 8: unexpected {"),
        ("Bob", "{{{{Bob}}}}", "line 8: unexpected {{"),
        ("Bob", "Rob", "line 6: this record's text was changed"),
        ("format 1", "format 2", "cannot read"),
    ],
)
def test_a_slip_in_editing_is_reported_with_its_line(edited, old, new, message):
    with pytest.raises(InputError, match=message):
        edited(old, new)


def test_unlabelled_data_does_not_pass_for_data_without_secrets():
    assert load_labelled([{"text": "a", "spans": []}])[0].spans == ()
    with pytest.raises(InputError, match="'spans'"):
        load_labelled([{"text": "a"}])
