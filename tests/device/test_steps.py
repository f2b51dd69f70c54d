"""A private step on the device: its clipped sum, its noise and its memory."""

import copy
import random

import oracle
import peft
import pytest
import tiny
import torch
from fake_cuda import HAS_GPU
from scipy import stats

from selectivedp.engine import Engine, Entropy, Privacy
from selectivedp.models import RecurrentLM

ALPHA, CLIP = 1e-7, 0.01
SHAPES = [[9], [4, 14, 3], [6], [7, 7], [3], [70], [5], [5]]
MODELS = [
    *((family, "causal") for family in ("gpt2", "llama", "qwen2", "gemma2", "lstm", "gru")),
    *((family, "classification") for family in ("bert", "llama")),
    *((family, "seq2seq") for family in ("t5", "bart")),
]
REAL_SIZES = {
    "gpt2": {"hidden_size": 768, "num_attention_heads": 12, "vocab_size": 50257},
    "llama": {"hidden_size": 2048, "num_attention_heads": 32, "vocab_size": 32000}
    | {"num_key_value_heads": 8, "intermediate_size": 8192},
    "bert": {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072},
}

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="it takes a GPU")
pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out")


def labelled(task, ids):
    labels = {"causal": ids, "seq2seq": ids[::-2], "classification": ids[0] % 3}[task]
    return {"input_ids": ids, "labels": labels}


@pytest.mark.parametrize(("family", "task"), MODELS)
def test_the_clipped_sum_is_that_of_autograd_on_a_cpu(device, family, task):
    is_recurrent = family in ("lstm", "gru")
    model = RecurrentLM.new(family, 50, 24, 2) if is_recurrent else tiny.stock(family, task)
    rng = random.Random(0)
    units = [[labelled(task, rng.choices(range(4, 50), k=n)) for n in shape] for shape in SHAPES]
    expected = oracle.clipped_sum(copy.deepcopy(model).double().eval(), units, CLIP)
    for bf16, tolerance in ((False, 1e-3), (True, 0.06)):
        found = Engine(model.to(device).eval(), bf16=bf16).gradient(units, 1, Privacy(CLIP, 0))
        oracle.assert_close({name: found[name].cpu() for name in found}, expected, tolerance)


@needs_gpu
@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("family", REAL_SIZES)
def test_the_clipping_bound_holds_at_real_widths(device, family, lora):
    """Kernels are chosen by shape, so each batch has another number of rows and another width."""
    task = "classification" if family == "bert" else "causal"
    with device:
        model = tiny.stock(family, task, **REAL_SIZES[family])
        if lora:
            config = peft.LoraConfig(r=8, target_modules="all-linear", init_lora_weights=False)
            model = peft.get_peft_model(model, config).eval()
    engine, rng, excesses = Engine(model, bf16=True, micro_batch_tokens=32768), random.Random(0), {}
    for count, length, longer in [
        (1, 9, 12),
        (7, 17, 17),
        (64, 30, 36),
        (1024, 9, 10),
        (100, 250, 262),
        (16, 500, 511),
    ]:
        unit, added = (
            [labelled(task, rng.choices(range(4, 50), k=size))] for size in (length, longer)
        )
        before, after, own = (
            engine.gradient(batch, 1, Privacy(CLIP, 0))
            for batch in ([unit] * count, [added, *[unit] * count], [added])
        )
        moved = {name: after[name].double() - before[name] for name in before}
        others = oracle.norm({name: moved[name] - own[name] for name in moved})
        excess = max(oracle.norm(moved) - CLIP, others) / CLIP
        if excess > 1e-3 + 1e-5 * count:
            excesses[count, length] = excess
    assert not excesses


@pytest.mark.parametrize("secure", [False, True])
def test_noise_is_gaussian_independent_and_new_at_each_call(device, secure):
    size = 80_000_001 if HAS_GPU else 100_001
    first, second = (torch.zeros(size, device=device) for _ in range(2))
    for noise in (first, second):
        torch.manual_seed(0)
        Entropy(secure).add_noise(noise.tensor_split([3, 700]), 1.0)
    assert stats.kstest(first[:: 1 + size // 10**6].cpu(), "norm").pvalue > ALPHA
    assert ALPHA < stats.chi2.cdf(float(first.double().square().sum()), size) < 1 - ALPHA
    in_tails = int((first.abs() > 4).sum())
    assert stats.binomtest(in_tails, size, 2 * stats.norm.sf(4)).pvalue > ALPHA
    lags = [lag for lag in (1, 1 << 17, 1 << 18, 1 << 24, 1 << 25) if lag < size]
    for left, right in [(first, second), *((first[lag:], first[:-lag]) for lag in lags)]:
        z = float((left.double() * right).sum()) / len(left) ** 0.5
        assert 2 * stats.norm.sf(abs(z)) > ALPHA


@needs_gpu
def test_running_out_of_memory_shrinks_the_work_and_changes_nothing(device):
    model = tiny.stock("gpt2", **REAL_SIZES["gpt2"]).to(device)
    units = oracle.random_units([[128]] * 256, vocab_size=50257)
    engine = Engine(model, bf16=True, micro_batch_tokens=32768)
    torch.cuda.reset_peak_memory_stats()
    expected = engine.gradient(units, 1, Privacy(CLIP, 0))
    half = torch.cuda.max_memory_allocated() / 2
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(half / torch.cuda.mem_get_info()[1])
    try:
        found = engine.gradient(units, 1, Privacy(CLIP, 0))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    oracle.assert_close(found, expected, 0.02)
