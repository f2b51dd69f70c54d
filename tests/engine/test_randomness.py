"""Noise and sampling. These cannot be seeded, so each test errs less than once in a million."""

import pickle
import random

import numpy as np
import oracle
import pytest
import tiny
import torch
from scipy import stats

from selectivedp.engine import Engine, Entropy, Privacy, clipped_gradient_sum

ALPHA = 1e-7


@pytest.fixture(params=["aes-256-ctr", "philox"])
def each_source(request, monkeypatch):
    """On a CPU, the GPU's way draws its integers from the CPU's generator."""
    monkeypatch.setattr(Entropy, "source", lambda self, device: request.param)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_noise_is_independent_and_gaussian(dtype, each_source):
    noise = torch.zeros(600_001, dtype=dtype)
    Entropy().add_noise(noise.tensor_split([0, 3, 700, 701]), 2.5)
    z = noise.double().numpy() / 2.5
    assert stats.kstest(z, "norm").pvalue > ALPHA
    for lag in (1, 1 << 17, 1 << 18):  # neighbours, the two halves of a pair, and blocks
        assert stats.pearsonr(z[:-lag], z[lag:]).pvalue > ALPHA
        assert stats.pearsonr(z[:-lag] ** 2, z[lag:] ** 2).pvalue > ALPHA


@pytest.mark.parametrize("size", [0, 1, 2, 3, 7])
def test_every_element_gets_noise(size):
    noise = torch.zeros(size, dtype=torch.float64)
    Entropy().add_noise([noise], 1.0)
    assert len(set(noise.tolist()) - {0.0}) == size


@pytest.mark.parametrize("shapes", [[], [[5], [40], [3, 9]]])
def test_noise_is_added_once_before_dividing(shapes):
    model, units = tiny.gpt2(n_embd=32), oracle.random_units(shapes)
    clean = clipped_gradient_sum(model, units, 0.5)
    noisy = Engine(model, micro_batch_tokens=16).gradient(units, 7.0, Privacy(0.5, 0.02))
    z = torch.cat([(7.0 * noisy[name] - clean[name]).flatten() for name in clean]) / (0.5 * 0.02)
    assert ALPHA < stats.chi2.cdf(z.double().square().sum(), len(z)) < 1 - ALPHA


def test_batches_are_poisson():
    draws = [Entropy().poisson_sample(40, 0.25) for _ in range(4000)]
    sizes = np.bincount(np.clip([len(draw) for draw in draws], 5, 15))[5:]
    expected = np.diff([0, *stats.binom.cdf(range(5, 15), 40, 0.25), 1]) * len(draws)
    assert stats.chisquare(sizes, expected).pvalue > ALPHA
    for count in np.bincount(np.concatenate(draws).astype(int), minlength=40):
        assert stats.binomtest(int(count), len(draws), 0.25).pvalue > ALPHA / 40


def test_a_rate_of_one_takes_everyone():
    assert Entropy().poisson_sample(1000, 1.0) == list(range(1000))


def test_no_seed_reaches_noise_or_sampling(each_source):
    def draw():
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        noise = torch.zeros(8)
        Entropy().add_noise([noise], 1.0)
        return noise.tolist(), Entropy().poisson_sample(200, 0.5)

    first, second = draw(), draw()
    assert first[0] != second[0]
    assert first[1] != second[1]


def test_entropy_cannot_be_saved():
    with pytest.raises(TypeError, match="never be saved"):
        pickle.dumps(Entropy())


def test_a_gpus_noise_reaches_nine_deviations_from_a_64_bit_seed(monkeypatch):
    seeds = []

    def least(self, *bounds, generator):
        seeds.append(generator.initial_seed())
        return self.zero_()

    monkeypatch.setattr(Entropy, "source", lambda self, device: "philox")
    monkeypatch.setattr(torch.Tensor, "random_", least)
    noise = torch.zeros(3, 2)
    for row in noise:
        Entropy().add_noise([row], 1.0)
    assert noise[:, 0].min() > 9
    assert max(seeds) > 2**32


def test_secure_noise_keeps_a_gpu_on_aes():
    sources = [Entropy(secure).source(torch.device("cuda")) for secure in (False, True)]
    assert sources == ["philox", "aes-256-ctr"]
