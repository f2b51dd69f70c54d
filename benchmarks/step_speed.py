"""Time one optimizer step of selectivedp, of Opacus and of plain training, in one run.

Every trainer gets the same random weights, batch, precision and fused AdamW, and no dropout.
Peers pad each micro-batch to its longest example, and are reported at their best micro-batch size.
"""

import argparse
import gc
import json
import random
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from opacus import GradSampleModule
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

from selectivedp.devices import autocast, default_device
from selectivedp.engine import Engine, Privacy

DEVICE = default_device()
Batch = list[list[int]]
Stepper = Callable[[list[Batch]], None]


def workload(name: str, size: int, data: Path, model: str) -> Batch:
    """`turns` and `chats` come from ABCD; a number means examples of that many tokens."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    with (data / "abcd/fresh_train.jsonl").open(encoding="utf-8") as file:
        chats = [json.loads(line)["text"] for line in file]
    if name.isdigit():
        stream = tokenizer("".join(chats[: size * 4]), verbose=False)["input_ids"]
        return [stream[index * int(name) :][: int(name)] for index in range(size)]
    texts = chats if name == "chats" else [turn for chat in chats for turn in chat.splitlines()]
    sample = random.Random(0).sample(texts, size)
    return tokenizer(sample, truncation=True, max_length=512)["input_ids"]


def new_model(name: str, tied: bool = True) -> nn.Module:
    config = AutoConfig.from_pretrained(name, tie_word_embeddings=tied, use_cache=False)
    for option in config.to_dict():
        if option.endswith(("pdrop", "dropout")):
            setattr(config, option, 0.0)
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config, dtype=torch.float32).to(DEVICE).train()


def with_linear_layers(model: nn.Module) -> nn.Module:
    """Opacus has fast rules for nn.Linear, and none for GPT-2's transposed twin of it."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, Conv1D):
                linear = nn.Linear(*child.weight.shape, device=DEVICE)
                linear.load_state_dict({"weight": child.weight.T, "bias": child.bias})
                setattr(module, name, linear)
    return model


def adamw(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)


def forward(model: nn.Module, batch: Batch, bf16: bool) -> tuple[torch.Tensor, torch.Tensor]:
    labels = pad_sequence([torch.tensor(ids) for ids in batch], True, -100).to(DEVICE)
    inputs = labels[:, :-1].clamp_min(0)
    positions = torch.arange(inputs.shape[1], device=DEVICE).expand_as(inputs).contiguous()
    with autocast(DEVICE, bf16):
        mask = torch.ones_like(inputs)
        logits = model(input_ids=inputs, attention_mask=mask, position_ids=positions).logits
    return logits.float().flatten(0, 1), labels[:, 1:].flatten()


def ours(name: str, bf16: bool) -> Stepper:
    model = new_model(name)
    engine, optimizer = Engine(model, bf16=bf16), adamw(model)

    def step(batches: list[Batch]) -> None:
        units = [[{"input_ids": ids, "labels": ids}] for batch in batches for ids in batch]
        for key, grad in engine.gradient(units, len(units), Privacy(1.0, 1.0)).items():
            engine.parameters[key].grad = grad
        optimizer.step()

    return step


def plain(name: str, bf16: bool) -> Stepper:
    model = new_model(name)
    optimizer = adamw(model)

    def step(batches: list[Batch]) -> None:
        for batch in batches:
            nn.functional.cross_entropy(*forward(model, batch, bf16)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def opacus(name: str, bf16: bool, ghost: bool) -> Stepper:
    """Ghost clipping does not support tied weights, so there they are untied."""
    model = with_linear_layers(new_model(name, tied=not ghost))
    wrap = GradSampleModuleFastGradientClipping if ghost else GradSampleModule
    wrapped = wrap(model, loss_reduction="sum")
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
            logits, labels = forward(wrapped, batch, bf16)
            shape = (len(batch), len(labels) // len(batch), logits.shape[-1])
            criterion(logits, labels, **({"shape": shape} if ghost else {})).backward()
            optimizer.signal_skip_step(index < len(batches))
            optimizer.step()
            optimizer.zero_grad()

    return step


def seconds(step: Stepper, batch: Batch, size: int, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        step([batch[index : index + size] for index in range(0, len(batch), size)])
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--micro-batches", type=int, nargs="+", default=[8, 32])
    parser.add_argument("--only", nargs="+", help="the trainers to time")
    parser.add_argument("workloads", nargs="+", metavar="LENGTHS:BATCH", help="turns:32, 128:8")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    batches = {}
    for spec in args.workloads:
        name, size = spec.split(":")
        batches[spec] = workload(name, int(size), args.data, args.model)
    trainers: dict[str, Callable[[str, bool], Stepper]] = {
        "selectivedp": ours,
        "plain": plain,
        "hooks": lambda name, bf16: opacus(name, bf16, ghost=False),
        "ghost": lambda name, bf16: opacus(name, bf16, ghost=True),
    }
    reference = {}
    print("| Workload | Trainer | Micro-batch | Tokens/s | selectivedp is |\n|---|---|---|---|---|")
    for label in args.only or trainers:
        step = trainers[label](args.model, args.bf16)
        step([[[1, 2, 3], [4, 5, 6]]])  # allocates the optimizer's state
        for spec, batch in batches.items():
            orders, sizes = {label: batch}, sorted({min(n, len(batch)) for n in args.micro_batches})
            if label == "selectivedp":
                sizes = [len(batch)]
            elif len(set(map(len, batch))) > 1:
                orders[f"{label}, sorted"] = sorted(batch, key=len)
            if label == "hooks" and DEVICE.type == "cpu":  # a gradient an example fills memory
                sizes = sorted({min(size, 16) for size in sizes})
            for title, order in orders.items():
                best, size = min((seconds(step, order, n, args.repeats), n) for n in sizes)
                ratio = best / reference.setdefault(spec, best)
                rate = sum(map(len, batch)) / best
                print(f"| {spec} | {title} | {size} | {rate:.0f} | {ratio:.2f}x |", flush=True)
        del step
        gc.collect()


if __name__ == "__main__":
    main()
