"""Time one optimizer step, and its peak memory, for selectivedp, plain training and Opacus.

Each trainer has a process of its own and the same micro-batch, but Opacus's hooks get a smaller
one where a gradient for each example would fill memory. On mixed lengths, Opacus gets its batch
sorted by length, and plain training is timed both ways.
"""

import argparse
import json
import multiprocessing
import random
import resource
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import speed_trainers as trainers
import torch
from transformers import AutoTokenizer


class Workload(NamedTuple):
    """`lengths` is a number of tokens, or ABCD's turns or chats."""

    model: str
    task: str
    lengths: int | str
    batch: int
    micro_batch: int
    lora: bool = False

    def __str__(self) -> str:
        return f"{self.model}{' + LoRA' * self.lora}, {self.task}, {self.batch} x {self.lengths}"


WORKLOADS = {
    "32": Workload("distilgpt2", "causal", 32, 32, 32),
    "128": Workload("distilgpt2", "causal", 128, 8, 8),
    "1024": Workload("distilgpt2", "causal", 1024, 2, 1),
    "turns": Workload("distilgpt2", "causal", "turns", 32, 8),
    "chats": Workload("distilgpt2", "causal", "chats", 6, 2),
    "replies": Workload("distilgpt2", "chat", 256, 4, 4),
    "lora": Workload("distilgpt2", "causal", 128, 8, 8, lora=True),
    "llama": Workload("smollm2-135m", "chat", 512, 2, 2, lora=True),
    "short-classes": Workload("distilbert", "classification", 32, 64, 32),
    "long-classes": Workload("distilbert", "classification", 256, 8, 8),
    "t5": Workload("t5-small", "seq2seq", 64, 16, 16),
    "bart": Workload("bart-base", "seq2seq", 128, 8, 8),
    "lstm": Workload("lstm", "causal", 128, 64, 32),
}
GPU_WORKLOADS = {
    "gpu-128": Workload("gpt2", "causal", 128, 256, 128),
    "gpu-512": Workload("gpt2", "causal", 512, 256, 32),
    "gpu-chats": Workload("gpt2", "causal", "chats", 256, 32),
}
HOOKS_ON_A_CPU = 8  # examples


def examples(workload: Workload, data: Path) -> trainers.Batch:
    """A chat's second half is its reply, and a target is half as long as its source."""
    rng = random.Random(0)
    if isinstance(workload.lengths, int):
        vocabulary = range(4, trainers.LSTM_VOCABULARY)
        texts = [rng.choices(vocabulary, k=workload.lengths) for _ in range(workload.batch)]
    else:
        with (data / "abcd/fresh_train.jsonl").open(encoding="utf-8") as file:
            pool = [json.loads(line)["text"] for line in file]
        if workload.lengths == "turns":
            pool = [turn for chat in pool for turn in chat.splitlines()]
        tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
        texts = tokenizer(rng.sample(pool, workload.batch), truncation=True, max_length=512)
        texts = texts["input_ids"]
    labels = {
        "causal": lambda ids: ids,
        "chat": lambda ids: [-100] * (len(ids) // 2) + ids[len(ids) // 2 :],
        "classification": lambda ids: ids[0] % 2,
        "seq2seq": lambda ids: ids[::2],
    }[workload.task]
    return [{"input_ids": ids, "labels": labels(ids)} for ids in texts]


def measure(
    trainer: str, workload: Workload, batch: trainers.Batch, bf16: bool, repeats: int
) -> tuple[float, float]:
    """The best time of a step after a first one, and the process's growth in gigabytes."""
    warnings.simplefilter("ignore")
    before, size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, workload.micro_batch
    if trainer in ("sorted", "ghost", "hooks"):
        batch = sorted(batch, key=lambda example: len(example["input_ids"]))
    on_cpu, shared = not torch.cuda.is_available(), (workload.model, workload.lora, bf16)
    if trainer == "selectivedp":
        longest = max(len(example["input_ids"]) for example in batch)
        longest += longest // 2 * (workload.task == "seq2seq")
        step = trainers.ours(*shared, tokens=size * longest)
    elif trainer in ("ghost", "hooks"):
        step = trainers.opacus(*shared, ghost=trainer == "ghost")
        if trainer == "hooks" and on_cpu and not workload.lora and workload.model != "lstm":
            size = min(size, HOOKS_ON_A_CPU)
    else:
        step = trainers.plain(*shared, compiled=trainer == "compiled")
    parts, times = [batch[index : index + size] for index in range(0, len(batch), size)], []
    step(parts if trainer == "compiled" else [batch[:1]])
    for _ in range(repeats):
        start = time.perf_counter()
        step(parts)
        if not on_cpu:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    return min(times), (grown if on_cpu else torch.cuda.max_memory_allocated()) / 1e9


def main() -> None:
    known = WORKLOADS | GPU_WORKLOADS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="needed for turns and chats")
    parser.add_argument("--workloads", nargs="+", choices=known, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", default=["plain", "sorted", "ghost", "hooks"])
    parser.add_argument("--float32", action="store_true", help="in place of bfloat16 products")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["speed_trainers", "transformers.models.auto.modeling_auto"])
    print("Tokens a second, (how many times as fast selectivedp is), and peak gigabytes.\n")
    print(f"| Workload | selectivedp | {' | '.join(args.peers)} |")
    print("|---" * (2 + len(args.peers)) + "|")
    for workload in map(known.get, args.workloads):
        batch, cells, ours = examples(workload, args.data), [str(workload)], None
        tokens = sum(len(example["input_ids"]) for example in batch)
        for trainer in ["selectivedp", *args.peers]:
            if trainer == "sorted" and isinstance(workload.lengths, int):
                cells.append("")
                continue
            with context.Pool(1) as pool:
                job = (trainer, workload, batch, not args.float32, args.repeats)
                try:
                    seconds, memory = pool.apply(measure, job)
                except Exception as error:
                    cells.append(f"fails ({type(error).__name__}: {str(error)[:60]})")
                    continue
            ratio, ours = f" ({seconds / ours:.2f}x)" if ours else "", ours or seconds
            cells.append(f"{tokens / seconds:,.0f}{ratio}, {memory:.1f}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
