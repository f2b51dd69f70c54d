"""Refining the generator by PPO on people's conversations, with no simulated user."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from selectivedp import InputError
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
from selectivedp.training import fit_phase
from selectivedp.views import Given
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.data.conversation import Conversation, Message
from selectivedp_dialog.data.load import count_units, to_learn_from
from selectivedp_dialog.data.views import screened
from selectivedp_dialog.mistakes.consistency import Consistency
from selectivedp_dialog.persuasion.planner import ONLY_HUMAN, Strategies
from selectivedp_dialog.pipeline.prefix import Prefix
from selectivedp_dialog.text import words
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
) -> None:
    """Teach the generator to avoid what `Consistency` drops, and give the bot that filter.

    The steps have no noise, so they read the screened view, and `missed` becomes null.
    """
    if min(turns, candidates) < 1 or not learning_rate > 0:
        raise InputError("turns, candidates and learning_rate must be positive")
    chosen = _enough(to_learn_from(conversations, bot.settings), turns, seed)
    places = list(islice(_turns(bot, screened(chosen, bot.detector, progress=progress)), turns))
    judge, model = bot.part(Consistency) or Consistency(), bot.generator.model
    policy = centred_copy(model).to(default_device()).eval()
    trained = _blocks(policy)
    base = sampler = bot.generator.fast
    rng = random.Random(seed)

    def losses(_: Any, batch: list[list[Message]], step: int) -> Iterator[Tensor]:
        nonlocal sampler
        if step and not step % _STEPS_A_POLICY:
            sampler = for_inference(policy)
        rollouts = [_roll(bot, judge, sampler, base, turn, candidates, rng) for turn in batch]
        rewards = torch.cat([each.rewards for each in rollouts])
        for each in rollouts:
            advantages = (each.rewards - rewards.mean()) / rewards.std().clamp_min(1e-6)
            now = Prefix(policy, each.prompt).score(each.replies)
            yield ppo_loss(now, each.drawn, each.base, advantages).mean()

    schedule = Schedule(batch_size=_BATCH, num_train_epochs=1, learning_rate=learning_rate)
    phase = Phase("refinement", Given(places, "screened"), None, BatchLoss(losses), schedule)
    fit_phase(policy, phase, Options.of({"seed": seed, "progress": progress}), weights=trained)
    account(bot, model_ledger(policy).entries[-1:], count_units(chosen))
    model.load_state_dict(trained, strict=False)
    weights_changed(bot)
    add_part(bot, judge)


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
