"""Write the slices of ABCD and WikiText-2 that a CPU can train on, as JSON lines."""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from transformers import AutoTokenizer

from selectivedp.records import load_records

CHAT_CHARACTERS = 400
WIKI_TOKENS = {"train": 100_000, "valid": 30_000}


def first_tokens(paragraphs: Iterable[str], limit: int) -> Iterator[str]:
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    for paragraph in paragraphs:
        yield paragraph
        limit -= len(tokenizer.encode(paragraph))
        if limit <= 0:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    slices = {}
    for split in ("train", "test"):
        chats = load_records(args.data / f"abcd/fresh_{split}.jsonl")
        slices[f"abcd_{split}"] = [chat.text[:CHAT_CHARACTERS] for chat in chats]
    slices["abcd_test"] = slices["abcd_test"][:300]  # settings were tuned on later ones
    for split, limit in WIKI_TOKENS.items():
        lines = load_records(args.data / f"wikitext2_raw/{split}.txt")
        slices[f"wiki_{split}"] = list(first_tokens((line.text.strip() for line in lines), limit))

    args.out.mkdir(parents=True, exist_ok=True)
    for name, texts in slices.items():
        rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        (args.out / f"{name}.jsonl").write_text(rows, encoding="utf-8")


if __name__ == "__main__":
    main()
