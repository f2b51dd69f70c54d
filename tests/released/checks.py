"""Comparing what today's code read or wrote with what the release stored."""

from pathlib import Path

import pytest
import torch
from released import stored_runs as runs
from safetensors.torch import load_file

from selectivedp.accounting import Mechanism

# In nats a token. A resumed run's noise stays below 1e-4. Losing the optimizer's state in a
# noise-free phase shows as 8e-3 or more.
PROBE_TOLERANCE = 1e-3


def assert_holds(found, stored, where="", tolerance=0.0):
    """Every stored value is found. Fields may have been added, and the version may have risen."""
    if isinstance(stored, dict):
        for name in stored.keys() - {"format_version"}:
            assert name in found, f"{where}/{name} is lost"
            assert_holds(found[name], stored[name], f"{where}/{name}", tolerance)
    elif isinstance(stored, list):
        assert len(found) == len(stored), where
        for index, (one, other) in enumerate(zip(found, stored, strict=True)):
            assert_holds(one, other, f"{where}/{index}", tolerance)
    elif isinstance(stored, float):
        assert found == pytest.approx(stored, rel=tolerance, abs=0), where
    else:
        assert found == stored, where


def assert_same_guarantee(privacy, released):
    """A new report has the ledger and the epsilons of the one that the release wrote."""
    fields = ("phases", "epsilon", "delta", "earlier_phases", "method", "detector")
    assert_holds(privacy.to_dict(), {name: released[name] for name in fields}, tolerance=1e-4)
    assert privacy.units + privacy.canary_units == released["units"]  # format 1 counts both


def assert_same_model(folder, released_scores):
    assert runs.probe_scores(folder) == pytest.approx(released_scores, abs=PROBE_TOLERANCE)


def assert_same_tensors(path, stored_path):
    torch.testing.assert_close(load_file(path), load_file(stored_path), rtol=0, atol=0)


def assert_same_fields(written, stored, where=""):
    """A program that reads the stored file can read today's, unless its version says otherwise."""
    if isinstance(stored, dict) and written is not None:
        if written.get("format_version") != stored.get("format_version"):
            assert written["format_version"] > stored["format_version"], where
            return
        for name in stored:
            assert name in written, f"{where}/{name} is gone, so the format needs a new version"
            assert_same_fields(written[name], stored[name], f"{where}/{name}")
    elif isinstance(stored, list) and stored and written:
        assert_same_fields(written[-1], stored[-1], f"{where}/last")
    elif stored is not None and written is not None:
        both_numbers = {type(written), type(stored)} <= {int, float}
        assert both_numbers or type(written) is type(stored), where


def stored_ledger(folder):
    """The entries in a folder's config.json, read without the library's reader."""
    entries = runs.read_json(Path(folder, "config.json"))["privacy_ledger"]["entries"]
    return tuple(Mechanism(**entry) for entry in entries)
