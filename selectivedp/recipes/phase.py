"""What a recipe is, and the phases that it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from selectivedp.models import ModelFacts
from selectivedp.options import PrivacyOptions
from selectivedp.recipes.losses import CrossEntropy, Loss
from selectivedp.recipes.noise import NoiseRule
from selectivedp.views import View


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How a phase is stepped. The user's options come first, and None leaves the usual default.

    Attributes:
        pretrained_share: The share of the starting weights that is mixed back in after the first
            stage. Only the first phase's counts.
        alternates: Whether its steps alternate with the previous phase's, in one stage.
        window: The part of the stage's time over which its steps are spread.
    """

    batch_size: int | None = None
    num_train_epochs: float | None = None
    learning_rate: float | None = None
    train_embeddings: bool | None = None
    pretrained_share: float | None = None
    alternates: bool = False
    window: tuple[float, float] = (0.0, 1.0)


@dataclass(frozen=True)
class Releases:
    """Noised values that a noise-free phase computes from secrets, and its loss then reads.

    There are at most `per_visit` each time that a unit is in a batch. Their noise is such that,
    taken alone, they would cost `epsilon_share` of the run's epsilon.
    """

    name: str
    per_visit: int
    epsilon_share: float


@dataclass(frozen=True)
class Teachers:
    """Two copies of the model, each trained on half of a phase's units before its first step.

    They follow the phase's schedule. The phase's loss gets them with its view, as `Taught`.

    Attributes:
        epoch_share: The share of the phase's epochs that they train for, though never less than
            one epoch if it has that. By default half for a transformer that writes text; else all.
        pretrained_share: The share of their starting weights that is then mixed back in; by
            default as much as when a model learns the view directly.
    """

    epoch_share: float | None = None
    pretrained_share: float | None = None


@dataclass(frozen=True)
class Phase:
    """One way of learning from the units, and one entry in the ledger.

    Attributes:
        name: What the ledger and the report call it.
        view: What it sees of each unit.
        noise: Its mechanism. With a rule such as `for_epsilon`, batches are Poisson samples, and
            each unit is clipped and the sum noised. With None there is none of that.
        loss: What it minimises.
    """

    name: str
    view: View
    noise: NoiseRule | None
    loss: Loss = field(default_factory=CrossEntropy)
    schedule: Schedule = field(default_factory=Schedule)
    releases: Releases | None = None
    teachers: Teachers | None = None


@dataclass(frozen=True)
class Recipe:
    """A training method. Give one to a trainer as `method`.

    The guarantee is computed from the phases' views and noise, whatever the recipe intended.

    Attributes:
        name: What the report calls the method.
        phases: From the privacy options and public facts of the model to the phases, in order.
        honours: Which it reads of the options that only some methods have: `first_phase`,
            `missed_epsilon`, `missed_amplified_epsilon` and `state`. The others are refused.

    Examples:
        >>> from selectivedp.options import Options
        >>> from selectivedp.recipes import for_epsilon
        >>> from selectivedp.training import make_plan
        >>> from selectivedp.views import Original, Redacted
        >>> def phases(options, model):
        ...     warm_up = Phase("warm-up", Redacted(), None)
        ...     return [warm_up, Phase("private", Original(), for_epsilon)]
        >>> plan = make_plan(Options.of({"method": Recipe("mine", phases)}), units=1000)
        >>> [(entry.name, entry.sees, entry.noise_multiplier > 0) for entry in plan.mechanisms]
        [('warm-up', 'redacted', False), ('private', 'original', True)]
    """

    name: str
    phases: Callable[[PrivacyOptions, ModelFacts], Sequence[Phase]]
    honours: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name
