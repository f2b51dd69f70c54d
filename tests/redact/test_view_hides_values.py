import os
import random
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from selectivedp.records import load_records
from selectivedp.redact import Fakes, Masks, masked_share, redact_unit
from selectivedp.redact.fakes import _KINDS
from selectivedp.simulate import support_chats

FAKES = Fakes()
LABELS = [labels.split()[0] for labels in _KINDS] + ["SECRET"]


def message(slots, values):
    content, spans = "", []
    for before, which, label in slots:
        content += before
        spans.append([len(content), len(content) + len(values[which]), label])
        content += values[which]
    return {"role": "user", "content": content, "spans": spans}


SLOTS = st.lists(st.tuples(st.text(max_size=3), st.integers(0, 2), st.sampled_from(LABELS)))
UNITS = st.lists(st.lists(SLOTS, min_size=1, max_size=3), min_size=1, max_size=3)
VALUES = st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True)


def unit(shape, values):
    return load_records([[message(slots, values) for slots in chat] for chat in shape])


@pytest.mark.parametrize("replacer", [Masks(), FAKES])
@given(UNITS, VALUES)
def test_the_view_does_not_depend_on_the_values(replacer, shape, values):
    alike = ["Ann", "ann", "Ann "]  # not equal, so that they must not show as equal
    one, other = (redact_unit(unit(shape, v), replacer, random.Random(0)) for v in (values, alike))
    assert one == other
    assert masked_share(unit(shape, values)) == masked_share(unit(shape, alike))


@given(UNITS, VALUES)
def test_spans_and_turns_locate_one_replacement_for_each_value(shape, values):
    def numbered(label, rng):
        return f"<{rng.random()}>"

    view = redact_unit(unit(shape, values), numbered, random.Random(0))
    found = [record.text[start:end] for record in view for start, end, _ in record.spans]
    used = [which for chat in shape for slots in chat for _, which, _ in slots]
    fakes = dict(zip(used, found, strict=True))
    assert len(set(found)) == len(fakes)
    assert view == unit(shape, fakes)


MENTIONS = ["FIRST_NAME", "PERSON", "PERSON", "PERSON", "EMAIL", "USERNAME", "FIRST_NAME", "EMAIL"]
SHERI = "sheri|Sheri Sahni|Bo Li|Mrs SAHNI|s.sahni4@x.org|boli7|Bo|help@x.org"
RENEE = "Renee|Dr Renée M. O'Neil|Wolfgang Amadeus Mozart|oneil|renee@y.de|@wmozart|Wolfgang|a@b.c"


def faked(values):
    slots = [(", ", which, label) for which, label in enumerate(MENTIONS)]
    view = redact_unit(unit([[slots[:3]], [slots[3:]]], values.split("|")), FAKES, random.Random(0))
    return [text for record in view for text, label in record.pieces() if label]


def test_one_persons_fakes_agree_and_show_no_more_than_which_mentions_do():
    given, full, other, surname, email, login, other_given, unrelated = faked(SHERI)
    assert full == f"{given} {surname}" and surname.lower() in email
    assert other.split()[0] == other_given != given and other.split()[1].lower() in login
    assert surname.lower() not in unrelated
    assert faked(RENEE) == faked(SHERI)


def test_a_fake_is_not_redrawn_when_it_happens_to_equal_the_value():
    fake = FAKES("PERSON", random.Random(0))
    (record,) = redact_unit(unit([[[("", 0, "PERSON")]]], [fake]), FAKES, random.Random(0))
    assert record.messages()[0]["content"] == fake


def test_fakes_depend_on_the_stream_alone():
    script = (
        "import random; from selectivedp.redact import Fakes; f, r = Fakes(), random.Random(1); "
        f"print(ascii([f(label, r) for label in {LABELS} * 30]))"
    )
    elsewhere = subprocess.check_output(
        [sys.executable, "-c", script], text=True, env=os.environ | {"PYTHONHASHSEED": "7"}
    )
    rng = random.Random(1)
    here = [FAKES(label, rng) for label in LABELS * 30]
    assert ascii(here) == elsewhere.strip()
    assert all(re.fullmatch(r"[^<>{}#^\n]+", fake) for fake in here)


@pytest.mark.parametrize(
    ("labels", "pattern"),
    [
        ("EMAIL EMAIL_ADDRESS customerEmail e-mail", r"\S+@\S+\.\w+"),
        ("PHONE PHONE_NUMBER mobile", r"[-+() \d]{10,}"),
        ("IP IP_ADDRESS", r"\d+(\.\d+){3}"),
        ("PERSON PER customer_name", r"[A-Z]\w+( [A-Z]\w+)?"),
        ("USERNAME user_name", r"[a-z0-9]+"),
        ("ID order_id account_number US_DRIVER_LICENSE", r"[-A-Z\d]{6,}"),
        ("CARD CREDIT_CARD card_number", r"[- \d]{12,}"),
        ("ADDRESS STREET_ADDRESS", r"\d+ [A-Z].+"),
        ("NUMBER CARDINAL", r"\d+"),
    ],
)
def test_a_fake_suits_its_label(labels, pattern):
    rng = random.Random(0)
    for label in labels.split():
        fakes = {FAKES(label, rng) for _ in range(40)}
        assert len(fakes) > 20 and all(re.fullmatch(pattern, fake) for fake in fakes), label


def test_a_secret_counts_as_one_word():
    records = load_records([{"text": "I am Ann Marie Lee, hi", "spans": [[5, 18]]}, "ok"])
    assert masked_share(records) == 1 / 5


def test_simulated_chats_are_seeded_varied_and_marked():
    chats = support_chats(200)
    assert chats == support_chats(200) != support_chats(200, seed=1)
    views = {redact_unit([r], Masks(), random.Random())[0].text for r in load_records(chats)}
    assert len(views) > 190
    assert all("<" in view and not re.search(r"[\d@${}]", view) for view in views)
