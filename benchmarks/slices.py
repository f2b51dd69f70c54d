"""Write the slices of ABCD, WikiText-2 and SST-2 that the quality benchmarks use, as JSON lines.

Each row has the spans of the default detector, so that no later run detects again. Settings are
chosen on the slices named `tune`, which are never reported.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

from transformers import AutoTokenizer

from selectivedp.detect import detect_records
from selectivedp.records import Columns, Record, load_records, read_records

CHAT_CHARACTERS, UNSEEN_CHATS = 400, 300
WIKI_TOKENS, UNSEEN_WIKI_TOKENS = 100_000, 30_000
PHRASES, UNSEEN_PHRASES = 2000, 500
_FIRST_PERSON = re.compile(r"(?:i|i'm|i've|my|we) (?:[a-z']+ ){3,13}[a-z]+")


def abcd(data: Path) -> dict[str, list[Record]]:
    train, unseen = (
        [Record(chat.text[:CHAT_CHARACTERS]) for chat in load_records(data / "abcd" / name)]
        for name in ("fresh_train.jsonl", "fresh_test.jsonl")
    )
    test, tune = unseen[:UNSEEN_CHATS], unseen[UNSEEN_CHATS : 2 * UNSEEN_CHATS]
    return {"abcd_train": train, "abcd_test": test, "abcd_tune": tune}


def wikitext(data: Path) -> dict[str, list[Record]]:
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")

    def next_tokens(paragraphs: Iterator[Record], limit: int) -> Iterator[Record]:
        for paragraph in paragraphs:
            yield Record(paragraph.text.strip())
            limit -= len(tokenizer.encode(paragraph.text.strip()))
            if limit <= 0:
                return

    train, unseen = (
        iter(load_records(data / "wikitext2_raw" / name)) for name in ("train.txt", "valid.txt")
    )
    return {
        "wiki_train": list(next_tokens(train, WIKI_TOKENS)),
        "wiki_test": list(next_tokens(unseen, UNSEEN_WIKI_TOKENS)),
        "wiki_tune": list(next_tokens(unseen, UNSEEN_WIKI_TOKENS)),
    }


def sst2(data: Path) -> dict[str, list[Record]]:
    train, test = (
        list(read_records(data / "sst2" / name, Columns("sentence", label="label")))
        for name in ("train.tsv", "glue_dev.tsv")
    )
    random.Random(0).shuffle(train)
    return {"sst2_train": train[:PHRASES], "sst2_test": test, "sst2_tune": train[-UNSEEN_PHRASES:]}


def sentences(data: Path) -> dict[str, list[Record]]:
    """People's statements about themselves, from PersonaChat's personas and from DailyDialog."""
    personas = (data / "personachat/valid_self_original_no_cands.txt").read_text(encoding="utf-8")
    found = re.findall(r"persona: (.*)", personas)
    for name in ("en_dev_human.txt", "en_test_human.txt"):
        talk = (data / "dailydialog" / name).read_text(encoding="utf-8")
        found += re.split(r" [.?!,] |__eou__", talk.replace(" \u2019 ", "'"))
    texts = sorted({text.lower().strip(" .") for text in found})
    return {"sentences": [Record(f"{text}.") for text in texts if _FIRST_PERSON.fullmatch(text)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    for source in (abcd, sentences, wikitext, sst2):
        for name, records in source(args.data).items():
            is_only_scored = name.startswith(("wiki", "sst2")) and not name.endswith("train")
            with (args.out / f"{name}.jsonl").open("w", encoding="utf-8") as file:
                for record in records if is_only_scored else detect_records(records, "default"):
                    row = {"text": record.text, "spans": [span._asdict() for span in record.spans]}
                    label = {} if record.label is None else {"label": record.label}
                    print(json.dumps(row | label), file=file)


if __name__ == "__main__":
    main()
