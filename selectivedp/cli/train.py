"""`selectivedp train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from selectivedp.cli.app import app
from selectivedp.cli.flags import with_flags
from selectivedp.cli.options import DATA_ARGUMENT, EvalFile, option
from selectivedp.errors import InputError
from selectivedp.options import read_config_file


@app.command()
@with_flags()
def train(
    file: Annotated[list[Path] | None, DATA_ARGUMENT] = None,
    model: Annotated[
        str | None, option("--model", "NAME", "A hub name, a folder, lstm or gru.")
    ] = None,
    config: Annotated[
        Path | None, option("--config", "RUN.yaml", "Options by their Python names; flags win.")
    ] = None,
    eval_file: EvalFile = None,
    tokenizer: Annotated[
        str | None, option("--tokenizer", "NAME", "A public one, in place of the model's.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run that was interrupted in --out.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show units, epsilons, time and memory, and stop.")
    ] = False,
    **options: Any,
) -> None:
    """Fine-tune a model privately, and write it with its guarantee.

    The default method is jft, and for lstm and gru selective-dpsgd.
    """
    named = {
        "train_dataset": file or None,
        "model": model,
        "eval_dataset": eval_file,
        "tokenizer": tokenizer,
    }
    given = read_config_file(config) if config else {}
    given |= options | {name: value for name, value in named.items() if value is not None}
    if "train_dataset" not in given:
        raise InputError("name the FILE to train on")
    if "model" not in given:
        raise InputError("name the model, with --model NAME")
    if "output_dir" not in given and not dry_run:
        raise InputError("say where the model goes, with --out DIR")

    from selectivedp import JFTTrainer, SelectiveDPSGDTrainer
    from selectivedp.processes import Processes
    from selectivedp.training.tasks import is_recurrent_source

    trainer = (SelectiveDPSGDTrainer if is_recurrent_source(given["model"]) else JFTTrainer)(
        **given
    )
    if dry_run:
        shown = str(trainer.dry_run())
    else:
        shown = f"{trainer.train(resume)}\n\nSaved to {given['output_dir']}"
    if Processes.join().leads:
        print(shown)
