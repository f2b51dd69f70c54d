"""`selectivedp train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from selectivedp.cli.app import app
from selectivedp.cli.options import (
    DataFile,
    Delta,
    DetectorName,
    Epsilon,
    EvalFile,
    Holdout,
    MaxSteps,
    ModelName,
    SavedSpans,
    SecretColumns,
    TextColumn,
    TrainingSeed,
    UnitColumn,
    option,
    split_names,
)

_PER_PHASE = "Give it once for all phases, or once for each."


@app.command()
def train(
    file: DataFile,
    model: ModelName,
    out: Annotated[Path | None, option("--out", "DIR", "A new or empty folder.")] = None,
    method: Annotated[str, typer.Option(help="jft, crt, dpsgd, redacted or none.")] = "jft",
    epsilon: Epsilon = 3.0,
    delta: Delta = None,
    first_phase: Annotated[
        str | None, option("--first-phase", "NAME", "screened, light-noise, plain or subset.")
    ] = None,
    screened: Annotated[
        Path | None, option("--screened", "FILE", "Text that you checked, for the phase subset.")
    ] = None,
    missed_epsilon: Annotated[
        float | None, option("--missed-epsilon", "E", "A target for `missed`.")
    ] = None,
    missed_amplified_epsilon: Annotated[
        float | None, option("--missed-amplified-epsilon", "E", "A target for `missed_amplified`.")
    ] = None,
    eval_file: EvalFile = None,
    holdout: Holdout = 0.0,
    text_column: TextColumn = None,
    unit_column: UnitColumn = None,
    secret_columns: SecretColumns = "",
    detector: DetectorName = None,
    spans: SavedSpans = None,
    replacement: Annotated[str, typer.Option(help="auto, fakes or masks.")] = "auto",
    labelled_sample: Annotated[
        Path | None, option("--labelled-sample", "FILE", "Measure the miss rate on this.")
    ] = None,
    miss_rate: Annotated[
        float | None, option("--miss-rate", "SHARE", "The share of secrets that is missed.")
    ] = None,
    batch_size: Annotated[list[int] | None, option("--batch-size", "UNITS", _PER_PHASE)] = None,
    epochs: Annotated[list[float] | None, option("--epochs", "N", _PER_PHASE)] = None,
    learning_rate: Annotated[
        list[float] | None, option("--learning-rate", "RATE", _PER_PHASE)
    ] = None,
    max_steps: MaxSteps = None,
    max_length: Annotated[int | None, option("--max-length", "N", "Tokens in a chunk.")] = None,
    train_embeddings: Annotated[
        bool | None, typer.Option(help="By default only in phases without noise.")
    ] = None,
    pretrained_share: Annotated[
        float | None, option("--pretrained-share", "SHARE", "Starting weights to mix back in.")
    ] = None,
    seed: TrainingSeed = 0,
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
        screened_dataset=screened,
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
        train_embeddings=train_embeddings,
        pretrained_share=pretrained_share,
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
