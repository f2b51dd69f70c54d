"""How often does the audit accuse a model that cannot have leaked?

A tiny model memorises the redacted view of some chats, fakes and all. Each audit then draws new
secrets for those chats, which gives the same view and so the same model, and new held-out chats.
"""

import argparse
import random
from collections import Counter

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config

from selectivedp import JFTTrainer
from selectivedp.attacks import audit_model
from selectivedp.records import Record, load_records
from selectivedp.redact import Fakes, redact_unit
from selectivedp.simulate import support_chats

CHATS = 40
FAKES = Fakes()


def with_new_secrets(records: list[Record], rng: random.Random) -> list[Record]:
    """Half are in capitals, a form that the model never saw."""

    def secret(label: str, rng: random.Random) -> str:
        return rng.choice((str, str.upper))(FAKES(label, rng))

    return [redact_unit([record], secret, rng)[0] for record in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not needed")
    parser.add_argument("--audits", type=int, default=100)
    args = parser.parse_args()
    public = [chat["text"] for chat in support_chats(500, seed=10**6)]
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer = tokenizer.train_new_from_iterator(public, 700, show_progress=False)
    torch.manual_seed(0)
    sizes = {"n_embd": 48, "n_layer": 1, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    model = AutoModelForCausalLM.from_config(GPT2Config(vocab_size=len(tokenizer), **sizes))
    members = load_records(support_chats(CHATS))
    recipe = {"method": "redacted", "first_phase": "plain", "detector": "supplied", "bf16": False}
    JFTTrainer(
        model, members, tokenizer=tokenizer, num_train_epochs=40, learning_rate=1e-2, **recipe
    ).train()

    audits = []
    for seed in range(1, args.audits + 1):
        rng, others = random.Random(seed), load_records(support_chats(CHATS, seed))
        inside, outside = with_new_secrets(members, rng), with_new_secrets(others, rng)
        audits.append(audit_model(model, tokenizer, members=inside, non_members=outside, seed=seed))
    advantages = [audit.secret_inference.advantage.value for audit in audits]
    print(f"verdicts: {dict(Counter(audit.verdict for audit in audits))}")
    print(f"with a failed control: {sum(audit.failed_control is not None for audit in audits)}")
    print(f"decoy advantage: mean {np.mean(advantages):.3f}, deviation {np.std(advantages):.3f}")
    print(f"sides said to differ: {sum(audit.blind_baseline.sides_differ for audit in audits)}")
    print(f"membership AUC by loss: {np.mean([a.membership['loss'].auc for a in audits]):.2f}")


if __name__ == "__main__":
    main()
