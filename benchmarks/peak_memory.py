"""Peak memory of a short default run with LoRA, beside its prediction and TRL's SFTTrainer.

Each figure comes from a process of its own. The data are ABCD's chats, as `messages`.
"""

import argparse
import contextlib
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

RANK = 16
NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}


class StopEarly(Exception):
    pass


def chats(data: Path, name: str, count: int, messages: int | None) -> list[dict[str, Any]]:
    lines = (data / "abcd" / name).read_text(encoding="utf-8").splitlines()[:count]
    rows = []
    for line in lines:
        turns = [turn.partition(": ") for turn in json.loads(line)["text"].splitlines()]
        roles = {"SYS": "assistant", "USR": "user"}
        said = [{"role": roles[who], "content": text} for who, _, text in turns if who in roles]
        rows.append({"messages": said[:messages]})
    return rows


def trainer_of_ours(args: argparse.Namespace, folder: str) -> Any:
    from selectivedp import JFTTrainer

    return JFTTrainer(
        args.model,
        chats(args.data, "fresh_train.jsonl", args.chats, args.messages),
        chats(args.data, "fresh_test.jsonl", args.unseen, args.messages) or None,
        lora_rank=RANK,
        load_in_4bit=args.load_in_4bit,
        batch_size=args.batch_size,
        max_steps=args.max_steps,
        output_dir=folder,
        progress=False,
    )


def ours(args: argparse.Namespace, folder: str) -> None:
    print(trainer_of_ours(args, folder).train().metrics)


def trl(args: argparse.Namespace, folder: str) -> None:
    """With its defaults, which include gradient checkpointing, for part of one step.

    It is stopped early in its backward pass, which on a CPU without bfloat16 would take most of an
    hour. So its true peak is no lower than this.
    """
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import BitsAndBytesConfig
    from trl import SFTConfig, SFTTrainer

    loading: dict[str, Any] = {"dtype": "auto"}
    if args.load_in_4bit:
        loading["quantization_config"] = BitsAndBytesConfig(**NF4)
    config = SFTConfig(
        folder,
        per_device_train_batch_size=args.batch_size,
        max_steps=1,
        use_cpu=True,
        model_init_kwargs=loading,
    )
    trainer = SFTTrainer(
        args.model,
        config,
        train_dataset=Dataset.from_list(
            chats(args.data, "fresh_train.jsonl", args.chats, args.messages)
        ),
        peft_config=LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"),
    )

    def stop(gradient: Any) -> None:
        raise StopEarly

    second_last = trainer.model.get_base_model().model.layers[-2]
    next(each for each in second_last.parameters() if each.requires_grad).register_hook(stop)
    with contextlib.suppress(StopEarly):
        trainer.train()


def peak_bytes(args: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as folder:
        if args.only == "predicted":
            return trainer_of_ours(args, folder).dry_run().peak_memory
        {"ours": ours, "trl": trl}[args.only](args, args.out or folder)
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--load-in-4bit", action="store_true")
    parser.add_argument("--chats", type=int, default=8)
    parser.add_argument("--unseen", type=int, default=2, help="chats to score")
    parser.add_argument("--messages", type=int, help="keep so many of each chat")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--max-steps", type=int, default=1)
    parser.add_argument("--only", choices=("predicted", "ours", "trl"), help="in this process")
    parser.add_argument("--out", help="with --only ours, keep the model here")
    args = parser.parse_args()
    if args.only:
        print(f"{args.only}: {peak_bytes(args) / 1e9:.2f} GB")
        return
    for name in ("predicted", "ours", "trl"):
        subprocess.run([sys.executable, *sys.argv, "--only", name], check=True)


if __name__ == "__main__":
    main()
