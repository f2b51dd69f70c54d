"""The parts that make a bot prefer, or propose, replies that lift the user's mood."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from selectivedp import InputError, RecurrentLM
from selectivedp.encoding import Encoder
from selectivedp.models import from_pretrained
from selectivedp.records import with_tags
from selectivedp.versioned import read_json, write_json
from selectivedp_dialog.data.conversation import BOT, chat_of
from selectivedp_dialog.emotion.estimator import Emotions
from selectivedp_dialog.emotion.examples import Examples, Triple
from selectivedp_dialog.emotion.hred import Hred
from selectivedp_dialog.pipeline.parts import Candidate, Context, Part, SavedPart

FORMAT_VERSION = 1
_WEIGHT = 5.0  # of a unit of valence
_TURNS, _TOKENS, _SAMPLES = 4, 40, 2


class LiftMood(Part):
    """Prefers replies of high valence. `PositiveExamples` knows better, but needs data.

    Args:
        emotions: What estimates valence; by default `Emotions.default()`.
    """

    def __init__(self, emotions: Emotions | None = None) -> None:
        self.emotions = emotions or Emotions.default()

    def rank(self, context: Context, candidates: list[Candidate]) -> None:
        _add(candidates, self.emotions([each.text for each in candidates])[:, 0])


class PositiveExamples(SavedPart):
    """Proposes the selected example's response, and prefers replies like those that did good."""

    name = "examples"

    def __init__(self, examples: Examples) -> None:
        self.examples = examples

    def propose(self, context: Context) -> list[Candidate]:
        chosen = self.examples.select([context.last] if context.last else [])
        return [Candidate(self.examples.examples[index].response) for index in chosen]

    def rank(self, context: Context, candidates: list[Candidate]) -> None:
        _add(candidates, self.examples.expected_gains(context.last, [c.text for c in candidates]))

    def save(self, folder: Path) -> None:
        fields = {"emotions": self.examples.emotions.weights.tolist()}
        write_json(
            folder / "examples.json", FORMAT_VERSION, fields | {"triples": self.examples.examples}
        )

    @classmethod
    def load(cls, folder: Path) -> "PositiveExamples":
        fields = read_json(folder / "examples.json", FORMAT_VERSION)
        try:
            emotions = Emotions(torch.tensor(fields["emotions"]))
            return cls(Examples([Triple(*each) for each in fields["triples"]], emotions))
        except (KeyError, TypeError):
            raise InputError(f"{folder / 'examples.json'} is damaged") from None


class HredReplies(SavedPart):
    """Proposes samples of a trained HRED or Emo-HRED, which needs no emotion as input."""

    name = "hred"

    def __init__(self, model: RecurrentLM, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer

    @torch.no_grad()
    def propose(self, context: Context) -> list[Candidate]:
        turns = [*((each.role, each.content) for each in context.messages[-_TURNS:]), (BOT, "a")]
        chat = with_tags(chat_of(turns, dict.fromkeys(range(len(turns)), "e0")))
        chunks = Encoder(self.tokenizer, templates=False, max_length=1 << 20).encode([chat])[0]
        prompt = chunks[0]["input_ids"][:-2][-256:]  # less the "a" and the end token
        stops = [self.tokenizer.eos_token_id, *self.tokenizer.encode("\n")]
        ids = torch.tensor([prompt] * _SAMPLES, device=self.model.device)
        stream = torch.Generator(ids.device).manual_seed(context.rng.getrandbits(63))
        for _ in range(_TOKENS):
            chances = (self.model(ids).logits[:, -1] / 0.7).softmax(-1)
            ids = torch.cat([ids, chances.multinomial(1, generator=stream)], 1)
        found = []
        for tokens in ids[:, len(prompt) :].tolist():
            end = next((index for index, token in enumerate(tokens) if token in stops), None)
            found.append(
                Candidate(" ".join(self.tokenizer.decode(tokens[:end]).split()), bool(end))
            )
        return found

    def save(self, folder: Path) -> None:
        network: Any = self.model.network
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder / "tokenizer")
        sizes = {"width": network.width, "emotion": network.emotion is not None}
        write_json(folder / "hred.json", FORMAT_VERSION, sizes)

    @classmethod
    def load(cls, folder: Path) -> "HredReplies":
        tokenizer = from_pretrained(AutoTokenizer, folder / "tokenizer", "tokenizer")
        network = Hred(tokenizer, **read_json(folder / "hred.json", FORMAT_VERSION))
        return cls(RecurrentLM.from_pretrained(folder, network), tokenizer)


def _add(candidates: list[Candidate], valences: torch.Tensor) -> None:
    for candidate, valence in zip(candidates, valences.tolist(), strict=True):
        candidate.score += _WEIGHT * valence
