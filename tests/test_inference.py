"""The quick copy of a model gives the model's own results."""

import pickle
from types import SimpleNamespace

import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, GPT2Config

from selectivedp.models import for_inference
from selectivedp.models.inference import for_scanning, inference_view
from selectivedp.models.int8 import Int8Linear, in_int8
from selectivedp.models.workload import Workload
from selectivedp.views import PublicModel

IDS = torch.arange(24).view(2, 12)
needs_avx2 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")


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


@needs_avx2
def test_a_token_in_int8_is_close_and_owes_nothing_to_its_batch():
    torch.manual_seed(0)
    sizes = torch.ones(768).index_fill_(0, torch.tensor([5, 90]), 100)  # as GPT-2's outliers
    weight, bias, x = torch.randn(300, 768) / sizes, torch.randn(300), torch.randn(200, 768) * sizes
    weight[0], x[1] = weight[0].abs().max() / sizes, 3 * sizes  # the largest sums
    layer = Int8Linear(weight, bias, usual=x[100:])
    found, expected = layer(x), x @ weight.T + bias
    assert ((found - expected).norm(dim=1) < 0.05 * expected.norm(dim=1)).all()
    for rows in (slice(0, 1), slice(3, 20), slice(7, 140)):
        assert torch.equal(layer(x[rows]), found[rows])
    assert torch.equal(pickle.loads(pickle.dumps(layer))(x), found)


@needs_avx2
@pytest.mark.parametrize(("spread", "suits"), [(0.02, True), (0.5, False)])
def test_int8_is_used_only_where_predictions_stay_close(spread, suits, monkeypatch):
    monkeypatch.setattr("selectivedp.models.devices.has_fast_bf16", lambda device: False)
    model = tiny.gpt2(1024, n_embd=256, n_inner=256, initializer_range=spread).eval()
    expected = model(IDS).logits.log_softmax(-1)
    quick = for_scanning(inference_view(model), tiny.tokenizer(), model.device)
    for weight in model.parameters():
        weight.data.zero_()  # the copy has its own
    assert in_int8(quick) == suits
    torch.testing.assert_close(quick(IDS).logits.log_softmax(-1), expected, atol=0.1, rtol=0)


@pytest.mark.parametrize(("gigabytes", "rows"), [(80, 1024), (16, 256), (0, 1)])
def test_a_gpu_takes_the_rows_that_it_has_room_for(gigabytes, rows, monkeypatch):
    monkeypatch.setattr("selectivedp.models.workload.free_bytes", lambda _: gigabytes * 1e9)
    medium = SimpleNamespace(
        config=GPT2Config(n_embd=1024, n_layer=24), device=torch.device("cuda")
    )
    assert Workload.of_rows(medium, {"cpu": 32, "cuda": 1024}, capacity=104, width=8).size == rows
