"""Parsing, `is_built_in` and the list of names all follow from the table of detectors."""

import re
from pathlib import Path

import pytest

from selectivedp.detect.registry import DETECTORS, Kind, get_detector, get_policy, is_built_in
from selectivedp.errors import InputError


def finding(_, word):
    return get_policy(lambda text: [(*each.span(), "WORD") for each in re.finditer(word, text)])


def test_a_new_detector_is_one_row(monkeypatch):
    monkeypatch.setitem(DETECTORS, "pet", Kind(finding, argument="WORD", default="cat"))
    for name, expected in [("pet", [(2, 5)]), ("pet:dog+digits", [(9, 12), (13, 14)])]:
        [spans] = get_detector(name).detect(["a cat, a dog 7"])
        assert [span[:2] for span in spans] == expected
    assert is_built_in("pet + digits")
    assert not is_built_in("pet:dog")
    with pytest.raises(InputError, match=r"choose from default, .*, regex:FILE, .*, pet$"):
        get_detector("pets")


@pytest.mark.parametrize(
    "name", ["ner", "ner:x", "deny", "default:folder", "os:getcwd", "MODULE", "fast+x", ""]
)
def test_a_name_that_could_load_the_users_files_or_code_is_not_built_in(name):
    assert not is_built_in(name)


def test_the_manual_lists_every_detector():
    manual = (Path(__file__).parents[2] / "docs" / "detectors.md").read_text()
    for name, kind in DETECTORS.items():
        assert (f"`{name}:{kind.argument}`" if kind.argument else f"`{name}`") in manual
