import json
import os
import socket

import huggingface_hub
import pytest
import tiny
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from selectivedp import InputError
from selectivedp.models import from_pretrained, load_model


@pytest.mark.parametrize("family", ["gpt2", "bert", "roberta", "t5"])
def test_a_cached_config_alone_is_not_taken_for_a_tokenizer(family, tmp_path, monkeypatch):
    tiny.stock(family, "classification").config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="holds no tokenizer"):
        from_pretrained(AutoTokenizer, tmp_path, "tokenizer")

    def hub(name, local_files_only=False, real=AutoTokenizer.from_pretrained, **options):
        return real(tmp_path) if local_files_only else downloaded

    downloaded = tiny.tokenizer()
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", hub)
    assert from_pretrained(AutoTokenizer, "some/model", "tokenizer") is downloaded


def test_loading_sends_no_telemetry_and_fetches_no_kernel(tmp_path, monkeypatch):
    folder = tiny.save_language_model(tmp_path)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"attn_implementation": "some/kernel"}))
    tried = []

    def refuse(*arguments, **options):
        tried.append(arguments)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    assert load_model(folder)[0].config._attn_implementation == "sdpa"
    assert not tried
    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
    assert os.environ["DISABLE_SAFETENSORS_CONVERSION"] == "1"


def rename_weights(folder):
    weights = load_file(folder / "model.safetensors")
    save_file(
        {f"module.{name}": each for name, each in weights.items()}, folder / "model.safetensors"
    )


def widen(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"n_embd": 32}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (rename_weights, "weights lack"),
        (widen, "other sizes"),
        (lambda folder: (folder / "tokenizer.json").write_text("{"), "JSON files is damaged"),
    ],
)
def test_a_damaged_model_is_refused_and_never_drawn_at_random(tmp_path, damage, message):
    damage(tiny.save_language_model(tmp_path))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)
    with pytest.raises(InputError, match="name the model's folder"):
        load_model(tmp_path / "model.safetensors")
