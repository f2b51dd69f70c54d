"""Made-up support chats whose secrets are known, for the demo and for tests."""

import random
import re
from typing import Any

from selectivedp.redact import Fakes

# A slot in a line: the label of its span, and the label that its fake is drawn for.
_SECRETS = {
    "name": ("PERSON", "FULL_NAME"),
    "email": ("EMAIL", "EMAIL"),
    "phone": ("PHONE", "PHONE"),
    "order": ("ID", "ID"),
    "card": ("CARD", "CARD"),
    "address": ("ADDRESS", "ADDRESS"),
    "date": ("DATE", "DATE"),
    "user": ("USERNAME", "USERNAME"),
    "amount": ("MONEY", "MONEY"),
}
_ITEMS = "jacket lamp kettle backpack blender keyboard helmet printer tent camera sweater desk"
_GREETINGS = (
    "Hello, how can I help you today?",
    "Hi, thanks for contacting us. What can I do for you?",
    "Good morning! How may I help?",
    "Welcome to support. What do you need?",
)
_INTRODUCTIONS = ("", "", "Hi, this is {name}. ", "My name is {name}. ", "Hello. ")
# How the agent asks for a secret, and how the customer gives it.
_QUESTIONS = {
    "name": ("May I have your name?", "Whose name is on the account?"),
    "email": ("What is your email address?", "Which email is on the account?"),
    "phone": ("What is your phone number?", "Which number can we reach you on?"),
    "order": ("What is your order number?", "Could you give me the order ID?"),
    "card": ("Which card did you use?", "Please confirm your card number."),
    "address": ("What is the delivery address?", "Where should we send it?"),
    "date": ("When did you place the order?", "When did you buy it?"),
    "user": ("What is your username?", "Which username do you sign in with?"),
}
_ANSWERS = ("{}", "It's {}.", "Sure, {}.", "That would be {}.")
_SYMPATHY = ("", "Of course. ", "I can help with that. ", "Let me check. ")
_GOODBYES = ("Thanks!", "Great, thank you.", "Perfect, that's all.", "Okay, thanks for your help.")
# An intent: how it is put, the secrets that the agent may ask for, and how it ends.
_INTENTS = (
    (
        ("Where is my {item}?", "My {item} still hasn't arrived.", "Can you track my order?"),
        ("order", "email"),
        ("It has shipped and should arrive soon.", "Your parcel is out for delivery."),
    ),
    (
        ("I want a refund for my {item}.", "Can I get my money back for the {item}?"),
        ("order", "card"),
        ("I have refunded {amount} to your card.", "Your refund of {amount} is on its way."),
    ),
    (
        ("I forgot my password.", "I can't sign in.", "My account is locked."),
        ("user", "email"),
        ("I have sent you a reset link.", "Your account is unlocked. Please try again."),
    ),
    (
        ("I have moved and need to change my address.", "Please send my {item} somewhere else."),
        ("address",),
        ("I have updated your address.", "Done. It will go to the new address."),
    ),
    (
        ("Please cancel my order.", "I ordered a {item} by mistake."),
        ("order", "name"),
        ("The order is cancelled.", "I have cancelled it, and you will not be charged."),
    ),
    (
        ("My {item} arrived broken.", "The {item} you sent is damaged."),
        ("order", "address"),
        ("A replacement will ship tomorrow.", "I am sending you a new {item} at no cost."),
    ),
    (
        ("I was charged twice.", "There is a charge of {amount} that I don't recognise."),
        ("card", "email"),
        ("I have reversed the extra charge.", "That was our mistake, and I have removed it."),
    ),
    (
        ("I'd like to end my subscription.", "How do I stop my membership?"),
        ("email", "user", "name"),
        ("Your plan ends this month.", "It is cancelled, so there will be no more bills."),
    ),
    (
        ("Could someone call me about my {item}?", "I'd rather talk to someone by phone."),
        ("phone",),
        ("A colleague will call you within the hour.", "We will call you back today."),
    ),
    (
        ("Is my {item} still under warranty?", "My {item} has stopped working."),
        ("date", "order"),
        ("It is covered, so we will repair it for free.", "I have opened a warranty claim."),
    ),
    (
        ("I need an invoice for my {item}.", "I never got my receipt."),
        ("email",),
        ("I have just sent it to {email}.", "A copy is on its way to your inbox."),
    ),
    (
        ("I got the wrong {item}.", "Can I exchange my {item} for another size?"),
        ("order", "name", "phone"),
        ("I have sent you a free return label.", "Send it back and we will swap it."),
    ),
)


def support_chats(count: int, seed: int = 0) -> list[dict[str, Any]]:
    """Short chats as `{"text", "spans"}`; the spans are exactly the secrets that were put in."""
    rng, fakes = random.Random(seed), Fakes()
    return [_fill(_script(rng), fakes, rng) for _ in range(count)]


def _script(rng: random.Random) -> str:
    requests, secrets, endings = rng.choice(_INTENTS)
    secret = rng.choice(secrets)
    introduction = "" if secret == "name" else rng.choice(_INTRODUCTIONS)
    return (
        f"Agent: {rng.choice(_GREETINGS)}\n"
        f"Customer: {introduction}{rng.choice(requests)}\n"
        f"Agent: {rng.choice(_SYMPATHY)}{rng.choice(_QUESTIONS[secret])}\n"
        f"Customer: {rng.choice(_ANSWERS).format('{' + secret + '}')}\n"
        f"Agent: {rng.choice(endings)}\n"
        f"Customer: {rng.choice(_GOODBYES)}"
    )


def _fill(script: str, fakes: Fakes, rng: random.Random) -> dict[str, Any]:
    script = script.replace("{item}", rng.choice(_ITEMS.split()))
    text, *rest = re.split(r"\{(\w+)\}", script)
    values: dict[str, str] = {}
    spans = []
    for slot, after in zip(rest[::2], rest[1::2], strict=True):
        label, kind = _SECRETS[slot]
        value = values.setdefault(slot, fakes(kind, rng))
        spans.append({"start": len(text), "end": len(text) + len(value), "label": label})
        text += value + after
    return {"text": text, "spans": spans}
