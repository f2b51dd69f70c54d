"""The commands that make a better bot from a saved one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import selectivedp_dialog as dialog
from selectivedp.cli import with_flags
from selectivedp.files import require_unused
from selectivedp_dialog.cli.options import Bot, Data, Method, Out, Resume, option

if TYPE_CHECKING:
    from selectivedp.records import Source
    from selectivedp_dialog import Chatbot

_WITHOUT_NOISE = ("detector", "unit_column", "secret_columns", "seed")
_WITH_NOISE = ("epsilon", "max_steps", *_WITHOUT_NOISE)


@with_flags(_WITHOUT_NOISE)
def refine(
    data: Data,
    model: Bot,
    out: Out,
    turns: Annotated[int, typer.Option(metavar="N", help="Turns to practise at.")] = 300,
    candidates: Annotated[int, typer.Option(metavar="N", help="Replies at each.")] = 10,
    resume: Resume = False,
    **options: Any,
) -> None:
    """Teach a bot not to repeat or contradict, and give it a filter for both."""
    bot = dialog.Chatbot(model, detector=options.pop("detector", None))
    options |= {"turns": turns, "candidates": candidates}
    conversations = _read(data, bot, options)
    dialog.refine(bot, conversations, output_dir=out, resume=resume, **options)
    _show(bot, out)


@with_flags(_WITH_NOISE)
def imitate(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Rows of conversation, message, reply, picked.")
    ],
    model: Bot,
    out: Out,
    method: Method = "jft",
    resume: Resume = False,
    **options: Any,
) -> None:
    """Teach a bot to pick among its candidates as a demonstrator did."""
    bot = dialog.Chatbot(model, detector=options.pop("detector", None))
    dialog.imitate(bot, file, method=method, output_dir=out, resume=resume, **options)
    _show(bot, out)


@with_flags(_WITHOUT_NOISE)
def autoreply(
    data: Data,
    model: Bot,
    out: Out,
    examples: Annotated[int, typer.Option(metavar="N", help="Bad turns, and good ones.")] = 50,
    **options: Any,
) -> None:
    """Give a bot a filter for nonsense, from a few rated replies."""
    require_unused(out)
    bot = dialog.Chatbot(model, detector=options.pop("detector", None))
    conversations = _read(data, bot, options)
    replies = dialog.search_replies(bot, conversations, examples=examples, **options)
    print(f"Telling replies: {', '.join(map(repr, replies[:10]))}\n")
    bot.save(out)
    _show(bot, out)


@with_flags(_WITH_NOISE)
def learn(
    data: Data,
    model: Bot,
    out: Out,
    public_ratings: Annotated[
        bool, typer.Option("--public-ratings", help="Learn without noise, from screened text.")
    ] = False,
    director: Annotated[
        bool, typer.Option("--director", help="Also train a head that steers each token.")
    ] = False,
    resume: Resume = False,
    **options: Any,
) -> None:
    """Retrain a bot on ratings and written feedback, such as `serve` collects."""
    bot = dialog.Chatbot(model, detector=options.pop("detector", None))
    options |= {"public_ratings": public_ratings, "director": director}
    feedback = _read(data, bot, options)
    learned = dialog.learn_from_feedback(bot, feedback, output_dir=out, resume=resume, **options)
    if public_ratings:  # the counts have no noise
        print(learned, end="\n\n")
    _show(bot, out)


@with_flags(_WITH_NOISE)
def emotion(
    data: Data,
    model: Bot,
    out: Out,
    valence: Annotated[
        Path | None, option("--valence", "FILE", "Public rows of text, V and A, as in EmoBank.")
    ] = None,
    hred: Annotated[bool, typer.Option("--hred", help="Also train an Emo-HRED.")] = False,
    resume: Resume = False,
    **options: Any,
) -> None:
    """Teach a bot, from conversations, which replies lift the user's mood."""
    bot = dialog.Chatbot(model, detector=options.pop("detector", None))
    options |= {"emotions": dialog.Emotions.fit(valence) if valence else None, "hred": hred}
    conversations = _read(data, bot, options)
    dialog.learn_emotion(bot, conversations, output_dir=out, resume=resume, **options)
    _show(bot, out)


def _read(data: Path, bot: "Chatbot", options: dict[str, Any]) -> "Source":
    """The data by the columns that `options` name, which are taken out. The rest are the bot's."""
    if not options.keys() & {"unit_column", "secret_columns"}:
        return data
    return dialog.load_conversations(
        data,
        unit_column=options.pop("unit_column", bot.settings.unit_column),
        secret_columns=options.pop("secret_columns", bot.settings.secret_columns),
    )


def _show(bot: "Chatbot", out: Path) -> None:
    print(f"{bot.privacy}\n\nSaved to {out}")
