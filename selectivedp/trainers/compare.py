"""Training several recipes on the same data, to set quality against epsilon and exposure."""

import copy
import time
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch

from selectivedp.accounting import default_delta
from selectivedp.attacks import Canary, Scorer, plant_canaries, rank_canaries
from selectivedp.detect import already_run, get_detector
from selectivedp.errors import InputError
from selectivedp.files import StrPath, require_unused
from selectivedp.models import load_model
from selectivedp.options import Options
from selectivedp.processes import Processes
from selectivedp.progress import progress_bar
from selectivedp.records import Record, Source
from selectivedp.report.comparison import Comparison, Run
from selectivedp.trainers.trainer import JFTTrainer
from selectivedp.training import make_plan
from selectivedp.training.corpus import load_corpus
from selectivedp.training.detection import detect
from selectivedp.training.tasks import columns_for

RECIPES: dict[str, dict[str, Any]] = {
    "none": {"method": "none"},
    "jft": {},
    "jft-light-noise": {"first_phase": "light-noise"},
    "jft-plain": {"first_phase": "plain"},
    "jft-fills": {"first_phase": "plain", "replacement": "fills"},
    "jft-masks": {"first_phase": "plain", "replacement": "masks"},
    "crt": {"method": "crt"},
    "dpsgd": {"method": "dpsgd"},
    "redacted": {"method": "redacted", "first_phase": "plain"},
}
DEFAULT_RECIPES = ("none", "jft", "jft-light-noise", "jft-plain", "crt", "dpsgd")
_OF_A_RECIPE = {"method", "first_phase", "replacement"}
_UNFIT = {"audit", "labelled_sample", "screened_dataset", "task", "model_init_kwargs"}
_UNFIT |= {"eval_steps"}
_SHARED = {"text_column", "unit_column", "secret_columns", "holdout", "spans", "detector"}
_SHARED |= {"delta", "output_dir"}
_HOLDOUT = 0.1
_COPIES = (1, 10)


def compare(
    model: StrPath | torch.nn.Module,
    train_dataset: Source,
    eval_dataset: Source | None = None,
    tokenizer: Any = None,
    *,
    recipes: Sequence[str] | Mapping[str, Mapping[str, Any]] = DEFAULT_RECIPES,
    canaries: int = 6,
    **options: Any,
) -> Comparison:
    """Train a copy of the model with each recipe, and keep only the figures.

    All runs share one detection, one split and `canaries` missed secrets at each of 1 and 10
    copies. `options` are `JFTTrainer`'s. `output_dir` is brought up to date after each run.
    As a mapping, `recipes` gives each recipe options of its own, such as a tuned rate.
    """
    if not recipes or set(recipes) - RECIPES.keys():
        raise InputError(f"choose recipes from {', '.join(RECIPES)}")
    own = recipes if isinstance(recipes, Mapping) else {name: {} for name in recipes}
    tuned_names = {name for tuned in own.values() for name in tuned}
    if fixed := (options.keys() & _OF_A_RECIPE) | ((options.keys() | tuned_names) & _UNFIT):
        raise InputError(f"{min(fixed)} does not apply to a comparison")
    if split := tuned_names & _SHARED:
        raise InputError(f"{min(split)} is the same for all recipes; give it to compare itself")
    settings = {name: {**RECIPES[name], **tuned} for name, tuned in own.items()}
    chosen = Options.of(options)
    folder = require_unused(output) if (output := chosen.runtime.output_dir) else None
    if eval_dataset is None and not chosen.data.holdout:
        chosen = chosen.changed(holdout=_HOLDOUT)
    corpus = load_corpus(train_dataset, eval_dataset, columns_for("causal", chosen.data), chosen)
    plant = partial(plant_canaries, copies=_COPIES, count=canaries, detected=(False,))
    planted_units, planted = plant([], seed=chosen.schedule.seed)
    count = len(corpus.train) + len(planted_units)
    delta = chosen.privacy.delta or default_delta(count)
    for recipe in settings.values():  # refuse impossible settings before the first run
        make_plan(chosen.changed(**recipe), count)
    base, tokenizer = load_model(model, tokenizer)

    detector = get_detector(chosen.data.detector_spec)
    progress = partial(progress_bar, show=chosen.runtime.progress)
    units = detect(corpus.train, detector, Processes(), progress)
    records = list(chain.from_iterable([*units, *planted_units]))
    unseen = list(chain.from_iterable(corpus.unseen))
    shared = {name: value for name, value in options.items() if name not in _SHARED}
    shared |= {"detector": already_run(detector), "delta": delta}

    runs: list[Run] = []
    for name, recipe in settings.items():
        trainer = JFTTrainer(copy.deepcopy(base), records, None, tokenizer, **shared | recipe)
        if not runs:
            runs.append(Run("untouched", *_measure(trainer, unseen, planted), None, 0.0))
        start = time.perf_counter()
        privacy = trainer.train().privacy
        seconds = time.perf_counter() - start
        runs.append(Run(name, *_measure(trainer, unseen, planted), privacy, seconds))
        if folder is not None:
            Comparison(tuple(runs)).save(folder)
    return Comparison(tuple(runs))


def _measure(
    trainer: JFTTrainer, unseen: list[Record], canaries: list[Canary]
) -> tuple[float, dict[int, list[float]]]:
    ranks = rank_canaries(Scorer(trainer.model, trainer.tokenizer), canaries)
    exposure = {n: [rank.bits for rank in ranks if rank.canary.copies == n] for n in _COPIES}
    return trainer.evaluate(unseen)["perplexity"], exposure
