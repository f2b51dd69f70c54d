"""Inputs of any size for the timings, made of text that no setting was tuned on."""

import csv
import json
import random
from functools import cache
from pathlib import Path

from selectivedp.simulate import support_chats

STRATEGIES = ("logical-appeal", "emotion-appeal", "task-related-inquiry", "none")


@cache
def sentences(data: Path) -> list[str]:
    """EmoBank's, of at most 25 words."""
    with (data / "emobank/emobank.csv").open(encoding="utf-8", newline="") as file:
        return [row["text"] for row in csv.DictReader(file) if 3 < len(row["text"].split()) <= 25]


def records(data: Path, count: int, seed: int = 0) -> list[dict]:
    """Simulated support chats with their true spans, each with two real sentences added."""
    rng, pool = random.Random(seed), sentences(data)
    return [
        chat | {"text": f"{chat['text']} {rng.choice(pool)}\nAgent: {rng.choice(pool)}"}
        for chat in support_chats(count, seed)
    ]


def conversations(data: Path, count: int) -> list[dict]:
    """Of ten turns each, with random strategies, ratings and donations."""
    rng, pool = random.Random(0), sentences(data)

    def exchange() -> list[dict]:
        notes = {"strategy": rng.choice(STRATEGIES), "rating": rng.choice([1, 5, None, None])}
        return [
            {"role": "user", "content": rng.choice(pool)},
            {"role": "assistant", "content": rng.choice(pool)} | notes,
        ]

    return [
        {"messages": [each for _ in range(5) for each in exchange()], "donation": rng.random()}
        for _ in range(count)
    ]


def demonstrations(data: Path, count: int) -> list[dict]:
    """Ten replies for each of `count` conversations."""
    rng, pool = random.Random(0), sentences(data)
    return [
        {"conversation": n // 10, "picked": n % 2}
        | {"message": rng.choice(pool), "reply": rng.choice(pool)}
        for n in range(10 * count)
    ]


def rules(data: Path, count: int) -> list[str]:
    rng, pool = random.Random(0), sentences(data)
    return [f"If they say {rng.choice(pool)}, then say {rng.choice(pool)}" for _ in range(count)]


def write(path: Path, rows: list) -> Path:
    """As JSON lines, or as plain lines in a .txt file."""
    lines = rows if path.suffix == ".txt" else map(json.dumps, rows)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def tiny_model(folder: Path) -> Path:
    """A GPT-2 of width 32 with random weights, so that all but the model's own cost shows."""
    from transformers import AutoModelForCausalLM, GPT2Config

    from selectivedp.models import public_tokenizer, quiet_transformers

    tokenizer = public_tokenizer(2048)
    ends = dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.eos_token_id)
    config = GPT2Config(vocab_size=len(tokenizer), n_embd=32, n_layer=2, n_head=2, **ends)
    with quiet_transformers():
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
