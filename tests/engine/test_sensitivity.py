"""Adding a unit moves the clipped sum by at most the clip norm, whatever its neighbours hold."""

import math
import random

import oracle
import peft
import pytest
import tiny
import torch
from torch import nn

from selectivedp.engine import Engine, Privacy, clipped_gradient_sum
from selectivedp.models import RecurrentLM

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:fan_in_fan_out")

CLIP = 0.01
GPU_TOKENS = 32768
MODELS = [
    *((family, "causal") for family in ("gpt2", "llama", "eager", "lstm", "gru")),
    *((family, "classification") for family in ("bert", "llama")),
    *((family, "seq2seq") for family in ("t5", "bart")),
]
PRECISIONS = ["float32", "bf16 products", "bfloat16", "float16"]
RARE = 49  # a token that only a poisoned unit holds


def tolerance(units):
    """The figure in docs/engine.md, in clip norms."""
    return 1e-3 + 1e-5 * len(units)


def build(family, task="causal", lora=False, **options):
    torch.manual_seed(0)
    if family in ("lstm", "gru"):
        return RecurrentLM.new(family, 50, 24, 2, False).eval()
    if family == "eager":
        family, options = "llama", options | {"attn_implementation": "eager"}
    model = tiny.stock(family, task, tie_word_embeddings=family != "gpt2", **options)
    if lora:
        config = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
        model = peft.get_peft_model(model, config)
    return model.eval()


def engine_in(precision, model, tokens=GPU_TOKENS):
    if precision in ("bfloat16", "float16"):
        model.to(getattr(torch, precision))
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    return Engine(model, bf16=precision == "bf16 products", micro_batch_tokens=tokens)


def example(task, ids):
    labels = {"causal": ids, "seq2seq": ids[::-2], "classification": ids[0] % 3}[task]
    return {"input_ids": ids, "labels": labels}


def text(rng, length):
    return rng.choices(range(4, RARE), k=length)


def near_identical(task, rng, lengths, count):
    """Units with examples of these lengths. Every tenth differs in its last tokens."""
    texts = [text(rng, length) for length in lengths]
    return [
        [example(task, ids if number % 10 else ids[:-1] + text(rng, 1)) for ids in texts]
        for number in range(count)
    ]


def movement(engine, units, added):
    """How far `added` moves the sum, and how far it moves the other units, in clip norms."""
    before, after, own = (
        engine.gradient(batch, 1.0, Privacy(CLIP, 0.0))
        for batch in (units, [added, *units], [added])
    )
    assert oracle.norm(before) > 0.5 * CLIP
    moved = {name: after[name].double() - before[name] for name in before}
    others = {name: moved[name] - own[name] for name in before}
    return oracle.norm(moved) / CLIP, oracle.norm(others) / CLIP


def assert_bounded(engine, units, added):
    moved, others = movement(engine, units, added)
    assert moved <= 1 + tolerance(units)
    assert others <= tolerance(units)


def test_the_sum_of_a_large_micro_batch_is_not_rounded_to_bfloat16():
    rng, engine = random.Random(0), engine_in("bf16 products", tiny.gpt2(n_embd=64))
    *units, added = near_identical("causal", rng, [8], 1265)
    assert_bounded(engine, units, added)


def test_thousands_of_equal_embedding_rows_do_not_drift_in_float32():
    rng, engine = random.Random(1), engine_in("float32", tiny.gpt2(n_layer=1))
    units = near_identical("causal", rng, [8], 4000)
    assert_bounded(engine, units, [example("causal", text(rng, 9))])


def test_an_infinite_position_zeroes_only_the_unit_that_reaches_it():
    model, units = tiny.gpt2().double(), oracle.random_units([[12]] * 8 + [[14]])
    expected = oracle.clipped_sum(model, units[:8], 1.0)
    model.transformer.wpe.weight.data[12] = math.inf
    oracle.assert_close(clipped_gradient_sum(model, units, 1.0), expected, 1e-9)


def random_case(seed):
    """An engine, a batch of near-identical units, and a unit that changes their micro-batch."""
    rng = random.Random(seed)
    (family, task), precision = MODELS[seed % len(MODELS)], PRECISIONS[seed % len(PRECISIONS)]
    model = build(family, task, lora=rng.random() < 0.4)
    lengths = [rng.randint(3, 20) for _ in range(rng.choice([1, 1, 2]))]
    tokens = rng.choice([256, 2048, GPU_TOKENS, GPU_TOKENS])
    units = near_identical(task, rng, lengths, min(tokens // 8, 5000 // sum(lengths)))
    added = [text(rng, length + rng.randint(0, 4)) for length in lengths]
    added += [text(rng, 3)] * rng.choice([0, 0, 1])
    if rng.random() < 0.4:
        poison(model, rng.choice([math.inf, math.nan, 1e38]))
        added[0][1] = RARE
    return engine_in(precision, model, tokens), units, [example(task, ids) for ids in added]


def poison(model, value, token=RARE):
    """Give a token this embedding, but leave an output layer that shares the weight as it is."""

    def replace(_, inputs, output):
        return output + torch.where(inputs[0] == token, value, 0.0)[..., None].to(output.dtype)

    for layer in model.modules():
        if isinstance(layer, nn.Embedding) and layer.num_embeddings == 50:
            layer.register_forward_hook(replace)


@pytest.mark.parametrize("seed", range(len(MODELS) * len(PRECISIONS)))
def test_one_more_unit_moves_the_sum_by_at_most_the_clip_norm(seed):
    assert_bounded(*random_case(seed))


@pytest.mark.parametrize(
    ("family", "task", "width", "length", "longer"),
    [
        ("gpt2", "causal", 32, 15, 19),  # past a vector of 16
        ("gpt2", "causal", 64, 31, 36),  # from Gram matrices to formed gradients
        ("gpt2", "causal", 128, 47, 52),  # from one product to a product for each unit
        ("gpt2", "causal", 16, 255, 260),  # to the fused attention kernel
        ("llama", "causal", 16, 750, 770),  # to that kernel's larger blocks
        ("llama", "classification", 16, 300, 305),  # from no mask to a mask
        ("bart", "seq2seq", 16, 350, 360),  # the same, and larger blocks in the decoder
    ],
)
def test_a_longer_unit_does_not_change_how_the_others_are_rounded(
    family, task, width, length, longer
):
    sizes = {"hidden_size": width, "num_hidden_layers": 1, "max_position_embeddings": 1024}
    rng, engine = random.Random(0), engine_in("bf16 products", build(family, task, **sizes))
    units = near_identical(task, rng, [length], min(60, 4000 // length))
    assert_bounded(engine, units, [example(task, text(rng, longer))])


def test_a_large_weight_is_added_as_it_was_measured(monkeypatch):
    monkeypatch.setattr("selectivedp.engine.unit_gradients._LARGE", 1)
    rng, model = random.Random(0), tiny.gpt2()
    *units, added = near_identical("causal", rng, [30], 30)
    expected, engine = oracle.clipped_sum(model, units, CLIP), Engine(model, bf16=True)
    oracle.assert_close(engine.gradient(units, 1.0, Privacy(CLIP, 0.0)), expected, 0.05)
    assert_bounded(engine, units, added)


def test_units_that_need_different_methods_share_a_micro_batch():
    model = tiny.gpt2(n_embd=128, n_layer=1)
    units = oracle.random_units([[120], [70], [50], [40], [30, 30], [5, 5], [20]])
    expected = oracle.clipped_sum(model, units, CLIP)
    engine = Engine(model, bf16=True, micro_batch_tokens=GPU_TOKENS)
    oracle.assert_close(engine.gradient(units, 1.0, Privacy(CLIP, 0.0)), expected, 0.05)


class Bag(nn.Module):
    """A classifier of one token, with one trained layer."""

    def __init__(self, embeddings, gain):
        super().__init__()
        self.words, self.gain = nn.Embedding.from_pretrained(embeddings), gain
        self.out = nn.Linear(embeddings.shape[1], 64, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, ids):
        return self.gain * self.out(self.words(ids[:, 0]))


@pytest.mark.parametrize("precision", PRECISIONS[:3])
@pytest.mark.parametrize("seed", range(4))
def test_examples_that_nearly_cancel_do_not_hide_their_units_norm(precision, seed):
    torch.manual_seed(seed)
    large = 1e5 * torch.randn(64)
    model = Bag(torch.stack([large, torch.randn(64) - large]), gain=1.0)
    unit = [{"input_ids": [token], "labels": 0} for token in (0, 1)]
    gradient = engine_in(precision, model).gradient([unit], 1.0, Privacy(CLIP, 0.0))
    assert oracle.norm(gradient) <= CLIP * (1 + tolerance([]))


@pytest.mark.parametrize(("size", "gain"), [(1e3, 1e-4), (1e-4, 1e3)])
def test_squares_outside_the_range_of_float16_are_clipped(size, gain):
    engine = engine_in("float16", Bag(torch.full((2, 64), size), gain))
    gradient = engine.gradient([[{"input_ids": [0], "labels": 0}]], 1.0, Privacy(CLIP, 0.0))
    assert oracle.norm(gradient) == pytest.approx(CLIP, rel=1e-3)


def test_a_finite_gradient_whose_gram_matrix_overflows_is_clipped():
    engine = Engine(Bag(torch.full((2, 64), 1e20), gain=1e-20))
    gradient = engine.gradient([[{"input_ids": [0], "labels": 0}]] * 3, 1.0, Privacy(CLIP, 0.0))
    assert oracle.norm(gradient) == pytest.approx(3 * CLIP, rel=1e-3)


def test_a_lowered_float32_precision_is_ignored_and_kept():
    engine, units = Engine(tiny.gpt2(n_embd=64)), oracle.random_units([[9]] * 8)
    expected = engine.gradient(units, 1.0, Privacy(CLIP, 0.0))
    backend = torch.backends.mkldnn.matmul
    before, backend.fp32_precision = backend.fp32_precision, "bf16"
    try:
        oracle.assert_close(engine.gradient(units, 1.0, Privacy(CLIP, 0.0)), expected, 0)
        assert backend.fp32_precision == "bf16"
    finally:
        backend.fp32_precision = before


@pytest.mark.parametrize("tokens", [16, 2048])
@pytest.mark.parametrize(
    ("family", "task", "lora"),
    [
        ("bert", "classification", False),
        ("llama", "classification", True),
        ("gemma2", "classification", False),  # one unit at a time
        ("bart", "seq2seq", True),
    ],
)
def test_an_infinite_padding_token_zeroes_no_unit(family, task, lora, tokens):
    rng, model = random.Random(0), build(family, task, lora).double()
    shapes = [[9], [9], [6], [7, 3], [8, 4], [5, 5, 4, 3]]
    units = [[example(task, text(rng, length)) for length in shape] for shape in shapes]
    expected, engine = (
        oracle.clipped_sum(model, units, CLIP),
        Engine(model, micro_batch_tokens=tokens),
    )
    poison(model, math.inf, token=model.config.pad_token_id)
    oracle.assert_close(engine.gradient(units, 1.0, Privacy(CLIP, 0.0)), expected, 1e-6)


def test_a_kernel_that_spreads_a_nan_to_other_rows_zeroes_only_its_unit():
    rng, model = random.Random(0), build("gpt2").double()
    units = [[example("causal", text(rng, 6))] for _ in range(3)]
    expected, engine = oracle.clipped_sum(model, units, CLIP), Engine(model)
    poison(model, math.nan)
    model.transformer.drop.register_forward_hook(lambda *args: args[2] + 0 * args[2].sum(0))
    units.append([example("causal", [RARE] * 6)])
    oracle.assert_close(engine.gradient(units, 1.0, Privacy(CLIP, 0.0)), expected, 1e-9)
