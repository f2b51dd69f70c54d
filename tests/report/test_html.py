import json
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
import tiny

from selectivedp.accounting import Ledger, Mechanism
from selectivedp.attacks import audit_model, plant_canaries
from selectivedp.detect.measure import measure_detector
from selectivedp.errors import InputError
from selectivedp.records import load_records
from selectivedp.report import PrivacyReport, wording
from selectivedp.report.html import write_report
from selectivedp.simulate import support_chats

MARKUP = '<script>alert("{{ 7 * 7 }}")</script><img src=//x>'
PHASES = [
    Mechanism(MARKUP, "redacted", 0.1, 0.0, 20),
    Mechanism("dpsgd", "original", 0.25, 3.3, 6),
]
RECORDS = [
    replace(record, spans=tuple(span._replace(label=MARKUP) for span in record.spans))
    for record in load_records(support_chats(40))
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def report(phases, **options):
    settings = {"method": "jft", "detector": "digits", "replacement": "fakes", "base_model": None}
    return PrivacyReport.from_ledger(
        Ledger(phases), delta=1e-6, units=20, noise_source="entropy", **(settings | options)
    )


@pytest.fixture(scope="module")
def privacy():
    score = measure_detector(RECORDS, "digits")
    return report(PHASES, unit_column=MARKUP, detector_score=score, evaluation={MARKUP: 1.5})


@pytest.fixture(scope="module")
def audit(privacy):
    return audit_model(
        tiny.gpt2(len(tiny.tokenizer()), n_positions=512),
        tiny.tokenizer(),
        members=RECORDS[:20],
        non_members=RECORDS[20:],
        canaries=plant_canaries([], seed=0)[1],
        privacy=privacy,
        candidates=16,
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, privacy, audit):
    return write_report(tmp_path_factory.mktemp("report"), privacy, audit).parent


def test_the_verdict_and_the_guarantee_come_first(folder, privacy):
    text = Page(folder / "report.html").text
    parts = [
        "Verdict: inconclusive",
        wording.headline(privacy),
        "What is and is not protected",
        "How much the detector finds",
        "How the model was trained",
        "Attacks on secrets",
        "Membership, for information",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert all(" ".join(section.text.split()) in text for section in wording.sections(privacy))


def test_markup_in_the_data_shows_as_text_and_the_page_fetches_nothing(folder):
    page = Page(folder / "report.html")
    assert page.text.count(MARKUP) == 5  # unit column, phase, evaluation and two tables of labels
    assert "script" not in page.tags
    assert [address.split(",")[0] for address in page.addresses] == [
        "data:image/svg+xml;base64"
    ] * 3


def test_the_page_holds_no_secret(folder):
    text = Page(folder / "report.html").text
    assert not any(r.text[start:end] in text for r in RECORDS for start, end, _ in r.spans)


def test_audit_json_rebuilds_the_same_page_and_a_newer_format_is_refused(folder, privacy, tmp_path):
    data = json.loads((folder / "audit.json").read_text())
    assert (
        write_report(tmp_path, privacy, data).read_bytes() == (folder / "report.html").read_bytes()
    )
    with pytest.raises(InputError):
        write_report(tmp_path, privacy, data | {"format_version": 3})


def test_no_check_that_was_too_small_is_shown_as_passed(folder):
    page = (folder / "report.html").read_text()
    outcomes = re.findall(r'<td class="n"><span class="tag (\w+)">', page)
    decoys, extraction, *canaries, epsilon, sentences = outcomes
    assert (decoys, epsilon, sentences) == ("inconclusive", "underpowered", "inconclusive")
    assert canaries == ["inconclusive", "underpowered"] * 2
    assert extraction == "pass"  # twenty units are enough to show that it is rare


def figures(value, path=()):
    """Every number in nested JSON, by its place."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, each in items for k, v in figures(each, (*path, key)).items()}
    return {path: value} if isinstance(value, int | float) else {}


def test_an_audit_of_format_1_opens_whole_and_its_pass_is_not_shown_as_earned(privacy, tmp_path):
    old = json.loads((Path(__file__).parent / "audit_format_1.json").read_text())
    path = write_report(tmp_path, privacy, old)
    new, text = json.loads((tmp_path / "audit.json").read_text()), Page(path).text
    assert (old["verdict"], new["verdict"], new["format_1_verdict"]) == (
        "pass",
        "inconclusive",
        "pass",
    )
    assert figures(old | {"format_version": 2}) == figures(new)
    assert all(finding["text"] in text for finding in old["findings"])
    assert "Planted secrets" in text and "Membership, for information" in text
    assert "stored in format 1" in text and 'class="tag pass"' not in path.read_text()
    assert write_report(tmp_path / "again", privacy, new).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("phases", "says"),
    [
        (PHASES[:1], "Detected secrets are protected with epsilon 0"),
        (PHASES[1:], "All the text of any one unit"),
        ([Mechanism("plain", "original", 0.1, 0.0, 20)], "No privacy guarantee"),
    ],
)
def test_without_an_audit_the_page_claims_no_verdict(phases, says, tmp_path):
    text = Page(write_report(tmp_path, report(phases))).text
    assert says in text and "holds no attacks" in text and "Verdict" not in text
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_without_privacy_json_the_page_claims_no_guarantee(audit, tmp_path):
    assert "No guarantee is on record" in Page(write_report(tmp_path, None, audit)).text


def test_the_report_needs_neither_torch_nor_the_attacks():
    code = "import sys, selectivedp.report.html; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
