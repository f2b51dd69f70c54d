"""Refining the generator by PPO on people's conversations, with no simulated user."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from selectivedp import InputError
from selectivedp.files import StrPath
from selectivedp.models import (
    centred_copy,
    default_device,
    embedding_weights,
    for_inference,
    model_ledger,
)
from selectivedp.options import Options
from selectivedp.recipes import BatchLoss, Phase, Schedule
from selectivedp.records import Source
from selectivedp.views import Given
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation, Message
from selectivedp_dialog.data.load import count_units, how_read, to_learn_from, unit_column_of
from selectivedp_dialog.data.views import screened
from selectivedp_dialog.mistakes.consistency import Consistency
from selectivedp_dialog.persuasion.planner import ONLY_HUMAN, Strategies
from selectivedp_dialog.pipeline.prefix import Prefix
from selectivedp_dialog.text import words
from selectivedp_dialog.training.learning import learning
from selectivedp_dialog.training.ledger import account, add_part, weights_changed

HUMAN, STRATEGY, PASS, FAIL, BAD_LENGTH = 10.0, 4.0, 2.0, -2.0, -3.0
CLIP, KL_WEIGHT = 0.2, 0.01
_FEWEST_WORDS = 3
_BATCH, _STEPS_A_POLICY, _ROOM = 4, 4, 256


@dataclass
class _Rollout:
    """One turn's replies, with their tokens' log probabilities when drawn and before refining."""

    prompt: list[int]
    replies: list[list[int]]
    rewards: Tensor
    drawn: Tensor
    base: Tensor


def refine(
    bot: Chatbot,
    conversations: Source,
    *,
    turns: int = 300,
    candidates: int = 10,
    learning_rate: float = 2e-5,
    seed: int = 0,
    progress: bool = True,
    output_dir: StrPath | None = None,
    resume: bool = False,
) -> None:
    """Teach the generator to avoid what `Consistency` drops, and give the bot that filter.

    The steps have no noise, so they read the screened view. They add nothing to the epsilon for
    detected secrets, and `missed` becomes null.

    Args:
        bot: It is changed in place, once all steps are taken.
        conversations: As for `load_conversations`. They are read as in the bot's training.
        turns: How many of the bot's turns to practise at, four in a step.
        candidates: The replies that are sampled at each.
        learning_rate: Of the generator's blocks. Its embeddings stay as they are.
        seed: For the choice of conversations, and for sampling.
        progress: Whether to show progress bars.
        output_dir: A new or empty folder, for checkpoints and then for the bot.
        resume: Whether to continue the run that was interrupted there.
    """
    if min(turns, candidates) < 1 or not learning_rate > 0:
        raise InputError("turns, candidates and learning_rate must be positive")
    options = Options.of({"learning_rate": learning_rate, "seed": seed, "progress": progress})
    given = to_learn_from(conversations, bot.settings)
    chosen = _enough(given, turns, seed)
    settings = options.fixed() | {
        "turns": int(turns),
        "candidates": int(candidates),
        **how_read(given),
    }
    with learning(bot, "refine", settings, output_dir, resume) as series:
        views = screened(chosen, bot.detector, progress=progress)
        places = list(islice(_turns(bot, views), turns))
        judge = bot.part(Consistency) or Consistency()
        policy = centred_copy(bot.generator.model).to(default_device()).eval()
        trained = _blocks(policy)
        loss = BatchLoss(_Practice(bot, judge, candidates, seed))
        schedule = Schedule(batch_size=_BATCH, num_train_epochs=1)
        phase = Phase("refinement", Given(places, "screened"), None, loss, schedule)
        series.fit_phase(policy, phase, options, trained)

        account(
            bot,
            model_ledger(policy).entries[-1:],
            count_units(chosen),
            unit_column=unit_column_of(chosen),
            lost_steps=series.lost_steps,
        )
        bot.generator.model.load_state_dict(trained, strict=False)
        weights_changed(bot)
        add_part(bot, judge)


class _Practice:
    """A step's losses: sample replies at its turns, reward them, and score them by the policy."""

    def __init__(self, bot: Chatbot, judge: Consistency, candidates: int, seed: int) -> None:
        self._bot, self._judge, self._candidates, self._seed = bot, judge, candidates, seed
        self._base = self._sampler = bot.generator.fast

    def __call__(self, policy: Any, batch: list[list[Message]], step: int) -> Iterator[Tensor]:
        is_due = step % _STEPS_A_POLICY == 0 or self._sampler is self._base  # as after resuming
        if step >= _STEPS_A_POLICY and is_due:
            self._sampler = for_inference(policy)
        rng = random.Random(self._seed)
        for _ in range(step * len(batch)):  # each earlier turn drew one seed, in whichever try
            rng.getrandbits(63)
        rollouts = [
            _roll(self._bot, self._judge, self._sampler, self._base, turn, self._candidates, rng)
            for turn in batch
        ]
        rewards = torch.cat([each.rewards for each in rollouts])
        for each in rollouts:
            advantages = (each.rewards - rewards.mean()) / rewards.std().clamp_min(1e-6)
            now = Prefix(policy, each.prompt).score(each.replies)
            yield ppo_loss(now, each.drawn, each.base, advantages).mean()


def ppo_loss(now: Tensor, drawn: Tensor, base: Tensor, advantages: Tensor) -> Tensor:
    """Of each reply, from its tokens' log probabilities, which are 0 in the padding."""
    ratios, advantages = (now - drawn).exp(), advantages[:, None]
    gains = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
    divergence = (base - now).exp() - (base - now) - 1  # an estimate of KL that is never negative
    real = drawn != 0
    return ((KL_WEIGHT * divergence - gains) * real).sum(1) / real.sum(1).clamp_min(1)


def rewards_of(
    bot: Chatbot, judge: Consistency, context: Sequence[Message], texts: Sequence[str | None]
) -> list[float]:
    """Of sampled replies. None is one that did not end."""
    given = [text or "" for text in texts]
    used: list[list[str]] = [[] for _ in given]
    if part := bot.part(Strategies):
        used = part.classifier.used([(text, context[-1].content, len(context)) for text in given])

    def reward(text: str, fault: str | None, strategies: list[str]) -> float:
        if len(words(text)) < _FEWEST_WORDS:
            return BAD_LENGTH
        return FAIL if fault else STRATEGY if set(strategies) - set(ONLY_HUMAN) else PASS

    return list(map(reward, given, judge.faults(context, given), used))


@torch.no_grad()
def _roll(
    bot: Chatbot,
    judge: Consistency,
    sampler: Any,
    base: Any,
    messages: list[Message],
    count: int,
    rng: random.Random,
) -> _Rollout:
    generator, (*context, human) = bot.generator, messages
    prompt = generator.prompt(context, _ROOM)
    prefix = Prefix(sampler, prompt)
    samples = generator.sample(prefix, count, rng, may_tag=bot.part(Strategies) is not None)
    texts = [each.text if each.whole else None for each in samples]
    rewards = torch.tensor([HUMAN, *rewards_of(bot, judge, context, texts)])
    own = generator.tokens(human.tagged(), ended=True)[: generator.max_length - len(prompt)]
    replies = [own[: 2 * generator.max_tokens], *(each.tokens for each in samples)]
    drawn = prefix.score(replies)
    before = drawn if sampler is base else Prefix(base, prompt).score(replies)
    return _Rollout(prompt, replies, rewards.to(drawn.device), drawn, before)


def _enough(conversations: list[Conversation], turns: int, seed: int) -> list[Conversation]:
    """Random conversations with this many of the bot's turns, or all."""
    chosen = []
    for conversation in random.Random(seed).sample(conversations, len(conversations)):
        if turns > 0 and (own := sum(map(bool, conversation.bot_turns()))):
            chosen.append(conversation)
            turns -= own
    if not chosen:
        raise InputError("no conversation has a reply to a user's message")
    return chosen


def _turns(bot: Chatbot, views: Sequence[Conversation]) -> Iterator[list[Message]]:
    """Each conversation up to and with each reply, tagged as in training."""
    for view in views:
        if part := bot.part(Strategies):
            view = Conversation(part.classifier.tagged_chat(view))
        yield from (view.messages()[: turn + 1] for turn in view.bot_turns() if turn)


def _blocks(model: Any) -> dict[str, Tensor]:
    """Make all parameters but the embeddings trainable, and return them."""
    model.requires_grad_()
    for weight in embedding_weights(model):
        weight.requires_grad_(False)
    return {name: each for name, each in model.named_parameters() if each.requires_grad}
