import json
import math
import subprocess
import sys

import numpy as np
import pytest

from selectivedp.accounting import Ledger, Mechanism, epsilon
from selectivedp.errors import InputError

ENTRY = {"name": "a", "sees": "original", "sample_rate": 0.1, "noise_multiplier": 1.0, "steps": 5}


def test_a_stored_ledger_keeps_its_reserved_steps_and_adds_up():
    ledger = Ledger()
    ledger.open("a", "original", np.float32(0.125), np.float64(1))
    ledger.reserve()
    ledger.reserve(np.int64(9))
    again = Ledger.from_dict(json.loads(json.dumps(ledger.to_dict())))
    assert again.entries == (Mechanism("a", "original", 0.125, 1.0, 10),)

    again.open("b", "original", 0.125, 1.0)
    again.reserve(10)
    twice = epsilon([Mechanism("a", "original", 0.125, 1.0, 20)], 1e-6)
    assert epsilon(again.entries, 1e-6) == pytest.approx(twice, 1e-4)
    assert len(ledger.entries) == 1


@pytest.mark.parametrize("steps", [0, -1, 0.5, True])
def test_steps_cannot_be_taken_back(steps):
    ledger = Ledger([Mechanism(**ENTRY)])
    with pytest.raises(InputError):
        ledger.reserve(steps)
    assert ledger.entries == (Mechanism(**ENTRY),)


def test_steps_need_an_open_entry():
    with pytest.raises(RuntimeError, match="open"):
        Ledger().reserve()


@pytest.mark.parametrize(
    "data",
    [None, [], {}, {"entries": []}, {"format_version": True, "entries": []}, {"format_version": 1}]
    + [{"format_version": 1, "entries": entries} for entries in ("", {}, [None], [{}])]
    + [
        {"format_version": 1, "entries": [ENTRY, ENTRY | change]}
        for change in (
            {"sees": "Original"},
            {"steps": -1},
            {"steps": "5"},
            {"steps": 1.5},
            {"sample_rate": 0},
            {"sample_rate": 1.1},
            {"noise_multiplier": math.nan},
            {"noise_multiplier": None},
            {"sensitivity": 2},
        )
    ],
)
def test_a_damaged_ledger_is_an_error_and_never_empty(data):
    with pytest.raises(InputError, match="ledger is damaged"):
        Ledger.from_dict(data)


def test_a_newer_ledger_asks_for_an_upgrade():
    with pytest.raises(InputError, match="upgrade"):
        Ledger.from_dict({"format_version": 2, "entries": []})


def test_accounting_and_reports_load_no_model_library():
    code = """
import sys
from selectivedp import accounting, report
accounting.calibrate_noise(3, 1e-6, 0.1, 10)
assert not {"torch", "transformers", "spacy", "presidio_analyzer"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
