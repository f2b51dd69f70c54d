"""The commands that make a better bot from a saved one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import selectivedp_dialog as dialog
from selectivedp.cli import options as core
from selectivedp.files import require_unused
from selectivedp_dialog.cli.options import Bot, Data, Out

if TYPE_CHECKING:
    from selectivedp_dialog import Chatbot


def refine(
    data: Data,
    model: Bot,
    out: Out,
    turns: Annotated[int, typer.Option(metavar="N", help="Turns to practise at.")] = 300,
    candidates: Annotated[int, typer.Option(metavar="N", help="Replies at each.")] = 10,
    detector: core.DetectorName = None,
    seed: core.TrainingSeed = 0,
) -> None:
    """Teach a bot not to repeat or contradict, and give it a filter for both."""
    with _changed(model, detector, out) as bot:
        dialog.refine(bot, data, turns=turns, candidates=candidates, seed=seed)


def imitate(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Rows of conversation, message, reply, picked.")
    ],
    model: Bot,
    out: Out,
    method: Annotated[str, typer.Option(help="jft, dpsgd, redacted or none.")] = "jft",
    epsilon: core.Epsilon = 3.0,
    detector: core.DetectorName = None,
    max_steps: core.MaxSteps = None,
    seed: core.TrainingSeed = 0,
) -> None:
    """Teach a bot to pick among its candidates as a demonstrator did."""
    with _changed(model, detector, out) as bot:
        dialog.imitate(bot, file, method=method, epsilon=epsilon, max_steps=max_steps, seed=seed)


def autoreply(
    data: Data,
    model: Bot,
    out: Out,
    examples: Annotated[int, typer.Option(metavar="N", help="Bad turns, and good ones.")] = 50,
    detector: core.DetectorName = None,
    seed: core.TrainingSeed = 0,
) -> None:
    """Give a bot a filter for nonsense, from a few rated replies."""
    with _changed(model, detector, out) as bot:
        replies = dialog.search_replies(bot, data, examples=examples, seed=seed)
        print(f"Telling replies: {', '.join(map(repr, replies[:10]))}\n")


def learn(
    data: Data,
    model: Bot,
    out: Out,
    epsilon: core.Epsilon = 3.0,
    public_ratings: Annotated[
        bool, typer.Option("--public-ratings", help="Learn without noise, from screened text.")
    ] = False,
    director: Annotated[
        bool, typer.Option("--director", help="Also train a head that steers each token.")
    ] = False,
    detector: core.DetectorName = None,
    max_steps: core.MaxSteps = None,
    seed: core.TrainingSeed = 0,
) -> None:
    """Retrain a bot on ratings and written feedback, such as `serve` collects."""
    chosen: dict[str, Any] = {
        "epsilon": epsilon,
        "public_ratings": public_ratings,
        "director": director,
    }
    with _changed(model, detector, out) as bot:
        learned = dialog.learn_from_feedback(bot, data, max_steps=max_steps, seed=seed, **chosen)
        if public_ratings:  # the counts have no noise
            print(learned, end="\n\n")


def emotion(
    data: Data,
    model: Bot,
    out: Out,
    valence: Annotated[
        Path | None,
        core.option("--valence", "FILE", "Public rows of text, V and A, as in EmoBank."),
    ] = None,
    hred: Annotated[bool, typer.Option("--hred", help="Also train an Emo-HRED.")] = False,
    epsilon: core.Epsilon = 3.0,
    detector: core.DetectorName = None,
    max_steps: core.MaxSteps = None,
    seed: core.TrainingSeed = 0,
) -> None:
    """Teach a bot, from conversations, which replies lift the user's mood."""
    emotions = dialog.Emotions.fit(valence) if valence else None
    chosen: dict[str, Any] = {
        "hred": hred,
        "epsilon": epsilon,
        "max_steps": max_steps,
        "seed": seed,
    }
    with _changed(model, detector, out) as bot:
        dialog.learn_emotion(bot, data, emotions=emotions, **chosen)


@contextmanager
def _changed(model: str, detector: str | None, out: Path) -> Iterator["Chatbot"]:
    require_unused(out)
    bot = dialog.Chatbot(model, detector=detector)
    yield bot
    bot.save(out)
    print(f"{bot.privacy}\n\nSaved to {out}")
