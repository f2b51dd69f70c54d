"""`selectivedp train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from selectivedp.cli.app import app
from selectivedp.cli.options import (
    DataFile,
    DetectorName,
    SecretColumns,
    TextColumn,
    UnitColumn,
    split_names,
)


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


_PER_PHASE = "Give it once for all phases, or once for each."


@app.command()
def train(
    file: DataFile,
    model: Annotated[str, _option("--model", "NAME", "A causal model's hub name or folder.")],
    out: Annotated[Path | None, _option("--out", "DIR", "A new or empty folder.")] = None,
    method: Annotated[str, typer.Option(help="jft, dpsgd, redacted or none.")] = "jft",
    epsilon: Annotated[float, typer.Option(help="The target for `detected`.")] = 3.0,
    delta: Annotated[
        float | None, _option("--delta", "D", "1e-6; less past 100,000 units.")
    ] = None,
    first_phase: Annotated[
        str | None, _option("--first-phase", "NAME", "light-noise or plain.")
    ] = None,
    missed_epsilon: Annotated[
        float | None, _option("--missed-epsilon", "E", "A target for `missed`.")
    ] = None,
    missed_amplified_epsilon: Annotated[
        float | None, _option("--missed-amplified-epsilon", "E", "A target for `missed_amplified`.")
    ] = None,
    eval_file: Annotated[Path | None, _option("--eval", "FILE", "Data for perplexity.")] = None,
    holdout: Annotated[float, _option("--holdout", "SHARE", "Units to set aside.")] = 0.0,
    text_column: TextColumn = None,
    unit_column: UnitColumn = None,
    secret_columns: SecretColumns = "",
    detector: DetectorName = None,
    spans: Annotated[Path | None, _option("--spans", "FILE", "Reuse `detect`'s output.")] = None,
    replacement: Annotated[str, typer.Option(help="fakes or masks.")] = "fakes",
    labelled_sample: Annotated[
        Path | None, _option("--labelled-sample", "FILE", "Measure the miss rate on this.")
    ] = None,
    miss_rate: Annotated[
        float | None, _option("--miss-rate", "SHARE", "The share of secrets that is missed.")
    ] = None,
    batch_size: Annotated[list[int] | None, _option("--batch-size", "UNITS", _PER_PHASE)] = None,
    epochs: Annotated[list[float] | None, _option("--epochs", "N", _PER_PHASE)] = None,
    learning_rate: Annotated[
        list[float] | None, _option("--learning-rate", "RATE", _PER_PHASE)
    ] = None,
    max_steps: Annotated[int | None, _option("--max-steps", "N", "A cap on each phase.")] = None,
    max_length: Annotated[int | None, _option("--max-length", "N", "Tokens in a chunk.")] = None,
    seed: Annotated[int, typer.Option(help="For fakes and splits; never for noise.")] = 0,
    secure_noise: Annotated[
        bool, typer.Option("--secure-noise", help="Cryptographic noise on a GPU too.")
    ] = False,
    bf16: Annotated[
        bool | None, typer.Option(help="Mixed precision. By default on where it is fast.")
    ] = None,
    audit: Annotated[
        bool, typer.Option("--audit", help="Plant canaries, and attack the trained model.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show units, masking, epsilons and time, and stop.")
    ] = False,
) -> None:
    """Fine-tune a model privately, and write it with its guarantee."""
    from selectivedp.errors import InputError
    from selectivedp.training.trainer import JFTTrainer

    if out is None and not dry_run:
        raise InputError("say where the model goes, with --out DIR")
    trainer = JFTTrainer(
        model,
        file,
        eval_file,
        method=method,
        epsilon=epsilon,
        delta=delta,
        first_phase=first_phase,
        missed_epsilon=missed_epsilon,
        missed_amplified_epsilon=missed_amplified_epsilon,
        holdout=holdout,
        text_column=text_column,
        unit_column=unit_column,
        secret_columns=split_names(secret_columns),
        detector=detector,
        spans=spans,
        replacement=replacement,
        labelled_sample=labelled_sample,
        miss_rate=miss_rate,
        batch_size=_per_phase(batch_size),
        num_train_epochs=_per_phase(epochs),
        learning_rate=_per_phase(learning_rate),
        max_steps=max_steps,
        max_length=max_length,
        seed=seed,
        secure_noise=secure_noise,
        bf16=bf16,
        audit=audit,
        output_dir=out,
    )
    if dry_run:
        print(trainer.dry_run())
        return
    result = trainer.train()
    trainer.save_model()
    print(result)
    print(f"\nSaved to {out}")


def _per_phase(values: list[Any] | None) -> Any:
    return values[0] if values and len(values) == 1 else values or None
