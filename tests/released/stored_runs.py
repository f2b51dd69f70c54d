"""The runs behind data/, and what is observed of them, in public names alone.

make_data.py calls these on the released code and the tests call them on today's, so both start,
resume and look at a run in the same way. Paths are relative to data/, or to a copy of it.
"""

import contextlib
import io
import json
import sys
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from selectivedp import JFTTrainer, RecurrentLM, SelectiveDPSGDTrainer
from selectivedp_dialog import Candidate, Strategies, train_bot

DATA = Path(__file__).parent / "data"
PROBE = "Agent: What is your order number?\nCustomer: It is 4071."
QUESTION = "Tell me more."
REPLIES = ["Many children are hungry and afraid.", "That is nice to hear from you.", "Go away."]

USUAL = {"detector": "supplied", "bf16": False, "progress": False}
# The noised phase gets a rate too small to matter, so that a resumed run ends at known weights.
SHORT = USUAL | {"max_steps": 6, "num_train_epochs": 9, "learning_rate": [1e-2, 1e-6]}
SHORT |= {"save_steps": 2}
MASKED = SHORT | {"first_phase": "plain", "replacement": "masks"}
RECURRENT = {"model": "lstm", "tokenizer": "base", "hidden_size": 8}
BY_USER = {"train_dataset": "by-user.jsonl"}
BOT = {"strategy_model": "encoder", "public_phrases": ["Acme Trust"]}
COMPARISON = USUAL | {"recipes": ["none", "dpsgd"], "canaries": 1, "max_steps": 2}

# For each unfinished run: the step during which it was interrupted, and its trainer's arguments.
UNFINISHED = {
    "first-phase": (4, MASKED),
    "noised-phase": (10, SHORT),
    "audited": (4, MASKED | {"audit": True, "holdout": 0.25, "unit_column": "user"} | BY_USER),
    "lora": (4, MASKED | {"lora_rank": 2}),
    "selective": (6, MASKED | RECURRENT),
    "noised-state": (8, MASKED | RECURRENT | {"state": "noised"}),
    "repeated-ids": (4, MASKED | BY_USER | {"lora_rank": 2}),
}


def unfinished_trainer(name, **changes):
    """The trainer of the run in unfinished/`name`."""
    options = {"model": "base", "train_dataset": "chats.jsonl"} | UNFINISHED[name][1] | changes
    kind = JFTTrainer if options["model"] == "base" else SelectiveDPSGDTrainer
    return kind(output_dir=f"unfinished/{name}", **options)


def train_again(kind, model):
    """Two steps of DP-SGD on a model that has a ledger."""
    return kind(model, "chats.jsonl", method="dpsgd", max_steps=2, **USUAL).train()


def train_unfinished_bot(resume):
    options = MASKED | BOT | {"output_dir": "unfinished/bot"}
    return train_bot("conversations.jsonl", "base", resume=resume, **options)


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def command(program, *arguments):
    """Run an installed command in this process, and return its standard output."""
    [script] = entry_points(group="console_scripts", name=program)
    output = io.StringIO()
    with mock.patch.object(sys, "argv", [program, *arguments]), contextlib.redirect_stdout(output):
        try:
            script.load()()
        except SystemExit as end:
            assert not end.code, f"{program} {arguments[0]} exited with {end.code}"
    return output.getvalue()


@torch.no_grad()
def probe_scores(folder):
    """The log probability of each token of PROBE under the model in a folder.

    Weights would compare less well: Adam moves those that affect nothing by rounding errors alone.
    """
    is_recurrent = "cell" in read_json(Path(folder, "config.json"))
    model = (RecurrentLM if is_recurrent else AutoModelForCausalLM).from_pretrained(folder)
    ids = AutoTokenizer.from_pretrained(folder)(PROBE, return_tensors="pt").input_ids
    log_probabilities = model(ids).logits[0, :-1].log_softmax(-1)
    return log_probabilities.gather(1, ids[0, 1:, None]).flatten().tolist()


def effects(bot):
    """The personaliser's estimate and interval for each strategy, for one user."""
    found = bot.part(Strategies).personaliser.effects({"open": 4.5})
    return {strategy: list(effect) for strategy, effect in found.items()}


def ranking(bot):
    """What the bot's parts together add to the score of each of REPLIES."""
    context = bot.context(QUESTION, strategy="emotion-appeal")
    candidates = [Candidate(text) for text in REPLIES]
    for part in bot.parts:
        part.rank(context, candidates)
    return [candidate.score for candidate in candidates]


def proposals(bot):
    """The replies that the bot's parts offer beside the generator's."""
    context = bot.context(QUESTION)
    return [candidate.text for part in bot.parts for candidate in part.propose(context)]


def steering(bot):
    """What the bot's parts add to each token's log probability, after one hidden state."""
    context = bot.context(QUESTION)
    for part in bot.parts:
        part.plan(context)
    return context.plan.steer(torch.linspace(-1, 1, 8)[None])[0].tolist()
