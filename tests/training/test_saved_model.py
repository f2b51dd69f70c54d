"""What is saved is what was trained."""

import copy
import math

import peft
import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, ByT5Tokenizer

from selectivedp import InputError, JFTTrainer, SelectiveDPError, UnsupportedModelError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

IDS = torch.tensor([[5, 600, 7, 1023, 9]])
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
QUICK = {"detector": "supplied", "max_steps": 2, "progress": False, "bf16": False}
CHAT_ML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.mark.parametrize(
    "adapter",
    [
        {"target_modules": ["q_proj", "lm_head"]},
        {"target_modules": ["embed_tokens"]},
        {"target_modules": ["embed_tokens", "lm_head"], "use_dora": True},
        {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
        {"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens", "lm_head"]},
        {"target_modules": ["q_proj"], "trainable_token_indices": [1023]},
    ],
)
def test_an_adapter_on_tied_weights_is_saved_as_it_was_trained(make_trainer, tmp_path, adapter):
    base = tiny.llama(1024, tie_word_embeddings=True)
    before = base(IDS).logits
    model = peft.get_peft_model(base, peft.LoraConfig(r=2, **adapter))
    result = make_trainer(
        model=model, method="dpsgd", learning_rate=0.1, output_dir=tmp_path
    ).train()
    trained = model(IDS).logits
    assert (trained - before).abs().max() > 0.01
    for plain in (result.model, AutoModelForCausalLM.from_pretrained(tmp_path)):
        torch.testing.assert_close(plain(IDS).logits, trained, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_a_tied_encoder_decoder_is_saved_whole_or_refused_first(make_trainer, tmp_path, family):
    base = tiny.stock(family, "seq2seq", 1024)
    model = peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["lm_head"]))
    rows, inputs = [{"text": "a b", "target": "c d"}] * 4, {"input_ids": IDS, "labels": IDS}
    try:
        trainer = make_trainer(rows, model, method="none", learning_rate=0.1, output_dir=tmp_path)
    except UnsupportedModelError as error:
        assert "leave them out of the adapter" in str(error)
        return
    trainer.train()
    saved = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    torch.testing.assert_close(saved(**inputs).logits, model(**inputs).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("method", ["none", "dpsgd"])
@pytest.mark.parametrize("how", ["modules_to_save", "train_embeddings"])
def test_embeddings_that_were_asked_for_are_trained(make_trainer, monkeypatch, method, how):
    monkeypatch.setattr("selectivedp.models.facts._TOY_PARAMETERS", 0)  # as if pretrained
    model, options = tiny.llama(1024), {"lora_rank": 2, "train_embeddings": True}
    before = copy.deepcopy(model)
    if how == "modules_to_save":
        config = peft.LoraConfig(r=2, modules_to_save=["embed_tokens", "lm_head"])
        model, options = peft.get_peft_model(model, config), {}
    after = make_trainer(model=model, method=method, **options).train().model
    for layer in ("get_input_embeddings", "get_output_embeddings"):
        assert not torch.equal(getattr(before, layer)().weight, getattr(after, layer)().weight)


def test_a_model_that_would_load_as_another_is_not_saved(make_trainer, tmp_path):
    model = tiny.gpt2(1024)
    model.transformer.ln_f.eps = 1.0  # its config does not know
    with pytest.raises(InputError, match="other outputs than the trained one"):
        make_trainer(model=model, method="none", output_dir=tmp_path).train()
    assert {path.name for path in tmp_path.iterdir()} == {"ledger.json", "unfinished-run"}


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("options", [{"task": "chat"}, {"lora_rank": 2}])
def test_a_saved_chat_model_stops_at_the_end_of_its_turn(tmp_path, special, options):
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=special)
    tokenizer.chat_template = CHAT_ML
    model = tiny.gpt2(len(tokenizer), eos_token_id=tokenizer.eos_token_id)
    data, settings = [{"messages": CHAT}], QUICK | options | {"output_dir": tmp_path}
    JFTTrainer(model, data, None, tokenizer, method="none", **settings).train()
    saved, end = AutoModelForCausalLM.from_pretrained(tmp_path), len(tokenizer) - 1
    assert saved.generation_config.eos_token_id == [tokenizer.eos_token_id, end]
    written = saved.generate(IDS, max_new_tokens=9, sequence_bias=[[[end], 99.0]])
    assert written[0, IDS.shape[1] :].tolist() == [end]


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_weight_that_is_no_number_is_refused_before_training(make_trainer, value):
    model = tiny.gpt2(1024)
    model.transformer.wpe.weight.data[127, 3] = value
    with pytest.raises(InputError, match=r"transformer\.wpe\.weight"):
        make_trainer(model=model, method="dpsgd")


def test_a_run_that_diverges_saves_no_model(make_trainer, tmp_path):
    with pytest.raises(SelectiveDPError, match="diverged"):
        make_trainer(method="none", learning_rate=1e38, output_dir=tmp_path).train()
    assert not {"model.safetensors", "privacy.json"} & {path.name for path in tmp_path.iterdir()}


def test_a_full_disk_under_the_tokenizer_is_an_os_error(make_trainer, tmp_path, monkeypatch):
    def full(*args, **options):
        tiny.tokenizer().backend_tokenizer.save(str(tmp_path / "no/such/folder"))  # its own error

    with monkeypatch.context() as patch, pytest.raises(OSError, match="cannot write the model"):
        patch.setattr(type(tiny.tokenizer()), "save_pretrained", full)
        make_trainer(method="dpsgd", output_dir=tmp_path).train()
    assert make_trainer(method="dpsgd", output_dir=tmp_path).train(True).lost_steps == 0


def test_a_tokenizer_without_offsets_works_or_is_refused_first(tmp_path):
    def new(**options):
        model, data = tiny.gpt2(384), [{"messages": CHAT}] * 2
        return JFTTrainer(model, data, None, ByT5Tokenizer(), **QUICK | options)

    with pytest.raises(InputError, match="cannot say where each token stands"):
        new(task="chat")
    assert len(new(output_dir=tmp_path).train().privacy.phases) == 2
