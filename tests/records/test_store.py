"""Units that do not fit in memory go to a file that nobody else can read."""

import tempfile
from dataclasses import replace

import numpy as np
import pytest
import torch

from selectivedp.records import Columns, load_records, read_records, stored
from selectivedp.simulate import support_chats


@pytest.mark.parametrize("room", [0, 3000, 10**9])
def test_units_come_back_whole_and_the_disk_holds_no_text(room, monkeypatch, tmp_path):
    monkeypatch.setattr("selectivedp.records.store.MEMORY_BYTES", room)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: (tmp_path / "spill").open("w+b"))
    pair = [{"text": "Quux é", "more": "b", "label": 1, "who": "007"}]
    units = [[record] for record in load_records(support_chats(20))]
    units += [[], [*read_records(pair, Columns(unit="who", pair="more", label="label"))] * 2]
    kept = stored(iter(units))
    assert list(kept) == units
    assert [kept[-1], kept[3], kept[::7]] == [units[-1], units[3], units[::7]]
    spilled = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert bool(spilled) == (room < 10**9)
    assert not any(word in spilled for word in (b"Quux", b" the "))


def test_training_is_the_same_from_the_file(monkeypatch):
    from training.two_processes import NOISE_FREE, train

    expected, _ = train(0, support_chats(25), **NOISE_FREE)
    monkeypatch.setattr("selectivedp.records.store.MEMORY_BYTES", 0)
    monkeypatch.setattr("selectivedp.views.shared_work._BLOCK", 7)
    assert torch.equal(train(0, support_chats(25), **NOISE_FREE)[0], expected)


def test_numpy_strings_come_back_as_text():
    messages = [{"role": np.str_("Ann"), "content": np.str_("Hi")}]
    [chat] = load_records([{"messages": messages}])
    chat = replace(chat, unit=np.str_("a"), label=np.str_("b"))
    assert stored([[chat]])[0] == [chat]
