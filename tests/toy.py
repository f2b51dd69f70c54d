"""A made-up persuasion corpus that a tiny model can learn."""

import random

from selectivedp_dialog import Message

LINES = {
    "emotion-appeal": "Many children are hungry and afraid.",
    "credibility-appeal": "The charity has a long and good record.",
    "task-related-inquiry": "What do you think about helping others?",
    "none": "That is nice to hear from you.",
}
ANSWERS = ["I see.", "Tell me more.", "That is good to know.", "Go on please."]


def conversations(count, seed=0, name="Marta Quill"):
    """The user's name stands in the first message, with its span."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        greeting = {"role": "user", "content": f"I am {name}.", "spans": [[5, 5 + len(name)]]}
        messages = [greeting]
        for strategy in rng.sample(sorted(LINES), 3):
            messages.append({"role": "assistant", "content": LINES[strategy], "strategy": strategy})
            messages.append({"role": "user", "content": rng.choice(ANSWERS)})
        traits = {"open": rng.randint(1, 5)}
        rows.append(
            {"id": number, "messages": messages, "traits": traits, "donation": rng.random()}
        )
    return rows


def talk(*texts):
    """Messages, of which the bot has the first."""
    return [Message(("assistant", "user")[n % 2], text) for n, text in enumerate(texts)]


def rated(count):
    """Users dislike the emotional appeal, say so, and would rather hear of the charity's record."""
    bad = {"rating": 1, "feedback": "Do not scare me.", "correction": LINES["credibility-appeal"]}
    turns = [
        ("I am here.", LINES["emotion-appeal"], bad),
        ("I hate that.", LINES["none"], {"rating": 5}),
        ("Lovely, thank you.", LINES["task-related-inquiry"], {}),
    ]
    messages = [
        message
        for said, reply, notes in turns
        for message in (
            {"role": "user", "content": said},
            {"role": "assistant", "content": reply} | notes,
        )
    ]
    return [{"messages": messages} for _ in range(count)]
