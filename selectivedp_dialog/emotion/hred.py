"""HRED and Emo-HRED, as causal models of a chat's tokens, which the core can train.

Each turn is a line, "role: [emotion] text". The emotion is one token, for the valence and arousal
of the turn before. The network never reads it. It predicts it at the colon, by a Gaussian over
those tokens, so that the cross-entropy there is its squared error.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AddedToken

from selectivedp.models import public_tokenizer
from selectivedp.records import Record
from selectivedp_dialog.data.conversation import tagged
from selectivedp_dialog.emotion.estimator import Emotions

_LEVELS = 11
_GRID = torch.cartesian_prod(*[torch.linspace(-1, 1, _LEVELS)] * 2)
_DEVIATION, _NEVER = 0.2, -1e4


def hred_tokenizer(size: int) -> Any:
    """A public tokenizer whose last tokens are the emotions."""
    tokenizer = public_tokenizer(size)
    tokenizer.add_tokens([AddedToken(f"[e{index}]", lstrip=True) for index in range(len(_GRID))])
    return tokenizer


def with_emotions(chat: Record, view: Sequence[str], emotions: Emotions) -> Record:
    """The chat with its tags. They are public, so `view` must be its turns screened."""
    values = torch.cat([torch.zeros(1, 2), emotions(view[:-1])])
    nearest = torch.cdist(values, _GRID).argmin(1).tolist()
    return tagged(chat, {turn: f"e{index}" for turn, index in enumerate(nearest)})


class Hred(nn.Module):
    """An utterance encoder, a dialogue encoder over its results, and a decoder.

    With `emotion`, a third encoder over the dialogue states feeds the decoder too.
    """

    def __init__(self, tokenizer: Any, width: int = 128, emotion: bool = True) -> None:
        super().__init__()
        self.words, self.width = len(tokenizer) - len(_GRID), width
        self._newline, self._colon = tokenizer.encode("\n") + tokenizer.encode(":")
        self.embedding = nn.Embedding(len(tokenizer), width)
        self.utterance = nn.GRU(width, width, batch_first=True)
        self.dialogue = nn.GRU(width, width, batch_first=True)
        self.emotion = nn.GRU(width, width // 4, batch_first=True) if emotion else None
        self.feeling = nn.Linear(width // 4, 2) if emotion else None
        self.decoder = nn.GRU(2 * width + width // 4 * emotion, width, batch_first=True)
        self.output = nn.Linear(width, self.words)

    def train_selectively(self) -> None:
        """Freeze what emotion does not affect: the embeddings and both lower encoders."""
        for layer in (self.embedding, self.utterance, self.dialogue):
            layer.requires_grad_(False)

    def forward(self, ids: Tensor) -> Tensor:
        # A line break predicts the next line's first token, so it starts that line.
        rows, time = ids.shape
        places = torch.arange(time, device=ids.device).expand(rows, -1)
        starts = (ids == self._newline) | (places == 0)
        place = places - (places * starts).cummax(1).values
        line = starts.flatten().cumsum(0).view(rows, time) - 1
        owner, turn = starts.nonzero()[:, 0], starts.cumsum(1)[starts] - 1

        words = self.embedding(ids.where(ids < self.words, self._colon))
        lines = words.new_zeros(len(turn), int(place.max()) + 1, self.width)
        lines = lines.index_put((line, place), words)
        read = self.utterance(lines)[0][torch.arange(len(turn)), line.flatten().bincount() - 1]
        before = read.new_zeros(rows, int(turn.max()) + 2, self.width)
        states = self.dialogue(before.index_put((owner, turn + 1), read))[0]
        felt = None if self.emotion is None else self.emotion(states)[0]
        context = (states if felt is None else torch.cat([states, felt], -1))[owner, turn]
        inputs = torch.cat([lines, context[:, None].expand(-1, lines.shape[1], -1).to(lines)], -1)
        logits = self.output(self.decoder(inputs)[0][line, place])

        guess = logits.new_zeros(rows, time, 2)
        if self.feeling is not None:
            guess = self.feeling(context[:, self.width :])[line]
        errors = (guess[:, :, None] - _GRID.to(guess)).square().sum(-1) / (2 * _DEVIATION**2)
        colons = (ids == self._colon).cumsum(1)
        at_tag = ((ids == self._colon) & (colons - (colons * starts).cummax(1).values == 1))[
            ..., None
        ]
        return torch.cat(
            [logits.masked_fill(at_tag, _NEVER), (-errors).masked_fill(~at_tag, _NEVER)], -1
        )
