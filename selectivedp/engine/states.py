"""The state that a recurrent model carries from a token to the next, as one vector."""

from dataclasses import dataclass, field

from torch import Tensor, nn

from selectivedp.errors import UnsupportedModelError


@dataclass
class States:
    """Each row's whole state, h and c of every layer, as one vector.

    Layers take their parts of `initial` in turn. With `lengths`, they add to `final` the state
    after each row's last token.
    """

    initial: Tensor
    lengths: Tensor | None = None
    final: list[Tensor] = field(default_factory=list)
    taken: int = 0

    def take(self, like: Tensor) -> Tensor:
        layers, rows, width = like.shape
        start, self.taken = self.taken, self.taken + layers * width
        if self.taken > self.initial.shape[1] or rows != len(self.initial):
            raise unfit_for_states()
        part = self.initial[:, start : self.taken].to(like)
        return part.view(rows, layers, width).transpose(0, 1).contiguous()


def unfit_for_states() -> UnsupportedModelError:
    return UnsupportedModelError(
        "a noised state needs each nn.LSTM or nn.GRU to be called once, on the whole padded batch, "
        "with no projection"
    )


def state_size(model: nn.Module) -> int:
    """How many values the model's recurrent layers carry from a token to the next."""
    return sum(
        layer.num_layers * layer.hidden_size * (2 if isinstance(layer, nn.LSTM) else 1)
        for layer in model.modules()
        if isinstance(layer, nn.LSTM | nn.GRU)
    )
