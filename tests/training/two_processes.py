"""Run by torchrun for test_processes.py: each process saves what it saw."""

import contextlib
import signal
import sys
from pathlib import Path
from unittest import mock

import oracle
import tiny
import torch
from training.own_method import SMOOTHED
from transformers import TrainerCallback

from selectivedp import InputError, JFTTrainer
from selectivedp.engine import Engine, Privacy
from selectivedp.models.sharding import own_part, shard
from selectivedp.processes import Processes
from selectivedp.simulate import support_chats

UNITS = oracle.random_units([[9], [3, 14, 2], [6], [7, 7], [30]])
OPTIONS = {"detector": "digits", "max_steps": 4, "progress": False, "bf16": False, "holdout": 0.2}
NOISE_FREE = {"method": "redacted", "first_phase": "plain", "replacement": "fakes"}


OWN = {"method": SMOOTHED, "replacement": "fakes", "learning_rate": (1e-2, 1e-30)}


class Terminate(TrainerCallback):
    def on_step_end(self, args, state, control, **more):
        if state.global_step == 2 and not state.is_world_process_zero:
            signal.raise_signal(signal.SIGTERM)


class Killed(TrainerCallback):
    """A sharded run saves nothing on an error, so this leaves what a kill would."""

    def on_step_begin(self, args, state, control, **more):
        if state.global_step == 3:
            raise KeyError


SHARDED = {
    "full": {"replacement": "masks", "learning_rate": (1e-2, 1e-30), "batch_size": 5},
    "lora": {"method": "none", "lora_rank": 2, "batch_size": 5, "gradient_checkpointing": True},
}


def train_llama(kind, resume=False, **options):
    """The logits of the result, and the share of the weights that the trainer holds."""
    model = tiny.llama(len(tiny.tokenizer()), intermediate_size=25, tie_word_embeddings=True)
    model = model.bfloat16() if kind == "lora" else model
    options = OPTIONS | SHARDED[kind] | options
    with mock.patch("selectivedp.views.Material.screened", lambda self, units: units):
        trainer = JFTTrainer(model, support_chats(13), None, tiny.tokenizer(), **options)
        result = trainer.train(resume)
    held = sum(own_part(weight).numel() for weight in trainer.model.parameters())
    logits = result.model(torch.tensor([[3, 9, 700]])).logits if Processes.join().leads else None
    return logits, held / trainer.model.num_parameters(), result.metrics


def sharded_runs(processes, folder):
    model = tiny.gpt2().double()
    shard(model, processes, torch.device("cpu"))
    engine = Engine(model, micro_batch_tokens=16, processes=processes)
    seen = {"sum": engine.gradient(processes.share(UNITS), 1.0, Privacy(0.5, 0.0))}
    seen["of one"] = engine.gradient(UNITS if processes.leads else [], 1.0, Privacy(0.5, 0.0))
    for kind in SHARDED:
        options = {"fsdp": True, "save_steps": 1, "output_dir": f"{folder}/{kind}"}
        with contextlib.suppress(KeyError):
            train_llama(kind, callbacks=[Killed], **options)
        processes.gather(None)
        seen[f"{kind} files"] = sorted(path.name for path in Path(folder, kind).glob("*/shard*"))
        seen[kind] = train_llama(kind, resume=True, **options)
    return seen


def train(seed, data, resume=False, **options):
    model = tiny.gpt2(len(tiny.tokenizer()), seed).double()
    result = JFTTrainer(model, data, None, tiny.tokenizer(), **OPTIONS | options).train(resume)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach(), result.metrics


if __name__ == "__main__":
    processes, folder, seen = Processes.join(), sys.argv[1], {"batches": []}
    engine = Engine(tiny.gpt2().double(), processes=processes)
    for name, sigma in (("clean", 0.0), ("noised", 3.0)):
        gradient = engine.gradient(processes.share(UNITS), 5.0, Privacy(0.5, sigma))
        seen[name] = {key: grad.clone() for key, grad in gradient.items()}
    seen["noise-free"] = train(processes.rank, support_chats(25), **NOISE_FREE)

    try:
        train(0, support_chats(25)[:: 1 if processes.leads else -1], **NOISE_FREE)
    except InputError as error:
        seen["shuffled"] = str(error)

    own = OWN | {"output_dir": f"{folder}/own"}
    try:
        train(0, support_chats(25), callbacks=[Terminate], **own)
    except SystemExit as stopped:
        seen["stopped"] = stopped.code
    processes.gather(None)
    seen["own method"] = train(0, support_chats(25), resume=True, **own)

    seen["sharded"] = sharded_runs(processes, folder)

    def spy(self, units, divisor, privacy, real=Engine.gradient):
        seen["batches"].append(([str(unit) for unit in units], divisor))
        return real(self, units, divisor, privacy)

    Engine.gradient = spy
    options = {"method": "dpsgd", "batch_size": 20, "output_dir": f"{folder}/out"}
    seen["private"] = train(0, [f"t{n}" for n in range(25)], **options)
    torch.save(seen, f"{folder}/{processes.rank}.pt")
