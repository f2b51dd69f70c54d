"""Valence, example-based selection, and Emo-HRED."""

import oracle
import pytest
import torch

from selectivedp import InputError
from selectivedp.encoding import Encoder
from selectivedp.engine import clipped_gradient_sum
from selectivedp.records import with_tags
from selectivedp_dialog import Candidate, Emotions, LiftMood, load_conversations
from selectivedp_dialog.data.conversation import chat_of
from selectivedp_dialog.emotion.examples import Examples, Triple
from selectivedp_dialog.emotion.hred import Hred, hred_tokenizer

TRIPLES = [
    Triple("I lost my job today.", "That is your own fault.", "I feel awful and ashamed."),
    Triple(
        "I lost my job this week.",
        "You will find a better one.",
        "Thanks, I feel hopeful and happy!",
    ),
    Triple("I lost my job.", "Which job?", "The one at the mill."),
    Triple("I got a wonderful new job!", "Bravo.", "This is the best day, I am overjoyed!"),
]


@pytest.fixture(scope="module")
def emotions():
    return Emotions.default()


def test_valence_and_arousal_point_the_right_way(emotions):
    joy, rage, gloom = emotions(
        ["This is wonderful!", "I hate this, get out!", "I feel empty and weary."]
    )
    assert joy[0] > 0 > max(rage[0], gloom[0])
    assert rage[1] > gloom[1]
    rated = [{"text": "good", "V": 1, "A": 3}, {"text": "bad", "V": 5, "A": 3}] * 50
    assert Emotions.fit(rated)(["good", "bad"])[:, 0].tolist() == pytest.approx([-1, 1], abs=0.1)
    with pytest.raises(InputError, match="record 1: V and A"):
        Emotions.fit([{"text": "x", "V": 0, "A": 3}])


def test_the_example_that_did_most_good_is_selected_and_preferred(bot, emotions):
    examples, query = Examples(TRIPLES, emotions), "I lost my job today."
    assert (examples.select([query], by_text_alone=True), examples.select([query])) == ([0], [1])
    kind, cruel = examples.expected_gains(query, ["A better one will come.", "It is your fault."])
    assert kind > cruel
    messages = [
        {"role": r, "content": t}
        for r, t in zip(("user", "assistant", "user"), TRIPLES[0], strict=True)
    ]
    [pair] = examples.positive_corpus(load_conversations([{"messages": messages}]))
    assert (pair.text(0), pair.text(1)) == (query, TRIPLES[1].response)
    candidates = [Candidate("That is lovely."), Candidate("That is dreadful.")]
    LiftMood(emotions).rank(bot.context(query), candidates)
    assert candidates[0].score > candidates[1].score


def encoded(tokenizer, texts, tag="e7"):
    turns = [(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]
    chat = with_tags(chat_of(turns, dict.fromkeys(range(len(turns)), tag)))
    return Encoder(tokenizer).encode([chat])[0][0]


@pytest.mark.parametrize("emotion", [False, True])
def test_hred_is_causal_never_reads_the_emotion_and_is_clipped_exactly(emotion):
    tokenizer = hred_tokenizer(300)
    network = Hred(tokenizer, 8, emotion).double()
    one, other = (
        torch.tensor([encoded(tokenizer, ["a: b", "c d", "e"], t)["input_ids"]])
        for t in ("e7", "e99")
    )
    logits, tags = network(one), (one != other)[0]
    torch.testing.assert_close(logits, network(other))
    torch.testing.assert_close(logits[:, :-9], network(one[:, :-9]))
    assert tags.sum() == 3
    assert (logits[0, :-1].argmax(-1) >= network.words).tolist() == tags[1:].tolist()

    units = [
        [encoded(tokenizer, texts)] for texts in (["hi"], ["a b c", "d"], ["x", "yes no", "z"])
    ]
    expected = {name: torch.zeros_like(each) for name, each in network.named_parameters()}
    for [example] in units:
        ids = torch.tensor(example["input_ids"])
        loss = torch.nn.functional.cross_entropy(
            network(ids[None])[0, :-1], ids[1:], reduction="sum"
        )
        grads = dict(
            zip(expected, torch.autograd.grad(loss, list(network.parameters())), strict=True)
        )
        for name, grad in grads.items():
            expected[name] += grad / oracle.norm(grads)
    oracle.assert_close(clipped_gradient_sum(network, units, 1.0), expected, 1e-9)
