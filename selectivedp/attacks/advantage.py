"""An attack's advantage, and its confidence bounds.

The advantage is the share of an attacker's failures on never-seen secrets that training removes:
0 if it fails as often on training secrets, and 1 if it never fails on them. A model that has
memorised a share of its secrets, and knows nothing of the rest, has that share as its advantage.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from selectivedp.attacks.stats import Estimate

PASS_LEVEL = 0.35  # a pass rules out any larger advantage
# Training without noise keeps a trace of an ordinary sentence. Up to this, that is no leak.
TOLERATED_FOR_SENTENCES = 0.1  # an advantage, which is an AUC of 0.55
CONFIDENCE = 0.99  # of the high end of every advantage
CONTROL_ALPHA = 0.0005  # how often one control fails although nothing is wrong


class Failures(NamedTuple):
    """How often an attack fails on a side with this many `units`.

    `adjusted` is the rate after adding one success and one failure, as Agresti and Caffo do, so
    that small samples and rare events do not look certain. `variance` is that of `adjusted`.
    """

    observed: float
    adjusted: float
    variance: float
    units: float

    @classmethod
    def of(cls, successes: ArrayLike) -> "Failures":
        """From the success of each independent unit, which is between 0 and 1."""
        failures = 1 - np.asarray(successes, float)
        padded = np.append(failures, [0.0, 1.0])
        variance = padded.var(ddof=1) / len(padded)
        return cls(float(failures.mean()), float(padded.mean()), float(variance), len(failures))

    @property
    def degrees_of_freedom(self) -> float:
        return self.units + 1

    def with_one_more(self, failure: float) -> "Failures":
        """Adjusted in one direction only, by a unit that fails (1) or succeeds (0)."""
        return self._replace(adjusted=self.observed + (failure - self.observed) / (self.units + 1))

    def upper_bound(self, alpha: float) -> float:
        """A rate that the true one exceeds with probability `alpha`."""
        margin = special.stdtrit(self.degrees_of_freedom, 1 - alpha) * math.sqrt(self.variance)
        return min(1.0, self.adjusted + float(margin))


GUESSING = Failures(observed=0.5, adjusted=0.5, variance=0.0, units=math.inf)


def estimate_advantage(trained: Failures, control: Failures, alpha: float) -> Estimate:
    """The advantage on `trained` secrets over `control` ones, with Fieller's interval.

    The low end is too high with probability `alpha`, and the high end too low with at most
    1 - `CONFIDENCE`. For the high end each side gains one unit that suggests a leak, as in a
    Clopper-Pearson bound, which keeps it valid for skewed rates. It also takes no credit for
    failing more often than on the control, so luck cannot make a small sample look conclusive.
    """
    if control.observed:
        value = max(-1.0, 1 - trained.observed / control.observed)
    else:
        value = -1.0 if trained.observed else 0.0
    low = _bound(trained, control, 1 - alpha)
    no_worse = trained._replace(observed=min(trained.observed, control.observed))
    high = _bound(no_worse.with_one_more(0), control.with_one_more(1), 1 - CONFIDENCE)
    return Estimate(value, min(low, value), max(high, value))


def is_ahead(first: Failures, second: Failures) -> bool:
    """Whether the attack fails less often on `first`, beyond what a control allows for chance."""
    return _bound(first, second, 1 - CONTROL_ALPHA) > 0


def _bound(trained: Failures, control: Failures, quantile: float) -> float:
    """The advantage, from -1 to 1, that is at the edge of what Welch's t-test rejects."""

    def slack(advantage: float) -> float:
        ratio = 1 - advantage
        scaled = ratio**2 * control.variance
        variance = trained.variance + scaled
        freedom = variance**2 / (
            trained.variance**2 / trained.degrees_of_freedom
            + scaled**2 / control.degrees_of_freedom
        )
        margin = special.stdtrit(freedom, quantile) * math.sqrt(variance)
        return trained.adjusted - ratio * control.adjusted + margin

    if slack(1.0) <= 0:
        return 1.0
    if slack(-1.0) >= 0:
        return -1.0
    return float(optimize.brentq(slack, -1.0, 1.0))
