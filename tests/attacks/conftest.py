import json
import random
from types import SimpleNamespace
from unittest import mock

import pytest
import tiny

from selectivedp import JFTTrainer
from selectivedp.attacks import plant_canaries
from selectivedp.engine import Entropy
from selectivedp.records import group_units, load_records
from selectivedp.simulate import support_chats


def seeded_batches():
    """Training draws its batches from the OS; here every run must give the same models."""
    rng = random.Random(0)

    def sample(_, population, rate):
        return [index for index in range(population) if rng.random() < rate]

    return mock.patch.object(Entropy, "poisson_sample", sample)


@pytest.fixture(autouse=True)
def _seeded():
    with seeded_batches():
        yield


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Chats with canaries, and a tiny model before training, without privacy and redacted."""
    folder = tmp_path_factory.mktemp("study")
    chats = support_chats(80, seed=3)
    for name, rows in (("members", chats[:32]), ("non-members", chats[32:])):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    many = support_chats(300, seed=4)  # enough for a pass
    for name, rows in (("many-in", many[:150]), ("many-out", many[150:])):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    members, non_members = load_records(chats[:32]), load_records(chats[32:])
    units, canaries = plant_canaries(group_units(members), seed=0, count=2)
    base = tiny.save_language_model(folder / "base", n_embd=48, n_layer=1, n_positions=512)

    def train(name, **options):
        trainer = JFTTrainer(
            base,
            [record for unit in units for record in unit],
            detector="supplied",
            learning_rate=1e-2,
            batch_size=20,
            bf16=False,
            progress=False,
            **options,
        )
        with seeded_batches():
            result = trainer.train()
        trainer.save_model(folder / name)
        return result

    return SimpleNamespace(
        folder=folder,
        members=members,
        non_members=non_members,
        canaries=canaries,
        open=train("open", method="none", num_train_epochs=45),
        redacted=train("redacted", method="redacted", first_phase="plain", num_train_epochs=20),
    )
