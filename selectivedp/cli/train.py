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
    TargetColumn,
    TextColumn,
    TrainingSeed,
    UnitColumn,
    option,
    split_names,
)

_PER_PHASE = "Give it once for all phases, or once for each."
_METHODS = (
    "jft, selective-dpsgd, crt, dpsgd, redacted or none. "
    "By default jft, and selective-dpsgd for lstm and gru."
)
_TASKS = "causal, chat (replies only), classification or seq2seq. By default the model's own."
_NEW = "Of a new lstm or gru"


@app.command()
def train(
    file: DataFile,
    model: ModelName,
    out: Annotated[Path | None, option("--out", "DIR", "A new or empty folder.")] = None,
    method: Annotated[str | None, option("--method", "NAME", _METHODS)] = None,
    task: Annotated[str | None, option("--task", "NAME", _TASKS)] = None,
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
    label_column: Annotated[
        str | None, option("--label-column", "COLUMN", "A classifier's classes; label.")
    ] = None,
    pair_column: Annotated[
        str | None, option("--pair-column", "COLUMN", "A classifier's second text.")
    ] = None,
    target_column: TargetColumn = None,
    unit_column: UnitColumn = None,
    secret_columns: SecretColumns = "",
    detector: DetectorName = None,
    spans: SavedSpans = None,
    replacement: Annotated[str, typer.Option(help="auto, fills, fakes or masks.")] = "auto",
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
        bool | None, typer.Option(help="By default only those of a recurrent model.")
    ] = None,
    pretrained_share: Annotated[
        float | None, option("--pretrained-share", "SHARE", "Starting weights to mix back in.")
    ] = None,
    lora_rank: Annotated[int | None, option("--lora-rank", "N", "Train a LoRA adapter.")] = None,
    gradient_checkpointing: Annotated[
        bool, typer.Option("--gradient-checkpointing", help="Compute blocks twice, to save memory.")
    ] = False,
    state: Annotated[
        str | None, option("--state", "NAME", "In selective-dpsgd: free, the default, or noised.")
    ] = None,
    tokenizer: Annotated[
        str | None, option("--tokenizer", "NAME", "A public one, in place of the model's.")
    ] = None,
    hidden_size: Annotated[int | None, option("--hidden-size", "N", f"{_NEW}; 256.")] = None,
    num_layers: Annotated[int | None, option("--num-layers", "N", f"{_NEW}; 1.")] = None,
    vocab_size: Annotated[int | None, option("--vocab-size", "N", f"{_NEW}; 8192.")] = None,
    tie_embeddings: Annotated[bool | None, typer.Option(help=f"{_NEW}; tied.")] = None,
    seed: TrainingSeed = 0,
    save_steps: Annotated[
        int | None, option("--save-steps", "N", "Steps between checkpoints; else about a minute.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run that was interrupted in --out.")
    ] = False,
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
    options = dict(locals())  # most have the names that the trainer gives them

    from selectivedp.errors import InputError
    from selectivedp.models import CELLS, read_config
    from selectivedp.processes import Processes
    from selectivedp.training.options import SELECTIVE
    from selectivedp.training.trainer import JFTTrainer

    if out is None and not dry_run:
        raise InputError("say where the model goes, with --out DIR")
    for name in ("file", "eval_file", "out", "screened", "epochs", "resume", "dry_run"):
        del options[name]
    options |= {
        "method": method or (SELECTIVE if model in CELLS or read_config(model) else "jft"),
        "screened_dataset": screened,
        "secret_columns": split_names(secret_columns),
        "batch_size": _per_phase(batch_size),
        "num_train_epochs": _per_phase(epochs),
        "learning_rate": _per_phase(learning_rate),
    }
    trainer = JFTTrainer(train_dataset=file, eval_dataset=eval_file, output_dir=out, **options)
    shown = trainer.dry_run() if dry_run else f"{trainer.train(resume)}\n\nSaved to {out}"
    if Processes.join().leads:
        print(shown)


def _per_phase(values: list[Any] | None) -> Any:
    return values[0] if values and len(values) == 1 else values or None
