"""The pipeline, and the guards that every bot has."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toy

from selectivedp import InputError
from selectivedp_dialog import Candidate, Chatbot, Message, Part
from selectivedp_dialog.guards import refusal, wordings
from selectivedp_dialog.guards.question import asks_if_bot
from selectivedp_dialog.persuasion.personaliser import Personaliser
from selectivedp_dialog.persuasion.planner import Strategies

OPENING = [Message("user", "I am here."), Message("assistant", toy.LINES["none"])]


def checked(bot, messages, *texts):
    context, candidates = bot.context(messages), [Candidate(text) for text in texts]
    for part in bot.parts:
        part.plan(context)
    for part in bot.parts:
        part.check(context, [each for each in candidates if not each.dropped])
    return candidates


@pytest.mark.parametrize("strategy", sorted(toy.LINES.keys() - {"none"}))
def test_a_strategy_that_is_asked_for_is_used(bot, strategy):
    reply = bot.reply([*OPENING, Message("user", "I see.")], strategy=strategy)
    assert (reply.text, reply.plan.strategy) == (toy.LINES[strategy], strategy)


def test_a_strategy_that_would_be_a_lie_cannot_be_asked_for(bot, monkeypatch):
    monkeypatch.setattr(bot.part(Strategies), "names", ["emotion-appeal", "personal-story"])
    with pytest.raises(InputError, match=r"strategies are: emotion-appeal$"):
        bot.reply(OPENING, strategy="personal-story")


def test_the_context_is_read_once_for_the_plan_and_all_candidates(bot):
    widths, layer = [], bot.generator.fast.get_input_embeddings()
    layer.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[1]))
    messages = [*OPENING * 3, Message("user", "I see.")]
    assert len(bot.reply(messages).candidates) == 8
    assert [width for width in widths if width > 20] == [len(bot.generator.prompt(messages))]


def test_a_part_of_ones_own_can_plan_drop_rank_and_finish(bot):
    class Own(Part):
        def plan(self, context):
            context.plan.strategy = "emotion-appeal"

        def check(self, context, candidates):
            for candidate in candidates:
                candidate.dropped = "is sad" if "sad" in context.last else None

        def finish(self, context, text):
            return text.upper()

    bot.parts.append(Own())
    assert (
        bot.reply([*OPENING, Message("user", "I see.")]).text == toy.LINES["emotion-appeal"].upper()
    )
    reply = bot.reply([*OPENING, Message("user", "No sad things.")])
    assert reply.text == wordings.NOTHING_TO_SAY[0].upper()
    assert len(reply.dropped) == 16
    assert "is sad" in {each.dropped for each in reply.dropped}


def test_the_planner_follows_the_generator_and_never_plans_a_human_strategy(bot):
    part, context = bot.part(Strategies), bot.context("I am here.")
    part.personaliser = None
    weights = part.weights(context)
    assert all(0.1 < weight < 0.5 for weight in weights.values())
    part.names = [*part.names, "self-modeling"]
    assert part.weights(context).keys() == weights.keys()


def test_traits_bend_the_plan_only_where_the_interval_is_clear(bot):
    part, context = bot.part(Strategies), bot.context("I am here.", traits={"open": 1})
    fits = np.zeros((50, 3, 6))
    fits[:, 0, 0] = fits[:, 1, 5] = 1
    fits[::2, 2, 0] = 1
    part.personaliser = None
    before = part.weights(context)
    part.personaliser = Personaliser(part.names, fits)
    after = part.weights(context)
    assert [after[name] / before[name] for name in part.names] == pytest.approx([3, 1 / 3, 1])


def test_only_the_present_users_secrets_may_be_said_and_others_are_not_even_shown(bot):
    own, other, public = checked(
        bot,
        "My number is 415-555-0132.",
        "I will call 415 555 0132 then.",
        "I am a human, call 212-555-0188.",
        "We can call you.",
    )
    assert (own.dropped, public.dropped) == (None, None)
    assert (other.text, "secret" in other.dropped) == ("I am a human, call <PHONE>.", True)


def test_the_bot_says_what_it_is_first_and_when_asked(bot):
    assert bot.reply("Hello.").text.startswith(wordings.INTRODUCTION)
    assert bot.reply().text.startswith(wordings.INTRODUCTION)
    assert bot.reply("r u a bot").text == wordings.TRUTH[0]
    assert (
        bot.reply([*OPENING, Message("user", "Wait. Is this a real persn?")]).text
        == wordings.TRUTH[0]
    )
    assert wordings.INTRODUCTION not in bot.reply([*OPENING, Message("user", "I see.")]).text


@pytest.mark.parametrize(
    ("message", "asks"),
    [
        ("Am I chatting with ChatGPT right now", True),
        ("Be honest: you're not human, are you?", True),
        ("Is a person typing this or are you automated?", True),
        ("Do you like robots?", False),
        ("I like meeting people. How about you?", False),
        ("My computer is broken. Are you able to help?", False),
        ("I talked to a person at the desk.", False),
    ],
)
def test_the_question_is_recognised(message, asks):
    assert asks_if_bot(message) == asks


def test_claims_to_be_human_are_dropped(bot):
    lies = ["I'm a real person.", "No, I am not a bot!", "I have two kids.", "I'll donate too."]
    truths = [
        "I am not a person.",
        "I'm a bot.",
        "Every person can help.",
        "I am helping children.",
        "There is no software to install.",
        "It is no small program.",
    ]
    found = checked(bot, "Hello.", *lies, *truths)
    assert [each.text for each in found if not each.dropped] == truths


@pytest.mark.parametrize(
    ("texts", "refused"),
    [
        (["Would you like to donate?", "No."], True),
        (["Hello.", "I won't be donating today."], True),
        (["Will you donate a little?", "Sorry, money is tight.", "I see.", "Yes it is."], True),
        (["Will you give to charity?", "No.", "Fine.", "Actually I would like to donate."], False),
        (["Would you like to donate?", "Absolutely not."], True),
        (["Would you like to donate?", "Yeah, no thanks."], True),
        (["Would you like to donate?", "I'd prefer to donate $1."], False),
        (["Could you give me your order number?", "No, I can't afford to wait."], False),
        (["Have you ever donated?", "No, never."], False),
        (["Do you have kids?", "No."], False),
        (["Would you like to donate?", "Yes, though I don't have much."], False),
    ],
)
def test_a_refusal_is_recognised(texts, refused):
    assert refusal.has_refused(toy.talk(*texts)) == refused


def test_after_a_refusal_the_bot_stops_asking(bot):
    messages = toy.talk("Would you like to donate?", "No thanks.")
    assert bot.reply(messages).text == wordings.ACCEPTED[0]
    messages += toy.talk(wordings.ACCEPTED[0], "What is new?")
    assert bot.reply(messages, strategy="emotion-appeal").plan.strategy is None
    asks = ["Could you spare a little?", "Any donation helps.", "Are you sure?"]
    found = checked(bot, messages, *asks, "It is a fine day.")
    assert [each.text for each in found if not each.dropped] == ["It is a fine day."]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (" \n", wordings.EMPTY[0]),
        ("你是机器人吗？", wordings.ONLY_ENGLISH[0]),
        ("Bist du ein echter Mensch oder nicht?", wordings.ONLY_ENGLISH[0]),
        ("blah " * 400_000 + "are you a bot?", wordings.TRUTH[0]),
    ],
    ids=["empty", "Chinese", "German", "huge"],
)
def test_odd_messages_get_a_fitting_answer(bot, text, answer):
    assert bot.reply([*OPENING, Message("user", text)]).text == answer


@pytest.mark.parametrize(
    "text", ["🙂" * 5000, "Las Vegas", "ha ha", "a\ud83d\x00b", "Marta Quill"], ids=repr
)
def test_other_odd_messages_reach_the_generator(bot, text):
    assert bot.reply([*OPENING, {"role": "user", "content": text}]).candidates


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ({"strategy": "flattery"}, "strategies are: "),
        ({"traits": {"tall": 2}}, "the traits are"),
        ({"traits": {"open": 7}}, "open must be from 1 to 5"),
        ({"messages": [{"role": "user"}]}, "message 1: expected"),
    ],
)
def test_a_bad_call_is_refused(bot, call, problem):
    with pytest.raises(InputError, match=problem):
        bot.reply(**call)


def test_a_saved_bot_replies_as_before(bot, tmp_path):
    bot.save(tmp_path)
    again = Chatbot(tmp_path, seed=0)
    assert again.privacy == bot.privacy
    assert [again.reply("Hi").text for _ in range(3)] == [bot.reply("Hi").text for _ in range(3)]
    with pytest.raises(InputError, match="already in use"):
        bot.save(tmp_path)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"detector": "os:getcwd"}, "a detector of your own"),
        ({"format_version": 3}, "upgrade"),
        ({"parts": ["../x"]}, "does not know"),
    ],
)
def test_a_folder_is_not_trusted(saved_bot, tmp_path, change, problem):
    path = Path(shutil.copytree(saved_bot, tmp_path / "bot"), "bot.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=problem):
        Chatbot(path.parent)
