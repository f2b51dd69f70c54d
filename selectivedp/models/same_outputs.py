"""Checking on made-up tokens that two models are the same."""

from typing import Any

import torch
from torch import Tensor

from selectivedp.engine.calls import caller_for
from selectivedp.engine.forward import tuned
from selectivedp.engine.precision import Precision, Weights, is_half
from selectivedp.engine.rules import RULES
from selectivedp.engine.tape import Tape
from selectivedp.errors import InputError

_ROWS, _TOKENS = 4, 8
_TOLERANCE = 0.01  # in a log probability
# Shares of the largest logit:
_ROUNDING_BETWEEN_DEVICES, _ROUNDING_TO_HALF = 2e-3, 2e-2


def check_same_outputs(trained: Any, other: Any, what: str) -> None:
    """Raise unless they agree. Both compute in float32, whatever their weights are stored in."""
    expected, found = _logits(trained), _logits(other)
    rounding = _ROUNDING_BETWEEN_DEVICES * (trained.device != other.device)
    is_merged_half = type(other) is not type(trained) and any(map(is_half, trained.parameters()))
    if is_merged_half:
        rounding += _ROUNDING_TO_HALF
    tolerance = _TOLERANCE + rounding * float(expected.nan_to_num(0, 0, 0).abs().max())
    is_same = expected.shape == found.shape and torch.allclose(
        expected.log_softmax(-1), found.log_softmax(-1), rtol=1e-4, atol=tolerance
    )
    if not is_same:
        raise InputError(f"{what} gives other outputs than the trained one, so it was not saved")


@torch.no_grad()
def _logits(model: Any) -> Tensor:
    """For tokens from all over the vocabulary, whose last are those that a user has added."""
    last = len(model.get_input_embeddings().weight) - 1
    ids = torch.linspace(0, last, _ROWS * _TOKENS).long().view(_TOKENS, _ROWS).T
    widened = Weights(Precision(widens=True), None, None, (), logits_are_centred=True)
    with tuned(model.eval()), Tape(RULES, widened, _ROWS, units=1):
        call = caller_for(model)
        logits, _ = call([call.made_up(row) for row in ids.tolist()], None)
    return logits.cpu().double()
