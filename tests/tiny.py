"""Small real models with random weights, shared by the tests."""

import functools
import json

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, LlamaConfig


def gpt2(vocab_size=50, seed=0, **options):
    torch.manual_seed(seed)
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 128}
    dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    tokens = {"bos_token_id": vocab_size - 1, "eos_token_id": vocab_size - 1}
    config = GPT2Config(vocab_size=vocab_size, **(sizes | dropout | tokens | options))
    return AutoModelForCausalLM.from_config(config)


def llama(vocab_size=50, seed=0, **options):
    torch.manual_seed(seed)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 128,
    }
    return AutoModelForCausalLM.from_config(LlamaConfig(vocab_size=vocab_size, **(sizes | options)))


@functools.cache
def tokenizer(size=1024):
    """GPT-2's public tokenizer, cut to its first `size` entries so that models train quickly."""
    full = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    vocab = {token: index for token, index in full.get_vocab().items() if index < size - 1}
    merges = json.loads(full.backend_tokenizer.to_str())["model"]["merges"]
    kept = [(left, right) for left, right in merges if left + right in vocab]
    return type(full)(vocab=vocab | {full.eos_token: size - 1}, merges=kept)


def save_language_model(folder, **options):
    """Save a tiny GPT-2 with its tokenizer, and return the folder."""
    gpt2(len(tokenizer()), **options).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder
