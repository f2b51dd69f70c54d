"""`selectivedp-dialog train`."""

from typing import Annotated

import typer

from selectivedp.cli import options as core
from selectivedp_dialog.cli.options import Data, Out, option


def train(
    data: Data,
    out: Out,
    model: Annotated[str | None, option("--model", "NAME", "A causal model; distilgpt2.")] = None,
    method: Annotated[str, typer.Option(help="jft, dpsgd, redacted or none.")] = "jft",
    epsilon: core.Epsilon = 3.0,
    delta: core.Delta = None,
    missed_epsilon: Annotated[
        float | None, option("--missed-epsilon", "E", "A target for `missed`.")
    ] = None,
    detector: core.DetectorName = None,
    public: Annotated[
        list[str] | None, option("--public", "PHRASE", "No secret, like your own name. Repeatable.")
    ] = None,
    strategy_model: Annotated[
        str | None, option("--strategy-model", "NAME", "An encoder; distilroberta-base.")
    ] = None,
    donation_cap: Annotated[
        float | None, option("--donation-cap", "AMOUNT", "Larger donations count as this; 2.")
    ] = None,
    holdout: core.Holdout = 0.0,
    max_conversations: Annotated[
        int | None, option("--max-conversations", "N", "Train on the first N only.")
    ] = None,
    max_steps: core.MaxSteps = None,
    lora_rank: Annotated[int | None, option("--lora-rank", "N", "Train a LoRA adapter.")] = None,
    seed: core.TrainingSeed = 0,
    audit: Annotated[
        bool, typer.Option("--audit", help="Plant canaries, and attack the trained generator.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run that was interrupted in --out.")
    ] = False,
) -> None:
    """Train a bot privately, and write it with one guarantee for all its parts."""
    given = {name: value for name, value in locals().items() if value is not None}

    from selectivedp_dialog.training.bot import train_bot

    bot = train_bot(
        given.pop("data"),
        output_dir=given.pop("out"),
        public_phrases=given.pop("public", ()),
        **given,
    )
    print(*filter(None, (bot.privacy, bot.audit, f"Saved to {out}")), sep="\n\n")
