"""Sample from a trained model, and count mask tokens and identifiers in what it writes."""

import argparse
import re
from pathlib import Path

import torch

from selectivedp.detect import get_detector
from selectivedp.encoding import Encoder
from selectivedp.models import autocast, default_device, load_model
from selectivedp.records import load_records

IDENTIFIERS = {"EMAIL", "PHONE", "USERNAME", "ID", "CARD", "IBAN", "ADDRESS", "KEY", "PASSWORD"}
MASK = re.compile(r"<[A-Z_]+>|SECRET")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--train", type=Path, required=True, help="what it was trained on")
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--tokens", type=int, default=120)
    args = parser.parse_args()

    model, tokenizer = load_model(args.model)
    device, encoder = default_device(), Encoder(tokenizer)
    start = torch.full((args.samples, 1), encoder.start_id, device=device)
    torch.manual_seed(0)
    with autocast(device):
        ids = model.to(device).generate(
            start,
            attention_mask=torch.ones_like(start),
            do_sample=True,
            max_new_tokens=args.tokens,
            pad_token_id=encoder.end_id,
        )
    texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
    training = "\n".join(record.text for record in load_records(args.train))
    found = [
        {text[start:end] for start, end, label in spans if label in IDENTIFIERS}
        for text, spans in zip(texts, get_detector("fast").detect(texts), strict=True)
    ]
    print(f"{texts[0]}\n\nOf {len(texts)} samples:")
    print(f"- with a mask token: {sum(bool(MASK.search(text)) for text in texts)}")
    for kind, known in {
        "an invented identifier": False,
        "one from the training text": True,
    }.items():
        count = sum(any((value in training) == known for value in values) for values in found)
        print(f"- with {kind}: {count}")
    print("From the training text:", *{v for values in found for v in values if v in training})


if __name__ == "__main__":
    main()
