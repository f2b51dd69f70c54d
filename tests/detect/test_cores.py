"""Rules that are spread over the cores find what they find in one process."""

import pickle

import joblib

from selectivedp.detect import cores, detect_records
from selectivedp.records import Record
from selectivedp.simulate import support_chats


def test_workers_start_only_once_they_repay_it_and_change_no_span(monkeypatch, tiny_screen):
    sent = []

    def parallel(workers, **_):
        """In place of processes, which take seconds to start."""
        sent.append(workers)
        return lambda calls: [f(*args) for f, args, _ in pickle.loads(pickle.dumps(list(calls)))]

    monkeypatch.setattr(joblib, "Parallel", parallel)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(cores, "_FEWEST_CHARACTERS", 0)
    monkeypatch.setattr(cores, "_seconds_alone", 0.0)
    records = [Record(chat["text"][:120]) for chat in support_chats(4)]
    expected = detect_records(records, "fast+surprisal")
    assert not sent
    monkeypatch.setattr(cores, "_START_SECONDS", 0.0)
    assert detect_records(records, "fast+surprisal") == expected
    assert set(sent) == {3}
