"""Run by torchrun for test_processes.py: each process saves what it saw."""

import signal
import sys

import oracle
import tiny
import torch
from training.own_method import SMOOTHED
from transformers import TrainerCallback

from selectivedp import InputError, JFTTrainer
from selectivedp.engine import Engine, Privacy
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

    def spy(self, units, divisor, privacy, real=Engine.gradient):
        seen["batches"].append(([str(unit) for unit in units], divisor))
        return real(self, units, divisor, privacy)

    Engine.gradient = spy
    options = {"method": "dpsgd", "batch_size": 20, "output_dir": f"{folder}/out"}
    seen["private"] = train(0, [f"t{n}" for n in range(25)], **options)
    torch.save(seen, f"{folder}/{processes.rank}.pt")
