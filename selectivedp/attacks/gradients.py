"""A worst-case attack on the engine itself, with canaries whose gradients are known."""

import random

import torch
from transformers import AutoModelForCausalLM, GPT2Config

from selectivedp.attacks.stats import one_run_epsilon
from selectivedp.engine import Engine, Privacy


def engine_epsilon(
    privacy: Privacy, delta: float, *, canaries: int = 2000, alpha: float = 0.05
) -> float:
    """A lower bound on the swap epsilon of one step that samples every unit.

    Canary i is token i followed by a secret, token 0 or 1, by the flip of a coin. In the model
    built here the two secrets give opposite gradients, far longer than any usual clip norm, on
    embedding row i alone. The attacker reads each row of the released gradient.
    """
    sizes = {"vocab_size": canaries + 2, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = GPT2Config.from_dict(
        sizes | {"tie_word_embeddings": False, "bos_token_id": 0, "eos_token_id": 0}
    )
    model = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter.zero_()  # every context now gives the same, uniform prediction
    model.transformer.ln_f.weight.fill_(1.0)
    direction = torch.tensor([1.0, -1.0]).repeat(4)
    model.lm_head.weight[0], model.lm_head.weight[1] = direction, -direction
    model.transformer.wte.requires_grad_(True)

    secrets = random.SystemRandom().choices((0, 1), k=canaries)
    texts = ([2 + index, secret] for index, secret in enumerate(secrets))
    units = [[{"input_ids": text, "labels": text}] for text in texts]
    [released] = Engine(model).gradient(units, 1.0, privacy).values()
    evidence_for_one = released[2:] @ direction
    return one_run_epsilon(
        (evidence_for_one * (2 * torch.tensor(secrets) - 1)).numpy(), delta, alpha
    )
