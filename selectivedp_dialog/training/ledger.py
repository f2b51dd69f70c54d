"""Keeping a bot's one ledger and report up to date as it learns more."""

import sys
from collections.abc import Iterable
from dataclasses import replace

from selectivedp import PrivacyReport
from selectivedp.accounting import Ledger, Mechanism, default_delta
from selectivedp.engine import Entropy
from selectivedp.models import model_ledger, set_model_ledger
from selectivedp_dialog.chatbot import Chatbot
from selectivedp_dialog.guards.secrets import SecretFilter
from selectivedp_dialog.pipeline.parts import SavedPart

UNIT = (
    "The figures cover all of the bot's parts together. The unit is a conversation, so a person "
    "who is in k conversations has only k-fold group privacy."
)
RATINGS_UNPROTECTED = "Ratings were learned from without noise, and are not protected."
_BOTH = "A secret counts as detected only if each of the detectors detected it."


def named(part: str, entries: Iterable[Mechanism]) -> list[Mechanism]:
    return [replace(entry, name=f"{part}: {entry.name}") for entry in entries]


def account(bot: Chatbot, entries: Iterable[Mechanism], units: int, *notes: str) -> None:
    """Add steps that the generator's ledger does not hold yet, and bring the report up to it."""
    model = bot.generator.model
    ledger = Ledger([*model_ledger(model).entries, *entries])
    set_model_ledger(model, ledger)
    fresh = PrivacyReport.from_ledger(
        ledger,
        delta=min(default_delta(units), bot.privacy.delta if bot.privacy else 1),
        units=units,
        method="bot",
        detector=bot.detector.name,
        replacement="auto",
        noise_source=Entropy().source(model.device),
        base_model=model.config.name_or_path,
    )
    before = bot.privacy or fresh
    detector = _in_turn(before.detector, fresh.detector)
    if detector not in (before.detector, fresh.detector):
        print(f"The detector has changed ({detector}). {_BOTH}", file=sys.stderr)
        notes += (_BOTH,)
    bot.privacy = replace(
        before,
        epsilon=fresh.epsilon,
        delta=fresh.delta,
        phases=ledger.entries,
        earlier_phases=len(before.phases) if bot.privacy else 0,
        detector=detector,
        noise_source=_in_turn(before.noise_source, fresh.noise_source),
        notes=tuple(dict.fromkeys([UNIT, *before.notes, *notes])),
        miss_rate=None,
        evaluation=None,
    )
    bot.audit = None
    if secrets := bot.part(SecretFilter):
        secrets.harmless = ()


def _in_turn(before: str, now: str) -> str:
    """The settings of several runs. A + would say that all applied to each."""
    return ", then ".join(dict.fromkeys(n for n in (*before.split(", then "), now) if n != "none"))


def add_part(bot: Chatbot, part: SavedPart) -> None:
    """Add a part whose steps are in the bot's ledger, in place of any other of its class."""
    part.owner = bot.generator
    bot.parts[:] = [*(each for each in bot.parts if type(each) is not type(part)), part]


def weights_changed(bot: Chatbot) -> None:
    """Drop what was fitted to the generator's old weights."""
    bot.generator.refresh()
    for part in [part for part in bot.parts if part.follows_weights]:
        print(
            f"{type(part).__name__} was fitted to the old weights; train it again.", file=sys.stderr
        )
        bot.parts.remove(part)
