"""These tests run on a GPU, or else at toy size on a pretended one. They need no network."""

import contextlib
import functools

import pytest
import tiny
from fake_cuda import HAS_GPU, fake_cuda
from tokenizers import pre_tokenizers
from transformers import GPT2Tokenizer

from selectivedp import JFTTrainer
from selectivedp.detect import surprisal
from selectivedp.models import default_device
from selectivedp.redact import fill
from selectivedp.simulate import support_chats


@pytest.fixture(autouse=True)
def device(monkeypatch):
    if not HAS_GPU:  # every batch is padded to a GPU's rows
        monkeypatch.setitem(surprisal.ROWS, "cuda", 4)
        monkeypatch.setitem(fill._ROWS, "cuda", 4)
    with contextlib.nullcontext() if HAS_GPU else fake_cuda():
        yield default_device()


@pytest.fixture(scope="session")
def tokenizer():
    """A token for each byte."""
    names = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<|endoftext|>"]
    return GPT2Tokenizer(vocab={name: index for index, name in enumerate(names)}, merges=[])


@pytest.fixture
def new_model(tokenizer):
    return functools.partial(tiny.gpt2, len(tokenizer), n_embd=64)


@pytest.fixture
def make_trainer(tokenizer, new_model, monkeypatch, tmp_path_factory):
    """A short run on simulated chats. A tiny model stands in wherever distilgpt2 would screen."""
    folder = tmp_path_factory.mktemp("screen")
    new_model().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    monkeypatch.setattr("selectivedp.views.public_model.SCREEN_MODEL", folder)
    count, end = (16, 90) if HAS_GPU else (4, 30)
    chats = [
        {"text": chat["text"][:end], "spans": [s for s in chat["spans"] if s["end"] <= end]}
        for chat in support_chats(count)
    ]

    def make(model=None, data=chats, **options):
        quick = {"detector": "supplied", "max_steps": 3, "progress": False}
        return JFTTrainer(model or new_model(), data, tokenizer=tokenizer, **(quick | options))

    return make
