"""The one training loop."""

from itertools import islice

import torch

from selectivedp.engine import Engine, Entropy, Privacy
from selectivedp.progress import Update
from selectivedp.training.ledger_store import LedgerStore
from selectivedp.training.options import Options
from selectivedp.training.phases import Phase
from selectivedp.training.views import View, public_order


def run_phase(
    engine: Engine,
    phase: Phase,
    view: View,
    store: LedgerStore,
    options: Options,
    on_step: Update,
) -> None:
    """Take a phase's steps, each entered in the ledger before it touches the data."""
    planned, count = phase.mechanism, len(view.units)
    entropy, privacy = Entropy(options.secure_noise), None
    if planned.noise_multiplier:
        privacy = Privacy(options.max_grad_norm, planned.noise_multiplier, entropy)
    shuffled = public_order(count, view.seed)
    optimizer = torch.optim.Adam(engine.parameters.values(), phase.learning_rate, fused=True)
    store.open(planned)
    try:
        for step in range(planned.steps):
            store.reserve()
            if privacy is None:
                indices = list(islice(shuffled, phase.batch_size))
            else:
                indices = entropy.poisson_sample(count, planned.sample_rate)
            gradient = engine.gradient(view.batch(indices, step), phase.batch_size, privacy)
            for name, parameter in engine.parameters.items():
                parameter.grad = gradient[name]
            optimizer.param_groups[0]["lr"] = phase.learning_rate * _rate_share(step, planned.steps)
            optimizer.step()
            on_step(step + 1, planned.steps)
    finally:
        optimizer.zero_grad()  # an interrupted step leaves a sum that has no noise yet


def _rate_share(step: int, steps: int) -> float:
    """Up over the first 5% of the steps, level, and down over the last half."""
    return min(1.0, (step + 1) / (0.05 * steps), (steps - step) / (0.5 * steps))
