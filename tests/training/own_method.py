"""A method from outside the package: a smoothed loss, on redacted text and then under noise."""

import torch
from torch.nn.functional import cross_entropy

from selectivedp.recipes import Phase, Recipe, Schedule, UnitLoss, for_epsilon
from selectivedp.views import Original, Redacted


def smoothed(model, examples):
    total = 0
    for example in examples:
        ids, labels = (torch.tensor(example[name]) for name in ("input_ids", "labels"))
        logits = model(ids[None].to(model.device)).logits[0, :-1].cpu()
        total += cross_entropy(logits, labels[1:], label_smoothing=0.1, reduction="sum")
    return total


def phases(options, model):
    loss, short = UnitLoss(smoothed), Schedule(batch_size=6, num_train_epochs=1)
    return [
        Phase("warm-up", Redacted(), noise=None, loss=loss, schedule=short),
        Phase("smoothed", Original(), noise=for_epsilon, loss=loss),
    ]


SMOOTHED = Recipe("smoothed-jft", phases)
