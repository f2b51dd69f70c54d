"""The trainers that step_speed.py times: selectivedp, plain PyTorch and Opacus.

All get the same random weights, batch, precision and fused AdamW, and no dropout.
"""

from collections.abc import Callable
from typing import Any

import peft
import torch
import transformers
from opacus import GradSampleModule
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.layers import DPLSTM
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers.pytorch_utils import Conv1D

from selectivedp import RecurrentLM
from selectivedp.engine import Engine, Privacy
from selectivedp.models import autocast, default_device

SMOLLM = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
SMOLLM |= {"num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 49152}
BART = {"d_model": 768, "encoder_ffn_dim": 3072, "decoder_ffn_dim": 3072, "encoder_layers": 6}
BART |= {"decoder_layers": 6, "encoder_attention_heads": 12, "decoder_attention_heads": 12}
MODELS = {
    "distilgpt2": ("CausalLM", "gpt2", {"n_layer": 6}),
    "gpt2": ("CausalLM", "gpt2", {}),
    "smollm2-135m": ("CausalLM", "llama", SMOLLM),
    "distilbert": ("SequenceClassification", "distilbert", {}),
    "t5-small": ("Seq2SeqLM", "t5", {"decoder_start_token_id": 0}),
    "bart-base": ("Seq2SeqLM", "bart", BART),
}
LSTM_VOCABULARY = 8192

Batch = list[dict[str, Any]]
Stepper = Callable[[list[Batch]], None]


def new_model(name: str, lora: bool, for_opacus: bool = False, tied: bool = True) -> nn.Module:
    torch.manual_seed(0)
    if name == "lstm":
        model = RecurrentLM.new(name, LSTM_VOCABULARY, tie_embeddings=tied)
    else:
        head, family, sizes = MODELS[name]
        config = transformers.AutoConfig.for_model(family, **sizes, use_cache=False)
        for option in config.to_dict():
            if option.endswith(("pdrop", "dropout", "dropout_rate")):
                setattr(config, option, 0.0)
        config.tie_word_embeddings = True
        model = getattr(transformers, f"AutoModelFor{head}").from_config(config)
    if for_opacus:
        suit_opacus(model, tied or lora)
    if lora:
        model = peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules="all-linear"))
    return model.to(default_device()).train()


def suit_opacus(model: nn.Module, tied: bool) -> None:
    """Swap in layers that it has fast rules for, and freeze the positions that it cannot clip."""
    seen = set()
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, Conv1D):
                setattr(module, name, nn.Linear(*child.weight.shape))
            elif isinstance(child, nn.LSTM):
                setattr(module, name, DPLSTM(child.input_size, child.hidden_size, batch_first=True))
            elif name in ("relative_attention_bias", "embed_positions"):
                child.requires_grad_(False)
            elif type(child).__name__ == "BartScaledWordEmbedding":  # its scale is 1
                child.__class__ = nn.Embedding
            if not tied and isinstance(child, nn.Embedding | nn.Linear):
                if child.weight in seen:
                    child.weight = nn.Parameter(child.weight.detach().clone())
                seen.add(child.weight)
    if not tied and hasattr(model.base_model, "shared"):  # its users now read their own copies
        model.base_model.shared.requires_grad_(False)


def adamw(model: nn.Module) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return torch.optim.AdamW(trained, lr=1e-5, fused=True)


def forward(model: Any, config: Any, batch: Batch, bf16: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Logits and labels, a row for each position. A micro-batch is padded to its longest."""

    def padded(key: str) -> torch.Tensor:
        rows = [torch.tensor(example[key]).reshape(-1) for example in batch]
        return pad_sequence(rows, True, -100).to(default_device())

    ids, labels, extra = padded("input_ids"), padded("labels"), {}
    if config.is_encoder_decoder:
        extra["decoder_input_ids"] = labels.roll(1, 1).clamp_min(0)
    else:
        if not isinstance(batch[0]["labels"], int):
            ids, labels = ids[:, :-1], labels[:, 1:]
        extra["position_ids"] = torch.arange(ids.shape[1]).to(ids).expand_as(ids).contiguous()
    with autocast(ids.device, bf16):
        logits = model(input_ids=ids.clamp_min(0), attention_mask=(ids >= 0).long(), **extra).logits
    return logits.float().flatten(0, -2), labels.flatten()


def ours(name: str, lora: bool, bf16: bool, tokens: int) -> Stepper:
    model = new_model(name, lora)
    engine, optimizer = Engine(model, bf16=bf16, micro_batch_tokens=tokens), adamw(model)

    def step(batches: list[Batch]) -> None:
        units = [[example] for batch in batches for example in batch]
        for key, grad in engine.gradient(units, len(units), Privacy(1.0, 1.0)).items():
            engine.parameters[key].grad = grad
        optimizer.step()
        optimizer.zero_grad()

    return step


def plain(name: str, lora: bool, bf16: bool, compiled: bool = False) -> Stepper:
    model = new_model(name, lora)
    optimizer, run = adamw(model), torch.compile(model) if compiled else model

    def step(batches: list[Batch]) -> None:
        for batch in batches:
            nn.functional.cross_entropy(*forward(run, model.config, batch, bf16)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def opacus(name: str, lora: bool, bf16: bool, ghost: bool) -> Stepper:
    """Ghost clipping does not support tied weights, so there they are untied."""
    model = new_model(name, lora, for_opacus=True, tied=not ghost)
    wrap = GradSampleModuleFastGradientClipping if ghost else GradSampleModule
    wrapped = wrap(model, loss_reduction="sum", strict=False)
    optimizer = (DPOptimizerFastGradientClipping if ghost else DPOptimizer)(
        adamw(model),
        noise_multiplier=1.0,
        max_grad_norm=1.0,
        expected_batch_size=1,
        loss_reduction="sum",
    )
    criterion = nn.CrossEntropyLoss(reduction="sum")
    if ghost:
        criterion = DPLossFastGradientClipping(wrapped, optimizer, criterion, "sum")

    def step(batches: list[Batch]) -> None:
        for index, batch in enumerate(batches, 1):
            logits, labels = forward(wrapped, model.config, batch, bf16)
            shape = (len(batch), len(labels) // len(batch), logits.shape[-1])
            criterion(logits, labels, **({"shape": shape} if ghost else {})).backward()
            optimizer.signal_skip_step(index < len(batches))
            optimizer.step()
            optimizer.zero_grad()

    return step
