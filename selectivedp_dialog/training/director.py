"""Training DIRECTOR's head on good and bad replies, under a generator that stays as it is."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from selectivedp.options import Options
from selectivedp.recipes import BatchLoss, Phase, Schedule
from selectivedp.training import Series
from selectivedp.views import Given
from selectivedp_dialog.feedback.correction import Lesson
from selectivedp_dialog.feedback.director import Director
from selectivedp_dialog.pipeline.generator import Generator


def train_director(
    generator: Generator, lessons: Sequence[Lesson], options: Options, series: Series
) -> Director:
    """`lessons` must be of the screened view. The steps go into the generator's ledger.

    All good replies together weigh as much as all bad ones.
    """
    examples = [example for lesson in lessons for example in _examples(generator, lesson)]
    vocabulary, width = generator.model.get_output_embeddings().weight.shape
    director = Director.new(vocabulary, width, options.schedule.seed)
    share = sum(is_good for _, _, is_good in examples) / len(examples)

    def losses(_: Any, batch: list[tuple[Tensor, Tensor, bool]], step: int) -> Iterator[Tensor]:
        terms = []
        for hidden, tokens, is_good in batch:
            logits = director.logits(hidden, tokens)
            loss = binary_cross_entropy_with_logits(logits, torch.full_like(logits, is_good))
            terms.append(loss / (share if is_good else 1 - share))
        yield torch.stack(terms).sum()

    weights = {name: weight.requires_grad_() for name, weight in director.weights.items()}
    schedule = Schedule(batch_size=32, num_train_epochs=4, learning_rate=0.03)
    phase = Phase("director", Given(examples, "screened"), None, BatchLoss(losses), schedule)
    series.fit_phase(generator.model, phase, options.changed(max_steps=None), weights)
    return Director({name: weight.detach() for name, weight in director.weights.items()})


def _examples(generator: Generator, lesson: Lesson) -> Iterator[tuple[Tensor, Tensor, bool]]:
    """Of each reply: the hidden state before each token, the tokens, and whether it is good."""
    messages = lesson.conversation.messages()
    for turn, is_good in lesson.verdicts.items():
        prefix, replies = generator.read(messages[:turn]), [(messages[turn].content, is_good)]
        replies += [(lesson.corrections[turn], True)] if turn in lesson.corrections else []
        for text, label in replies:
            ids = generator.tokens(text, ended=True)[: generator.max_tokens]
            tokens = torch.tensor(ids, device=prefix.hidden.device)
            hidden = prefix.run(prefix.branches(1), tokens[None], keep=1).hidden[0]
            yield torch.cat([prefix.hidden[None], hidden[:-1]]).cpu(), tokens.cpu(), label
