import pytest
import tiny

from selectivedp import JFTTrainer
from selectivedp.engine import Engine
from selectivedp.simulate import support_chats


@pytest.fixture
def make_trainer():
    """A quick run of a tiny model, on simulated chats with their true spans."""

    def make(data=None, model=None, **options):
        model = model or tiny.gpt2(len(tiny.tokenizer()))
        quick = {"detector": "supplied", "max_steps": 3, "progress": False, "bf16": False}
        data = support_chats(24) if data is None else data
        return JFTTrainer(model, data, tokenizer=tiny.tokenizer(), **(quick | options))

    return make


@pytest.fixture
def steps(monkeypatch):
    """The arguments and result of every gradient that training asks the engine for."""
    seen, real = [], Engine.gradient

    def spy(self, units, divisor, privacy):
        gradient = real(self, units, divisor, privacy)
        copy = {name: grad.clone() for name, grad in gradient.items()}
        seen.append({"units": units, "divisor": divisor, "privacy": privacy, "gradient": copy})
        return gradient

    monkeypatch.setattr(Engine, "gradient", spy)
    return seen
