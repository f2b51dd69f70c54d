"""Each stock family and task is exact and on the fast path, with LoRA and with checkpointing."""

import copy

import oracle
import peft
import pytest
import tiny
import torch

from selectivedp.engine import Engine, Privacy, clipped_gradient_sum
from selectivedp.errors import InputError, SelectiveDPError, UnsupportedModelError
from selectivedp.models import max_length_of
from selectivedp.models.adapters import adapter_config, with_adapter

SHAPES = [[9], [4, 14, 3], [6], [7, 7], [3], [30], [5], [5], [5], [5], [5]]
CASES = [
    *((family, "causal") for family in ("gpt2", "llama", "qwen2", "gpt_neox")),
    *((family, "classification") for family in ("bert", "roberta", "distilbert", "gpt2", "llama")),
    *((family, task) for family in ("t5", "bart") for task in ("seq2seq", "classification")),
]


def units_for(family, task):
    units = oracle.random_units(SHAPES, vocab_size=46)
    for number, example in enumerate(example for unit in units for example in unit):
        ids = [token + 4 for token in example["input_ids"]]  # clear of the special tokens
        example["input_ids"] = [*ids, tiny.END]
        labels = {"causal": example["input_ids"], "seq2seq": ids[number % 3 :][::-1][:8]}
        example["labels"] = labels.get(task, number % 3)
        if family == "bert":
            example["token_type_ids"] = [int(index > 2) for index in range(len(ids) + 1)]
    return units


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:fan_in_fan_out")
@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize(("family", "task"), CASES)
def test_clipping_matches_autograd(family, task, lora, checkpointing):
    model, units = tiny.stock(family, task), units_for(family, task)
    if lora:
        kind = {"causal": "CAUSAL_LM", "seq2seq": "SEQ_2_SEQ_LM", "classification": "SEQ_CLS"}[task]
        options = {"target_modules": "all-linear", "init_lora_weights": False, "task_type": kind}
        model = peft.get_peft_model(model, peft.LoraConfig(r=2, **options))
    model = model.double().eval()
    norms = sorted(oracle.norm(oracle.unit_gradient(model, unit)) for unit in units)
    clip = norms[len(norms) // 2]
    expected = oracle.clipped_sum(model, units, clip)
    if checkpointing:
        model.gradient_checkpointing_enable()
    engine = Engine(model)
    assert not engine.slow_parameters
    oracle.assert_close(engine.gradient(units, 1.0, Privacy(clip, 0.0)), expected, 1e-6)
    plain = engine.gradient(units, 1.0, None)
    oracle.assert_close(plain, oracle.clipped_sum(model, units, 1e30), 1e-6)


@pytest.mark.parametrize(("family", "task"), CASES)
def test_bfloat16_changes_only_rounding(family, task):
    model, units = tiny.stock(family, task), units_for(family, task)
    expected = oracle.clipped_sum(model, units, 0.01)
    model.gradient_checkpointing_enable()
    actual = Engine(model, bf16=True).gradient(units, 1.0, Privacy(0.01, 0.0))
    oracle.assert_close(actual, expected, 0.1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("checkpointing", "runs"), [(False, 1), (True, 2)])
def test_a_checkpointed_block_runs_again_without_dropout(checkpointing, runs):
    model, modes = tiny.stock("bart", "seq2seq"), []
    if checkpointing:
        model.gradient_checkpointing_enable()
    engine, block = Engine(model), model.model.encoder.layers[0]
    block.fc1.register_forward_hook(lambda *_: modes.append(block.training))
    engine.gradient(units_for("bart", "seq2seq")[:1], 1.0, Privacy(1.0, 0.0))
    assert modes == [False] * runs


@pytest.mark.parametrize(("length", "runs"), [(12, 1), (30, 2)])
def test_an_adapters_example_that_outgrows_the_micro_batch_is_checkpointed(length, runs):
    model, calls = peft.get_peft_model(tiny.llama(), peft.LoraConfig(r=2)).eval(), []
    engine = Engine(model, micro_batch_tokens=16)
    model.base_model.model.model.layers[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1))
    engine.gradient(oracle.random_units([[length]]), 1.0, Privacy(1.0, 0.0))
    assert len(calls) == runs


EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LLAMA_3 = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA_3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 16}


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gemma2", {"head_dim": 8, "sliding_window": 8}),
        ("gemma3_text", {"head_dim": 8, "sliding_window": 8}),
        ("llama", {"rope_parameters": LLAMA_3}),
        ("phi3", {}),  # Phi 4's architecture
        ("qwen3_moe", EXPERTS | {"head_dim": 8}),
        ("mixtral", {"num_local_experts": 4}),
    ],
)
def test_recent_families_in_bfloat16_take_the_fast_path_with_the_default_lora(family, options):
    model, units = tiny.stock(family, **options).bfloat16(), units_for(family, "causal")
    config = adapter_config(model, None, 2, "CAUSAL_LM")
    config.init_lora_weights = False
    model = with_adapter(model, config).eval()
    expected = oracle.clipped_sum(copy.deepcopy(model).float(), units, 0.01)
    for bf16, tolerance in ((False, 1e-4), (True, 0.2)):
        engine = Engine(model, bf16=bf16)
        assert not engine.slow_parameters
        oracle.assert_close(engine.gradient(units, 1.0, Privacy(0.01, 0.0)), expected, tolerance)


def test_barts_output_layer_is_fused_with_the_constant_that_it_adds():
    model, units = tiny.stock("bart", "seq2seq").double(), units_for("bart", "seq2seq")
    model.final_logits_bias.normal_()
    expected, engine, widths = oracle.clipped_sum(model, units, 1.0), Engine(model), set()
    model.register_forward_hook(lambda *args: widths.add(args[-1].logits.shape[-1]))
    oracle.assert_close(engine.gradient(units, 1.0, Privacy(1.0, 0.0)), expected, 1e-9)
    assert widths == {model.config.d_model}


def test_a_decoder_with_no_padding_token_classifies_at_its_last_token():
    model = tiny.stock("gpt2", "classification", pad_token_id=None).double()
    units = [[{"input_ids": [9] * n + [n], "labels": n % 3}] for n in range(5)]
    expected = oracle.clipped_sum(model, units, 1.0)
    oracle.assert_close(clipped_gradient_sum(model, units, 1.0), expected, 1e-9)
    assert model.config.pad_token_id is None


def test_a_large_weight_gets_the_same_norm_without_a_copy_for_each_unit(monkeypatch):
    monkeypatch.setattr("selectivedp.engine.unit_gradients._LARGE", 1)
    model, units = tiny.gpt2().double(), oracle.random_units([[30], [29], [28, 9], [30, 8]])
    expected = oracle.clipped_sum(model, units, 1.0)
    oracle.assert_close(clipped_gradient_sum(model, units, 1.0), expected, 1e-9)


def test_a_classifier_that_reads_its_padding_is_refused():
    class Mean(torch.nn.Embedding):
        def forward(self, ids):
            return super().forward(ids).mean(1)

    with pytest.raises(UnsupportedModelError, match=r"Mean .* on its padding"):
        Engine(Mean(50, 3))


def test_labels_of_the_wrong_task_are_refused():
    with pytest.raises(InputError, match="one whole-number label"):
        clipped_gradient_sum(tiny.stock("bert", "classification"), oracle.random_units([[4]]), 1.0)


@pytest.mark.parametrize(("room", "fits"), [(40, True), (3, False)])
def test_running_out_of_memory_shrinks_the_micro_batch(room, fits):
    model, units = tiny.gpt2().double(), oracle.random_units([[9]] * 30 + [[12, 20]])
    expected, engine = oracle.clipped_sum(model, units, 1.0), Engine(model)

    def allocate(_, inputs):
        if inputs[0].numel() > room:
            raise torch.OutOfMemoryError

    model.transformer.wte.register_forward_pre_hook(allocate)
    if fits:
        oracle.assert_close(engine.gradient(units, 1.0, Privacy(1.0, 0.0)), expected, 1e-9)
    else:
        with pytest.raises(SelectiveDPError, match="lower max_length"):
            engine.gradient(units, 1.0, Privacy(1.0, 0.0))


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "dynamic", "factor": 2.0},
        {"rope_type": "longrope", "original_max_position_embeddings": 16, "factor": 4.0}
        | {"short_factor": [1.0] * 2, "long_factor": [9.0] * 2},
    ],
)
def test_rotary_positions_that_follow_the_longest_row_are_kept_fixed(rope):
    positions = 16 if rope["rope_type"] == "dynamic" else 64
    parameters = rope | {"rope_theta": 1e4}
    model = tiny.llama(max_position_embeddings=positions, rope_parameters=parameters)
    assert max_length_of(model) == 16
    assert clipped_gradient_sum(model, oracle.random_units([[16], [5]]), 1.0)
    with pytest.raises(UnsupportedModelError, match="past 16 tokens"):
        clipped_gradient_sum(model, oracle.random_units([[20], [5]]), 1.0)
