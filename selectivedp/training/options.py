"""The settings of a training run, checked before any work starts."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from os import PathLike
from typing import Any

from selectivedp.accounting import Mechanism, check_delta, check_epsilon
from selectivedp.detect import DetectorSpec
from selectivedp.errors import InputError
from selectivedp.files import StrPath
from selectivedp.records import Source

SELECTIVE = "selective-dpsgd"
METHODS = ("jft", SELECTIVE, "crt", "dpsgd", "redacted", "none")
FIRST_PHASES = ("screened", "light-noise", "plain", "subset")
REPLACEMENTS = ("auto", "fills", "fakes", "masks")
TASKS = ("causal", "chat", "classification", "seq2seq")
RECURRENT_SIZES = ("hidden_size", "num_layers", "vocab_size", "tie_embeddings")
PER_PHASE = ("batch_size", "num_train_epochs", "learning_rate")

_HAVE_FIRST_PHASE = ("jft", SELECTIVE, "redacted")
_FREE_TO_CHANGE = ("output_dir", "save_steps", "bf16", "progress", "gradient_checkpointing")
_NOT_SETTINGS = ("screened_dataset", "labelled_sample", "detector", "spans")
_TYPES: dict[str, tuple[Any, str]] = {
    name: (kind, noun)
    for kind, noun, names in (
        (bool, "True or False", "audit bf16 gradient_checkpointing progress secure_noise"),
        (bool, "True or False", "tie_embeddings train_embeddings"),
        (str, "a column's name", "label_column pair_column target_column text_column unit_column"),
        (Real, "a number", "holdout missed_amplified_epsilon missed_epsilon pretrained_share"),
        (Integral, "a whole number", "seed"),
        (Collection, "a list", "secret_columns spent"),
        (str | PathLike, "a path", "output_dir spans"),
    )
    for name in names.split()
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Options:
    """`JFTTrainer`'s keyword arguments; docs/training.md describes each."""

    method: str = "jft"
    epsilon: float = 3.0
    delta: float | None = None
    first_phase: str | None = None
    screened_dataset: Source | None = None
    missed_epsilon: float | None = None
    missed_amplified_epsilon: float | None = None
    state: str | None = None
    secure_noise: bool = False
    spent: Sequence[Mechanism] = ()

    task: str | None = None
    label_column: str | None = None
    pair_column: str | None = None
    target_column: str | None = None
    text_column: str | None = None
    unit_column: str | None = None
    secret_columns: Sequence[str] = ()
    holdout: float = 0.0
    max_length: int | None = None

    detector: DetectorSpec | None = None
    spans: StrPath | None = None
    replacement: str = "auto"
    labelled_sample: Source | None = None
    miss_rate: float | None = None

    # One number for every phase, or one for each, where None is the default.
    batch_size: int | Sequence[int | None] | None = None
    num_train_epochs: float | Sequence[float | None] | None = None
    learning_rate: float | Sequence[float | None] | None = None
    max_steps: int | None = None
    max_grad_norm: float = 1.0
    train_embeddings: bool | None = None
    pretrained_share: float | None = None
    seed: int = 0

    lora_rank: int | None = None
    gradient_checkpointing: bool = False
    hidden_size: int | None = None
    num_layers: int | None = None
    vocab_size: int | None = None
    tie_embeddings: bool | None = None

    audit: bool = False
    output_dir: StrPath | None = None
    save_steps: int | None = None
    bf16: bool | None = None
    progress: bool = True

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """From keyword arguments; an unknown one is refused with the name that it may mean."""
        known = [field.name for field in fields(cls)]
        for name in (name for name in given if name not in known):
            near = [each for each in known if name.endswith(each) or each.endswith(f"_{name}")]
            near += get_close_matches(name, known)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise InputError(f"there is no option {name}{hint}")
        return cls(**given)

    def __post_init__(self) -> None:
        self._check_types()
        _check_choice("method", self.method, METHODS)
        _check_choice("replacement", self.replacement, REPLACEMENTS)
        if self.first_phase is not None:
            _check_choice("first_phase", self.first_phase, FIRST_PHASES)
            if self.method not in _HAVE_FIRST_PHASE:
                raise InputError(f"first_phase does not apply to the method {self.method}")
        if (self.first_phase == "subset") != (self.screened_dataset is not None):
            raise InputError("the first phase subset and screened_dataset go together")
        if self.screened_dataset is not None and self.spans is not None and not self.detector:
            raise InputError("spans cover only the training data; name a detector for the subset")
        check_epsilon(self.epsilon)
        if self.delta is not None:
            check_delta(self.delta)
        if not all(isinstance(entry, Mechanism) for entry in self.spent):
            raise InputError("spent takes ledger entries, such as another run's privacy.phases")
        self._check_missed_target()
        self._check_state()
        if self.task is not None:
            _check_choice("task", self.task, TASKS)
        counts = ("batch_size", "max_steps", "max_length", "save_steps", "lora_rank")
        for name in (*counts, "hidden_size", "num_layers", "vocab_size"):
            _check_positive(name, getattr(self, name), Integral)
        for name in ("num_train_epochs", "learning_rate", "miss_rate"):
            _check_positive(name, getattr(self, name), Real)
        _check_positive("max_grad_norm", self.max_grad_norm or 0, Real)
        if self.pretrained_share is not None and not 0 <= self.pretrained_share < 1:
            raise InputError(f"pretrained_share is from 0 to below 1, not {self.pretrained_share}")
        if self.miss_rate is not None and self.miss_rate > 1:
            raise InputError(f"miss_rate is a share of at most 1, not {self.miss_rate}")
        if self.miss_rate is not None and self.labelled_sample is not None:
            raise InputError("give either miss_rate or labelled_sample, not both")
        if self.labelled_sample is not None and self.detector_spec == "supplied":
            raise InputError(
                "labelled_sample has no detector to measure; name one, or give miss_rate"
            )

    @property
    def detector_spec(self) -> DetectorSpec:
        """Saved spans stand in for detection, unless a detector is named too."""
        return self.detector or ("default" if self.spans is None else "supplied")

    @property
    def missed_target(self) -> float | None:
        return self.missed_epsilon or self.missed_amplified_epsilon

    def fixed(self) -> dict[str, str]:
        """The settings that a resumed run must repeat. Data is left out, and so are paths."""

        def plain(value: object) -> str:
            if isinstance(value, Real) and not isinstance(value, bool):
                return f"{float(value):.15g}"
            return ",".join(map(plain, value)) if isinstance(value, list | tuple) else str(value)

        names = (name for name in vars(self) if name not in (*_FREE_TO_CHANGE, *_NOT_SETTINGS))
        return {name: plain(getattr(self, name)) for name in names}

    def _check_types(self) -> None:
        for name, (kind, noun) in _TYPES.items():
            value = getattr(self, name)
            if not (isinstance(value, kind) or (value is None and getattr(Options, name) is None)):
                raise InputError(f"{name} must be {noun}, not {type(value).__name__}")
        if not -(2**63) <= self.seed < 2**63:
            raise InputError("seed must fit in 64 bits")
        object.__setattr__(self, "seed", int(self.seed))  # `random` takes no NumPy integer

    def _check_state(self) -> None:
        if self.state is None:
            return
        _check_choice("state", self.state, ("free", "noised"))
        if self.method != SELECTIVE:
            raise InputError(f"state applies only to the method {SELECTIVE}")
        noise_free = self.first_phase in (None, "screened", "plain") and not self.missed_target
        if self.state == "noised" and not noise_free:
            raise InputError("a noised state needs the first phase screened or plain")

    def _check_missed_target(self) -> None:
        amplified = self.missed_amplified_epsilon
        targets = [target for target in (self.missed_epsilon, amplified) if target is not None]
        if not targets:
            return
        check_epsilon(targets[0])
        if len(targets) > 1:
            raise InputError("give either missed_epsilon or missed_amplified_epsilon, not both")
        if self.method not in _HAVE_FIRST_PHASE or self.first_phase is not None:
            raise InputError(
                "a target for missed secrets sets the first phase's noise, "
                "so it needs a method that has one, and no first_phase"
            )
        if amplified is not None and self.miss_rate is None and self.labelled_sample is None:
            raise InputError("missed_amplified_epsilon needs labelled_sample or miss_rate")


def _check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _check_positive(name: str, value: object, kind: type) -> None:
    per_phase = isinstance(value, list | tuple) and name in PER_PHASE
    for number in value if per_phase else [value]:  # type: ignore[attr-defined]
        if number is None:
            continue
        if isinstance(number, bool) or not (isinstance(number, kind) and 0 < number < math.inf):  # type: ignore[operator]
            noun = "whole number" if kind is Integral else "number"
            raise InputError(f"{name} must be a positive {noun}, not {value!r}")
