"""PABST, with the real generator, since a tiny one has no words to be pulled towards."""

import pytest
import torch

from selectivedp_dialog import Chatbot, Persona
from selectivedp_dialog.persona.decoding import Pabst, _story_gradient
from selectivedp_dialog.persona.stories import bert_scores
from selectivedp_dialog.pipeline.encoders import NLI_MODEL, public_classifier

DOGS, STORY = "I have two dogs.", "My puppy ran off in the park, and I found him by the lake."


@pytest.fixture(scope="module")
def real():
    bot = Chatbot("distilbert/distilgpt2", detector="fast")
    bot.generator.max_tokens = 8
    return bot


def test_the_fitting_sentence_and_story_are_chosen(bot, tmp_path):
    (tmp_path / "persona.txt").write_text(f"I bake bread.\n{DOGS}\n")
    (tmp_path / "stories.txt").write_text(f"The oven broke, so the loaf was raw.\n{STORY}\n")
    context = bot.context("Do you have any pets?")
    Persona(tmp_path / "persona.txt", tmp_path / "stories.txt").plan(context)
    assert (context.plan.persona, context.plan.story) == (DOGS, STORY)
    assert bert_scores(DOGS, [DOGS])[0] == pytest.approx(1, abs=0.01)


def test_the_storys_gradient_is_autograds():
    logits, target = torch.randn(5, 9, requires_grad=True), [3, 1, 4]
    torch.nn.functional.cross_entropy(logits[:3], torch.tensor(target), reduction="sum").backward()
    torch.testing.assert_close(_story_gradient(logits.detach(), target), logits.grad)


@pytest.mark.parametrize("weight", [0, 5])
def test_with_no_loss_the_reply_stays_and_with_a_heavy_one_it_copies_the_story(real, weight):
    decoder = Pabst(real.generator, public_classifier(NLI_MODEL), weight, 0, iterations=3)
    first, *_, last = decoder.decode(real.context("Hi there").prefix, DOGS, STORY, seed=0)
    assert last == (real.generator.tokens(STORY)[:8] if weight else first)


def test_the_personas_gradient_favours_its_own_matter(real):
    generator = real.generator
    tokens = generator.tokens("I just came home from work")
    logits = (
        20 * torch.nn.functional.one_hot(torch.tensor(tokens), len(generator.tokenizer)).float()
    )
    decoder = Pabst(generator, public_classifier(NLI_MODEL))
    dogs, pasta = generator.tokens("dogs")[0], generator.tokens("pasta")[0]
    for persona, wanted, other in ((DOGS, dogs, pasta), ("I love to cook pasta.", pasta, dogs)):
        slope = decoder.persona_gradient(logits, tokens, persona).mean(0)
        assert slope[wanted] < slope[other] - 0.3
