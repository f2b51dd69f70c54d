"""`selectivedp-dialog train`."""

from typing import Annotated, Any

from selectivedp.cli import with_flags
from selectivedp_dialog.cli.options import Data, Method, Out, Resume, option

_OPTIONS = (
    *("epsilon", "delta", "missed_epsilon", "detector", "holdout", "max_steps", "lora_rank"),
    *("unit_column", "secret_columns", "seed", "audit"),
)


@with_flags(_OPTIONS)
def train(
    data: Data,
    out: Out,
    model: Annotated[str | None, option("--model", "NAME", "A causal model; distilgpt2.")] = None,
    method: Method = "jft",
    public: Annotated[
        list[str] | None, option("--public", "PHRASE", "No secret, like your own name. Repeatable.")
    ] = None,
    strategy_model: Annotated[
        str | None, option("--strategy-model", "NAME", "An encoder; distilroberta-base.")
    ] = None,
    donation_cap: Annotated[
        float | None, option("--donation-cap", "AMOUNT", "Larger donations count as this; 2.")
    ] = None,
    max_conversations: Annotated[
        int | None, option("--max-conversations", "N", "Train on the first N only.")
    ] = None,
    resume: Resume = False,
    **options: Any,
) -> None:
    """Train a bot privately, and write it with one guarantee for all its parts."""
    from selectivedp_dialog.training.bot import train_bot

    own = {
        "model": model,
        "strategy_model": strategy_model,
        "donation_cap": donation_cap,
        "max_conversations": max_conversations,
        "public_phrases": public,
    }
    options |= {name: value for name, value in own.items() if value is not None}
    bot = train_bot(data, output_dir=out, method=method, resume=resume, **options)
    print(*filter(None, (bot.privacy, bot.audit, f"Saved to {out}")), sep="\n\n")
