"""Clipping equals one-at-a-time autograd, whatever the shapes and the model."""

import functools

import oracle
import pytest
import tiny
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn

from selectivedp.engine import Engine, Privacy, clipped_gradient_sum
from selectivedp.errors import InputError, UnsupportedModelError

MIXED = [[9], [3, 14, 2], [6], [7, 7], [2], [30]]


@st.composite
def examples(draw):
    ids = draw(st.lists(st.integers(0, 49), min_size=1, max_size=draw(st.sampled_from([5, 40]))))
    ignored = draw(st.sets(st.integers(0, len(ids) - 1)))
    return {"input_ids": ids, "labels": [-100 if i in ignored else t for i, t in enumerate(ids)]}


batches = st.lists(st.lists(examples(), max_size=4), max_size=6)


@functools.cache
def double_model(family, tied):
    """Wide enough that short units take the Gram route and long ones are formed outright."""
    if family == "gpt2":
        return tiny.gpt2(n_embd=48, tie_word_embeddings=tied).double()
    sizes = {"hidden_size": 48, "intermediate_size": 64}
    return tiny.llama(tie_word_embeddings=tied, pad_token_id=3, **sizes).double()


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(("family", "tolerance"), [("gpt2", 1e-9), ("llama", 1e-6)])
@given(units=batches, max_norm=st.sampled_from([0.01, 20.0, 1e6]))
@example(units=[], max_norm=1.0)
@example(units=oracle.random_units([[5], [4], [5], [3, 2]], vocab_size=4), max_norm=1.0)
def test_clipped_sum_matches_autograd(family, tolerance, tied, units, max_norm):
    model = double_model(family, tied)
    actual = clipped_gradient_sum(model, units, max_norm)
    oracle.assert_close(actual, oracle.clipped_sum(model, units, max_norm), tolerance)


@given(units=batches, budget=st.sampled_from([1, 8, 50, 400, 100_000]))
def test_micro_batch_size_changes_nothing(units, budget):
    model = double_model("gpt2", True)
    engine = Engine(model, micro_batch_tokens=budget)
    actual = engine.gradient(units, 1.0, Privacy(2.0, 0.0))
    oracle.assert_close(actual, oracle.clipped_sum(model, units, 2.0), 1e-9)
    plain = engine.gradient(units, 1.0, None)
    oracle.assert_close(plain, oracle.clipped_sum(model, units, 1e30), 1e-9)


@pytest.mark.parametrize(
    ("name", "options", "fast"),
    [
        ("mistral", {}, True),
        ("qwen2", {}, True),
        ("qwen3", {"head_dim": 8}, True),
        ("gpt_neox", {}, True),
        ("phi", {}, True),  # its output layer has a bias
        ("granite", {"logits_scaling": 4.0}, True),  # its logits are scaled after the output layer
        ("gemma2", {"head_dim": 8}, False),  # it adds 1 to its norms' weights
        ("mixtral", {"num_local_experts": 4}, False),
    ],
)
def test_other_families_are_exact(name, options, fast):
    model, units = tiny.stock(name, **options), oracle.random_units(MIXED)
    engine = Engine(model)
    assert (not engine.slow_parameters) == fast
    actual = engine.gradient(units, 1.0, Privacy(1.0, 0.0))
    oracle.assert_close(actual, oracle.clipped_sum(model, units, 1.0), 1e-5)


class Gate(nn.Module):
    """No rule covers this use of a parameter."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(0.3))

    def forward(self, x):
        return x * self.gain.tanh()


class TimeMajor(nn.Linear):
    """A covered operation, on rows that are not in the units' order."""

    def forward(self, x):
        rows = super().forward(x.transpose(0, 1).flatten(0, 1))
        return rows.view(x.shape[1], x.shape[0], -1).transpose(0, 1)


class InPlace(nn.Linear):
    def forward(self, x):
        return super().forward(x).mul_(2).add_(x)


class Reused(nn.Linear):
    def forward(self, x):
        return super().forward(x) + x @ self.weight


class LongOnly(Gate):
    """It hides from a short probe."""

    def forward(self, x):
        return super().forward(x) if x.shape[1] > 5 else x


def with_layer(layer):
    model = tiny.gpt2()
    model.transformer.ln_f = nn.Sequential(layer, model.transformer.ln_f)
    return model.double()


@pytest.mark.parametrize(
    "layer",
    [Gate(), TimeMajor(16, 16), InPlace(16, 16), Reused(16, 16), nn.RMSNorm(16), LongOnly()],
)
def test_unusual_layers_are_exact(layer):
    model, units = with_layer(layer), oracle.random_units([[9], [12, 10], [9], [11]])
    oracle.assert_close(
        clipped_gradient_sum(model, units, 1.0), oracle.clipped_sum(model, units, 1.0), 1e-9
    )


@pytest.mark.parametrize("trained", ["wte", "h.1.attn", "bias", "ln_f.weight"])
def test_frozen_parameters_stay_out_of_the_norm(trained):
    model, units = tiny.gpt2().double(), oracle.random_units(MIXED)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(trained in name)
    oracle.assert_close(
        clipped_gradient_sum(model, units, 0.1), oracle.clipped_sum(model, units, 0.1), 1e-9
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")  # the new names are too new to rely on
def test_the_model_is_left_as_it_was():
    model, units = tiny.gpt2().double().train(), oracle.random_units(MIXED)
    model.gradient_checkpointing_enable()
    layers = [type(module) for module in model.modules()]
    actual = clipped_gradient_sum(model, units, 1.0)
    assert [type(module) for module in model.modules()] == layers
    assert model.is_gradient_checkpointing
    assert all(parameter.grad is None for parameter in model.parameters())
    oracle.assert_close(actual, oracle.clipped_sum(model, units, 1.0), 1e-9)


@pytest.mark.parametrize("poison", [float("nan"), float("inf")])
@pytest.mark.parametrize("others", [[[5], [9], [4, 3]], []])
def test_a_non_finite_unit_contributes_zero(poison, others):
    model = tiny.gpt2(tie_word_embeddings=False).double()
    good = [[oracle.example(t + 1 for t in e["input_ids"]) for e in unit]
            for unit in oracle.random_units(others, vocab_size=49)]  # fmt: skip
    expected = oracle.clipped_sum(model, good, 1.0)
    model.transformer.wte.weight.data[0] = poison
    actual = clipped_gradient_sum(model, [[oracle.example([4, 0, 7, 8, 9])], *good], 1.0)
    oracle.assert_close(actual, expected, 1e-9)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("family", [tiny.gpt2, tiny.llama])
def test_onednn_products_are_exact(family, monkeypatch):
    monkeypatch.setattr("selectivedp.engine.matmul._PREFER_ONEDNN", True)
    monkeypatch.setattr("selectivedp.engine.matmul._SMALL", 1)
    model, units = family(), oracle.random_units([[3]] * 70 + MIXED)
    oracle.assert_close(
        clipped_gradient_sum(model, units, 1.0), oracle.clipped_sum(model, units, 1.0), 1e-6
    )


@pytest.mark.parametrize("family", [tiny.gpt2, tiny.llama])
def test_bfloat16_changes_only_rounding(family):
    model, units = family(), oracle.random_units(MIXED)
    actual = Engine(model, bf16=True).gradient(units, 1.0, Privacy(1.0, 0.0))
    oracle.assert_close(actual, oracle.clipped_sum(model, units, 1.0), 0.05)


@pytest.mark.parametrize("bf16", [False, True])
@given(unit=st.lists(examples(), min_size=1, max_size=2))
def test_no_unit_exceeds_the_clip_norm(bf16, unit):
    engine = Engine(tiny.gpt2(n_embd=64), bf16=bf16)
    assert oracle.norm(engine.gradient([unit], 1.0, Privacy(0.5, 0.0))) <= 0.5 * (1 + 1e-6)


def test_a_frozen_weight_that_changes_is_cast_again():
    model, units = tiny.gpt2(), oracle.random_units(MIXED)
    engine = Engine(model, bf16=True, frozen=[model.lm_head.weight])
    engine.gradient(units, 1.0, None)
    with torch.no_grad():
        model.lm_head.weight.mul_(-3)
    actual = engine.gradient(units, 1.0, None)
    model.lm_head.requires_grad_(False)
    oracle.assert_close(actual, oracle.clipped_sum(model, units, 1e30), 0.05)


def test_loss_matches_transformers():
    model, examples = tiny.gpt2(), oracle.random_units([[4, 20, 9]])[0]
    inputs = [torch.tensor([example["input_ids"]]) for example in examples]
    expected = sum(model(ids, labels=ids).loss.item() * (ids.shape[1] - 1) for ids in inputs)
    assert Engine(model).score(examples)[:2] == (pytest.approx(expected, rel=1e-5), 30)


class Centre(nn.Module):
    def forward(self, x):
        return x - x.detach().mean(0) if self.training else x


class Remember(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(16))

    def forward(self, x):
        self.seen += x.detach().sum((0, 1))
        return x


def frequency_scaled():
    model = tiny.gpt2()
    model.transformer.wte.scale_grad_by_freq = True
    return model


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: with_layer(nn.BatchNorm1d(16)), r"transformer\.ln_f\.0 \(BatchNorm1d\) mixes"),
        (lambda: with_layer(Centre()).train(), "depends on other examples"),
        (lambda: with_layer(Remember()), "seen keeps statistics"),
        (frequency_scaled, "scale_grad_by_freq"),
        (lambda: tiny.stock("bert"), "later tokens"),
        (lambda: tiny.gpt2().transformer, "gives no logits"),
        (lambda: tiny.gpt2().requires_grad_(False), "no trainable parameter"),
    ],
)
def test_models_that_cannot_be_private_are_refused(build, reason):
    with pytest.raises(UnsupportedModelError, match=reason):
        clipped_gradient_sum(build(), oracle.random_units([[4]]), 1.0)


@pytest.mark.parametrize("max_norm", [0, -1, float("nan"), float("inf")])
def test_an_impossible_clip_norm_is_refused(max_norm):
    with pytest.raises(InputError, match="max_grad_norm"):
        clipped_gradient_sum(tiny.gpt2(), [], max_norm)
