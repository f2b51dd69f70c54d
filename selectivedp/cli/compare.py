"""`selectivedp compare`."""

from pathlib import Path
from typing import Annotated, Any

from selectivedp.cli import options
from selectivedp.cli.app import app
from selectivedp.cli.options import option, split_names

_RECIPES = (
    "Of none, jft, jft-light-noise, jft-plain, crt, dpsgd, jft-fills, jft-masks and redacted. "
    "By default the first six."
)


@app.command()
def compare(
    file: options.DataFile,
    model: options.ModelName,
    out: Annotated[Path, option("--out", "DIR", "A new or empty folder, for the table and plot.")],
    recipes: Annotated[str, option("--recipes", "A,B", _RECIPES)] = "",
    canaries: Annotated[int, option("--canaries", "N", "At each of 1 and 10 copies; 6.")] = 6,
    epsilon: options.Epsilon = 3.0,
    delta: options.Delta = None,
    eval_file: options.EvalFile = None,
    holdout: options.Holdout = 0.0,
    text_column: options.TextColumn = None,
    unit_column: options.UnitColumn = None,
    secret_columns: options.SecretColumns = "",
    detector: options.DetectorName = None,
    spans: options.SavedSpans = None,
    max_steps: options.MaxSteps = None,
    seed: options.TrainingSeed = 0,
) -> None:
    """Compare the quality, epsilon and exposure of methods. Each private run spends budget."""
    from selectivedp.training.compare import DEFAULT_RECIPES, compare

    settings: dict[str, Any] = {
        "epsilon": epsilon,
        "delta": delta,
        "holdout": holdout,
        "text_column": text_column,
        "unit_column": unit_column,
        "secret_columns": split_names(secret_columns),
        "detector": detector,
        "spans": spans,
        "max_steps": max_steps,
        "seed": seed,
        "output_dir": out,
    }
    names = split_names(recipes) or DEFAULT_RECIPES
    print(compare(model, file, eval_file, recipes=names, canaries=canaries, **settings))
    print(f"\nSaved to {out}")
