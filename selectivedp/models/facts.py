"""The public facts about a model on which a plan depends."""

from typing import Any, NamedTuple

import torch

from selectivedp.models.adapters import has_adapter
from selectivedp.models.recurrent import is_recurrent
from selectivedp.models.weights import last_linear_layer

LARGE_MODEL = 1_000_000_000  # parameters
_TOY_PARAMETERS = 10_000_000
_GPT2_WEIGHT_SIZE = 0.1
_ADAPTER_RATE_SCALE = 2.0


class ModelFacts(NamedTuple):
    """The defaults describe a pretrained causal transformer like GPT-2.

    Attributes:
        rate_scale: What a transformer's default learning rates are multiplied by.
        pretrained: Whether it is large enough to have knowledge to keep.
        adapted: Whether an adapter is what gets trained.
        has_new_classes: Whether it is a pretrained classifier whose last layer is still untrained.
    """

    task: str = "causal"
    rate_scale: float = 1.0
    pretrained: bool = True
    recurrent: bool = False
    adapted: bool = False
    has_new_classes: bool = False

    @classmethod
    def of(cls, model: Any, task: str, gets_adapter: bool = False) -> "ModelFacts":
        recurrent = is_recurrent(model)
        pretrained = not recurrent and model.num_parameters() >= _TOY_PARAMETERS
        adapted = gets_adapter or has_adapter(model)
        scale = 1.0
        if adapted:
            scale = _ADAPTER_RATE_SCALE
        elif pretrained:
            scale = _rate_scale(model)
        has_new_classes = task == "classification" and pretrained and _ends_untrained(model)
        return cls(task, scale, pretrained, recurrent, adapted, has_new_classes)


def is_large(model: Any) -> bool:
    """Whether a second copy of it, or Adam's moments for all of it, may not fit in memory."""
    return not is_recurrent(model) and model.num_parameters() >= LARGE_MODEL


def _ends_untrained(model: Any) -> bool:
    """transformers starts a bias at exactly zero."""
    bias = getattr(last_linear_layer(model), "bias", None)
    return bias is not None and bias.requires_grad and not bias.any()


def _rate_scale(model: Any) -> float:
    """The default rates suit GPT-2; a model with smaller weights gets less."""
    sizes = [
        p.detach()[:64].float().square().mean().sqrt() for p in model.parameters() if p.dim() == 2
    ]
    relative = float(torch.stack(sizes).median()) / _GPT2_WEIGHT_SIZE
    return min(1.0, max(0.05, round(relative, 2)))
