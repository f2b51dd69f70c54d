"""The quick copy of a model gives the model's own results."""

import pickle

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from selectivedp.models import for_inference
from selectivedp.views import PublicModel

IDS = torch.arange(24).view(2, 12)


@pytest.mark.parametrize("family", [tiny.gpt2, tiny.llama])
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.15)])
def test_the_copy_agrees_with_the_model_and_leaves_it_alone(family, bf16, tolerance, monkeypatch):
    if bf16 and not torch.cpu.get_capabilities().get("avx512_bf16"):
        pytest.skip("needs a processor with bfloat16")
    monkeypatch.setattr("selectivedp.models.devices.has_fast_bf16", lambda device: bf16)
    model = family(initializer_range=0.2).eval()
    expected = model(IDS).logits.log_softmax(-1)
    with torch.autocast("cpu", enabled=bf16):
        found = for_inference(model)(IDS).logits.float().log_softmax(-1)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
    assert not found.requires_grad
    assert torch.equal(model(IDS).logits.log_softmax(-1), expected)


@pytest.mark.parametrize("family", ["gpt2", "mamba"])
def test_the_copy_can_be_pickled_and_its_weights_read(family, monkeypatch):
    monkeypatch.setattr("selectivedp.models.devices.has_fast_bf16", lambda device: False)
    model = tiny.stock(family)
    again = pickle.loads(pickle.dumps(for_inference(model)))
    found, expected = (each(IDS).logits.log_softmax(-1) for each in (again, model))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.fixture(params=["bfloat16", "load_in_4bit", "load_in_8bit"])
def compact(request, tmp_path):
    model = tiny.llama(1024, hidden_size=64, intermediate_size=64, initializer_range=0.1)
    if request.param == "bfloat16":
        return model.bfloat16()
    model.save_pretrained(tmp_path)
    config = BitsAndBytesConfig(**{request.param: True})
    return AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config)


def test_a_compact_model_is_never_copied(compact, tiny_screen):
    def places(model):
        return [weight.data_ptr() for weight in model.base_model.parameters()]

    expected = compact(IDS).logits.float().log_softmax(-1)
    trained = [weight.requires_grad for weight in compact.parameters()]
    quick = for_inference(compact, compact.device)
    found = quick(IDS).logits.float().log_softmax(-1)
    torch.testing.assert_close(found, expected, atol=0.05, rtol=0)
    assert places(quick) == places(compact)
    assert [weight.requires_grad for weight in compact.parameters()] == trained
    assert PublicModel(compact, tiny.tokenizer()).filler()._model.config.model_type == "gpt2"
