import shutil

import pytest
from released import stored_runs as runs


@pytest.fixture(autouse=True)
def in_a_copy_of_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(runs.DATA, tmp_path / "data"))


@pytest.fixture(scope="session")
def expected():
    """What the released code made of the same files."""
    return runs.read_json(runs.DATA / "expected.json")
