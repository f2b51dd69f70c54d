"""Refine and Imitate, and AutoReply."""

import random

import pytest
import torch
import toy

from selectivedp import InputError
from selectivedp.models import model_ledger
from selectivedp_dialog import (
    Candidate,
    Chatbot,
    Consistency,
    Message,
    imitate,
    refine,
    search_replies,
)
from selectivedp_dialog.data.load import as_in_training, to_learn_from
from selectivedp_dialog.mistakes import consistency
from selectivedp_dialog.mistakes.autoreply import AutoReply, as_listener, search
from selectivedp_dialog.mistakes.imitator import Imitator
from selectivedp_dialog.mistakes.profiles import profiles
from selectivedp_dialog.training import refinement

TALK = toy.talk(
    "Hello! The charity was founded in London. Do you have any kids?",
    "No, I don't.",
    "It spends its money on schools. Have you heard of the charity?",
    "Where was it founded?",
)


def test_profiles_hold_short_answers_and_statements():
    more = toy.talk("I have donated before. How much will you donate?", "I'll give 50 cents.")
    assert profiles(TALK + more) == {
        "assistant": {"donated-before": "yes"},
        "user": {"has-children": "no", "want-to-donate": "yes", "donation-amount": "0.5"},
    }


def test_repeats_and_conflicts_are_told_from_fair_replies():
    expected = {
        "It spends money on schools.": consistency.REPEATS,
        "So, do you have children?": consistency.ASKS_AGAIN,
        "Think of your own kids.": consistency.MISTAKES_USER,
        "Thank you for your donation!": consistency.MISTAKES_USER,
        "Schools get none of the funds.": consistency.CONTRADICTS,
        "The charity was founded in London.": None,  # the user has asked
        "Have you heard of the charity?": None,  # and has not answered
        "Children need clean water.": None,
    }
    assert Consistency().faults(TALK, list(expected)) == list(expected.values())


def test_rewards_are_the_papers(bot):
    context = toy.talk(toy.LINES["credibility-appeal"], "I see.")
    texts = [*toy.LINES.values(), "Yes.", None]
    assert refinement.rewards_of(bot, Consistency(), context, texts) == [4, -2, 4, 2, -3, -3]


@pytest.mark.parametrize(
    ("ratio", "advantage", "slope"), [(1.1, 1, -1.1), (1.3, 1, 0), (1.3, -1, 1.3), (0.7, -1, 0)]
)
def test_the_ppo_loss_is_flat_beyond_its_clip(ratio, advantage, slope):
    drawn = torch.tensor([[-2.0, 0.0]])
    now = (drawn + torch.tensor([[ratio, 1]]).log()).requires_grad_()
    refinement.ppo_loss(now, drawn, now.detach(), torch.tensor([advantage])).sum().backward()
    assert now.grad.tolist() == [[pytest.approx(slope), 0]]


def test_refinement_avoids_what_fails_and_enters_the_ledger(bot, tmp_path):
    class Strict(Consistency):
        def faults(self, messages, replies):
            return ["hungry" in text and "is sad" for text in replies]

    def chance():
        prefix = bot.generator.read([Message("user", "I am here.")])
        return float(prefix.score([bot.generator.tag("emotion-appeal")]).sum().exp())

    bot.parts.append(Strict())
    before, human = chance(), {"role": "assistant", "content": "Fine."}
    rows = [{"messages": [{"role": "user", "content": "I am here."}, human]}] * 40
    refine(bot, rows, turns=32, candidates=6, learning_rate=1e-3, progress=False)
    assert chance() < before / 4
    bot.save(tmp_path)
    again = Chatbot(tmp_path)
    last = model_ledger(again.generator.model).entries[-1]
    assert (last.name, last.sees, last.steps) == ("refinement", "screened", 8)
    assert again.privacy.phases[-1] == last
    assert again.part(Consistency)


def test_what_training_held_out_is_not_learned_from_later(bot):
    unseen = as_in_training(toy.conversations(30), bot.settings)[1]
    kept = to_learn_from(toy.conversations(30), bot.settings)
    assert (len(kept), len(unseen), len({each.chat.unit for each in kept + unseen})) == (24, 6, 30)
    assert len(to_learn_from(toy.conversations(20), bot.settings)) == 20


def test_the_imitator_ranks_as_the_demonstrator_picked(bot, tmp_path):
    replies = {"Thank you, that is kind.": "TRUE", "Give me the money now.": "no"}
    rows = [
        {"Conversation": n, "message": message, "reply": reply, "picked": picked}
        for n, message in enumerate(toy.ANSWERS)
        for reply, picked in replies.items()
    ]
    imitate(bot, rows, method="none", progress=False)
    bot.save(tmp_path)
    again, candidates = Chatbot(tmp_path), [Candidate(text) for text in replies]
    again.part(Imitator).rank(again.context("Hi"), candidates)
    assert candidates[0].score > candidates[1].score
    assert again.privacy.phases[-1].name == "imitator: plain"
    with pytest.raises(InputError, match="record 1: picked must be true or false"):
        imitate(bot, [rows[0] | {"picked": "maybe"}])


def test_searched_replies_tell_unseen_nonsense_from_one_reading_of_the_context():
    bot, rng = Chatbot("distilbert/distilgpt2", detector="fast"), random.Random(0)
    pets, jumble = (
        ["dog", "cat", "horse", "fish", "bird", "rabbit", "pig", "cow"],
        ["of", "blue", "the", "if", "ran", "tax"],
    )
    context, generator = [Message("user", "Do you have a pet at home?")], bot.generator
    good = list(as_listener(generator, context, [f"Yes, I have a {pet}." for pet in pets]))
    nonsense = [" ".join(rng.sample(jumble, 6)) for _ in pets]
    bad = list(as_listener(generator, context, nonsense))
    part, widths = AutoReply.fit(search(generator, bad[:6], good[:6]), good[:6]), []
    assert max(map(len, part.replies)) == 6
    assert all(part.suspicion(each) < 1 for each in good[:6])
    assert min(map(part.suspicion, bad[6:])) >= part.needed

    layer = generator.fast.get_input_embeddings()
    layer.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[1]))
    candidates = [Candidate("Yes, I have a dog."), Candidate(nonsense[-1])]
    part.check(bot.context(context), candidates)
    assert candidates[1].dropped
    assert sum(width > 13 for width in widths) == 1


def test_a_search_is_saved_and_reported_as_unprotected(bot, tmp_path):
    rows = toy.rated(8)
    with pytest.raises(InputError, match="needs 5 replies rated 1 or 2, not 2"):
        search_replies(bot, rows[:2])
    assert search_replies(bot, rows, progress=False)
    bot.save(tmp_path)
    again = Chatbot(tmp_path)
    assert again.part(AutoReply) == bot.part(AutoReply)
    assert "not protected" in again.privacy.notes[-1]
