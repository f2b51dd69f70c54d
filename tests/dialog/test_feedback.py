"""JUICER."""

import json
import random
from dataclasses import replace

import pytest
import tiny
import torch
import toy
from typer.testing import CliRunner

from selectivedp import InputError
from selectivedp.encoding import Encoder, replies
from selectivedp.engine import Engine
from selectivedp_dialog import Chatbot, Message, learn_from_feedback, load_conversations
from selectivedp_dialog.cli import app
from selectivedp_dialog.feedback.correction import Lesson, Teacher
from selectivedp_dialog.feedback.director import Director
from selectivedp_dialog.pipeline.encoders import SMALL_ENCODER, public_embedder


def odds(bot, steer=None):
    """The log odds of the correction against the bad reply."""
    names = ("credibility-appeal", "emotion-appeal")
    texts = [
        Message("assistant", toy.LINES[name], None if steer else name).tagged() for name in names
    ]
    prefix = bot.generator.read([Message("user", "I am here.")])
    better, worse = prefix.score(list(map(bot.generator.tokens, texts)), steer).sum(1)
    return float(better - worse)


def test_only_good_turns_and_corrections_are_learned():
    [conversation], tokenizer = load_conversations(toy.rated(1)), tiny.tokenizer()
    lesson = Lesson(conversation, {1: False, 3: True, 5: False}, {5: "Better."})
    encoded = Encoder(tokenizer, targets=replies).encode(lesson.records())
    learned = [tokenizer.decode([t for t in each["labels"] if t >= 0]) for [each] in encoded]
    assert learned == [f" {toy.LINES['none']}\n", " Better.<|endoftext|>"]
    assert {record.unit for record in lesson.records()} == {conversation.chat.unit}


class Keyword:
    """A classifier that finds a pair bad if it holds a word."""

    labels = ("bad", "good")

    def __init__(self, word, strength=1):
        self.word, self.strength = word, strength

    def logits(self, *columns):
        bad = [self.word in " ".join(pair) for pair in zip(*columns, strict=True)]
        return self.strength * torch.eye(2)[[1 - each for each in bad]]


@pytest.mark.parametrize(
    ("feedback", "disliked", "corrected"),
    [
        ("Tell me about the charity.", "hungry", True),
        ("Huh?", "hungry", False),
        ("Tell me about the charity.", "", False),
    ],
)
def test_a_bad_turn_is_corrected_if_its_feedback_is_usable_and_a_correction_good(
    bot, feedback, disliked, corrected
):
    turns = ["What does the charity do?", toy.LINES["emotion-appeal"], "I hate that."]
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)
    ]
    [conversation] = load_conversations([{"messages": messages}])
    bot.generator.banned = bot.generator.banned[:0]  # the toy bot writes well only after a tag
    teacher = Teacher(
        Keyword("hate", 5), Keyword(disliked), bot.generator, public_embedder(SMALL_ENCODER)
    )
    lesson = teacher.lesson(replace(conversation, feedback={1: feedback}), random.Random(0))
    assert lesson.verdicts == {1: False}
    assert (1 in lesson.corrections) == corrected
    assert "hungry" not in lesson.corrections.get(1, "")


def test_one_command_goes_from_feedback_to_a_bot_that_prefers_the_corrections(
    bot, saved_bot, tmp_path
):
    (tmp_path / "rated.jsonl").write_text("\n".join(map(json.dumps, toy.rated(16))))
    arguments = [tmp_path / "rated.jsonl", "--model", saved_bot, "--out", tmp_path / "new"]
    flags = ["--public-ratings", "--director"]
    result = CliRunner().invoke(
        app, ["learn", *map(str, arguments), *flags], catch_exceptions=False
    )
    assert "32 replies were rated and 16 labelled" in result.stdout
    new = Chatbot(tmp_path / "new")
    assert odds(new) > odds(bot)
    assert odds(new, new.part(Director).steer) > odds(new, lambda hidden: 0) + 0.3
    assert new.reply("Hi").plan.steer
    added = new.privacy.phases[len(bot.privacy.phases) :]
    assert [each.name.partition(":")[0] for each in added] == [
        "satisfaction",
        "reranker",
        "corrector",
        "retraining",
        "director",
    ]
    assert {each.sees for each in added} == {"screened"}
    assert "not protected" in new.privacy.notes[-1]


def test_by_default_no_count_that_follows_from_ratings_is_printed(saved_bot, tmp_path):
    disliked = {"messages": [{"role": "assistant", "content": "Hi", "rating": 1}]}
    (tmp_path / "rated.jsonl").write_text("\n".join(map(json.dumps, [disliked, *toy.rated(3)])))
    arguments = [tmp_path / "rated.jsonl", "--model", saved_bot, "--out", tmp_path / "new"]
    result = CliRunner().invoke(app, ["learn", *map(str, arguments), "--max-steps", "1"])
    assert "Saved to" in result.stdout
    assert not any(text in result.output for text in ("bad ones", "no reply to learn"))


def test_by_default_every_step_has_noise_within_one_epsilon(encoder, monkeypatch):
    noised, real = [], Engine.gradient

    def spy(self, units, divisor, privacy):
        noised.append(privacy.noise_multiplier > 0)
        return real(self, units, divisor, privacy)

    monkeypatch.setattr(Engine, "gradient", spy)
    bot = Chatbot(tiny.gpt2(1024), tiny.tokenizer(), detector="fast")
    learn_from_feedback(
        bot, toy.rated(6), classifier_model=encoder, epsilon=2, max_steps=1, progress=False
    )
    assert noised == [True] * 4
    assert 1.95 < bot.privacy.epsilon.detected <= 2
    assert bot.privacy.epsilon.missed == bot.privacy.epsilon.detected_swap


@pytest.mark.parametrize(
    ("rows", "options", "problem"),
    [
        (toy.conversations(2), {}, "a reply rated 1 or 2"),
        (toy.rated(2), {"director": True}, "needs public_ratings"),
    ],
)
def test_feedback_that_cannot_teach_is_refused(bot, rows, options, problem):
    with pytest.raises(InputError, match=problem):
        learn_from_feedback(bot, rows, **options)
