"""Recurrent layers: exact clipping in one pass, and the release of a state."""

import oracle
import pytest
import torch
from scipy import stats
from torch import nn

from selectivedp.engine import Engine, Privacy, clipped_gradient_sum
from selectivedp.errors import UnsupportedModelError
from selectivedp.models import RecurrentLM

SHAPES = [[9], [3, 14, 2], [6], [7, 7], [2], [30], [9]]


class Own(nn.Module):
    """As people write it: time first inside, and the state returned."""

    def __init__(self, cell=nn.LSTM, width=12, **options):
        super().__init__()
        torch.manual_seed(0)
        self.words = nn.Embedding(50, 8)
        self.rnn = cell(8, 12, **options)
        self.out = nn.Linear(width, 50)

    def forward(self, ids, state=None):
        hidden, state = self.rnn(self.words(ids).transpose(0, 1), state)
        return self.out(hidden.transpose(0, 1)), state


def assert_exact(model, fast=True):
    model, units = model.double().eval(), oracle.random_units(SHAPES)
    engine = Engine(model)
    assert (not engine.slow_parameters) == fast
    for clip in (0.01, 3.0):
        actual = engine.gradient(units, 1.0, Privacy(clip, 0.0))
        oracle.assert_close(actual, oracle.clipped_sum(model, units, clip), 1e-9)
    plain = engine.gradient(units, 1.0, None)
    oracle.assert_close(plain, oracle.clipped_sum(model, units, 1e30), 1e-9)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_built_in_models_match_autograd(cell, layers, tied):
    torch.manual_seed(0)
    assert_exact(RecurrentLM.new(cell, 50, 24, layers, tied))


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"num_layers": 2, "dropout": 0.5}])
@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
def test_a_users_module_matches_autograd(cell, options):
    assert_exact(Own(cell, **options))


@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("trained", ["weight_hh", "bias_hh", "weight_ih", "words"])
def test_frozen_recurrent_weights_stay_out_of_the_norm(cell, trained):
    model = Own(cell, num_layers=2)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(trained in name)
    assert_exact(model)


def test_a_projection_falls_back_exactly():
    assert_exact(Own(width=5, proj_size=5), fast=False)


def test_a_packed_sequence_falls_back_exactly():
    class Packed(Own):
        def forward(self, ids):
            packed = nn.utils.rnn.pack_sequence(list(self.words(ids)))
            return self.out(nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0], True)[0]), None

    assert_exact(Packed(num_layers=2, dropout=0.5), fast=False)


def test_a_bidirectional_layer_is_refused():
    with pytest.raises(UnsupportedModelError, match="later tokens"):
        clipped_gradient_sum(Own(width=24, bidirectional=True), [], 1.0)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_bfloat16_changes_only_rounding(cell):
    model, units = RecurrentLM.new(cell, 50, 24, 2), oracle.random_units(SHAPES)
    engine = Engine(model, bf16=True)
    for privacy, clip in ((Privacy(1.0, 0.0), 1.0), (None, 1e30)):
        expected = oracle.clipped_sum(model, units, clip)
        oracle.assert_close(engine.gradient(units, 1.0, privacy), expected, 0.05)


def flat(state):
    return torch.cat([part.flatten() for part in (state if isinstance(state, tuple) else [state])])


@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
def test_the_whole_state_is_clipped_and_can_be_resumed_from(cell):
    model = Own(cell, num_layers=2).double()
    engine, texts = Engine(model), [[4, 5], [1, 2, 3, 4, 5, 6], [7]]
    states = [model(torch.tensor([ids]))[1] for ids in texts]
    expected = torch.stack([flat(state) for state in states]).detach()
    examples = [{"input_ids": ids} for ids in texts]
    torch.testing.assert_close(engine.release_states(examples, Privacy(1e9, 0.0)), expected)
    clipped = engine.release_states(examples, Privacy(0.01, 0.0))
    torch.testing.assert_close(clipped, 0.01 * nn.functional.normalize(expected))

    logits, _ = model(torch.tensor([[8, 9]]), states[1])
    loss = nn.functional.cross_entropy(logits[0], torch.tensor([9, 3]), reduction="sum")
    resumed = oracle.example([8, 9, 3]) | {"state": expected[1]}
    assert engine.score([resumed]).loss == pytest.approx(loss.item())


def test_a_released_state_has_the_stated_noise():
    engine, examples = Engine(Own()), [{"input_ids": [1, 2, 3]}] * 200
    noised, clean = (engine.release_states(examples, Privacy(0.5, sigma)) for sigma in (3.0, 0.0))
    statistic = ((noised - clean).double() / 1.5).square().sum()
    assert 1e-7 < stats.chi2.cdf(statistic, noised.numel()) < 1 - 1e-7
