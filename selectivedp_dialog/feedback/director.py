"""DIRECTOR (Arora et al. 2022): a second head, which says of each token whether it is good."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

from selectivedp import InputError
from selectivedp_dialog.pipeline.parts import Context, SavedPart

_RANK = 32
_FILE_NAME = "head.safetensors"


class Director(SavedPart):
    """Multiplies each token's chance by the head's. The head has low rank, and starts out even."""

    name = "director"
    follows_weights = True

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights = weights

    @classmethod
    def new(cls, vocabulary: int, width: int, seed: int) -> "Director":
        down = torch.randn(_RANK, width, generator=torch.Generator().manual_seed(seed))
        up, bias = torch.zeros(vocabulary, _RANK), torch.zeros(vocabulary)
        return cls({"down": down, "up": up, "bias": bias})

    def logits(self, hidden: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Of every token after each hidden state, or of the given one."""
        down, up, bias = (self.weights[name].to(hidden.device) for name in ("down", "up", "bias"))
        low = normalize(hidden.float(), dim=-1) @ down.T / _RANK**0.5
        return low @ up.T + bias if tokens is None else (low * up[tokens]).sum(-1) + bias[tokens]

    def steer(self, hidden: Tensor) -> Tensor:
        return logsigmoid(self.logits(hidden))

    def plan(self, context: Context) -> None:
        context.plan.steer = self.steer

    def save(self, folder: Path) -> None:
        save_file(self.weights, folder / _FILE_NAME)

    @classmethod
    def load(cls, folder: Path) -> "Director":
        try:
            return cls(load_file(folder / _FILE_NAME))
        except SafetensorError:
            raise InputError(f"{folder / _FILE_NAME} is damaged") from None
