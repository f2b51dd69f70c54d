"""What a run would do, guarantee and cost."""

import random
import time
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import accumulate, chain

from selectivedp.accounting import Ledger
from selectivedp.encoding import Example
from selectivedp.engine import Engine, Privacy
from selectivedp.progress import duration
from selectivedp.redact import masked_share
from selectivedp.report import PrivacyReport, wording
from selectivedp.training.job import Job
from selectivedp.training.phases import Phase, mechanisms
from selectivedp.training.views import View

_SAMPLE = 200  # units
_TIMED_TOKENS = 1024


@dataclass(frozen=True)
class DryRun:
    """`masked_share` (None if nothing is detected) and `seconds` are estimated from a sample."""

    privacy: PrivacyReport
    masked_share: float | None
    seconds: float

    def __str__(self) -> str:
        lines = [f"Units: {self.privacy.units:,}"]
        if self.masked_share is not None:
            lines.append(f"Masked: {self.masked_share:.1%} of words, a secret counting as one")
        lines += [
            ", ".join(f"{heading}: {value}" for heading, value in row.items())
            for row in wording.phase_rows(self.privacy)
        ]
        lines += [f"Epsilon, {name}: {value}" for name, value, _ in wording.figures(self.privacy)]
        if self.privacy.miss_rate is not None:
            lines.append("What rests on the miss rate is estimated from a sample of the units.")
        lines += [f"Delta: {self.privacy.delta:g}", f"Estimated time: {duration(self.seconds)}"]
        return "\n".join(lines)


def dry_run(job: Job) -> DryRun:
    """Detect, prepare and time a sample of the units, and plan for them all."""
    units = job.corpus.train
    chosen = random.Random(job.options.seed).sample(range(len(units)), min(len(units), _SAMPLE))
    start = time.perf_counter()
    sample = job.detected([units[index] for index in chosen])
    seconds = time.perf_counter() - start
    misses, count = job.misses(sample), len(job.planted(units, 0)[0])
    phases = job.plan(count, misses.rate)
    start = time.perf_counter()
    whole = [replace(phase, batch_size=len(sample)) for phase in phases]
    views = job.views(sample, whole)
    reached = min(1.0, phases[0].mechanism.steps * phases[0].mechanism.sample_rate)
    seconds = (seconds + reached * (time.perf_counter() - start)) * count / len(sample)
    for phase, view in zip(phases, views, strict=True):
        unseen = len(job.corpus.unseen) / len(phases)
        seconds += _phase_seconds(job.engine(phase), view, phase, unseen) / job.processes.count
    earlier = job.earlier()
    privacy = job.report(Ledger([*earlier, *mechanisms(phases)]), len(earlier), count, misses)
    share = masked_share(chain.from_iterable(sample)) if job.redacts else None
    return DryRun(privacy, share, seconds)


def _phase_seconds(engine: Engine, sample: View, phase: Phase, unseen: float) -> float:
    """Extrapolate from the gradient of a few of the sample's units, which is thrown away."""
    units = sample.batch(range(len(sample.units)))
    sizes = list(accumulate(sum(len(each["input_ids"]) for each in unit) for unit in units))
    limit = _TIMED_TOKENS * (16 if engine.device.type == "cuda" else 1)
    count = min(bisect_left(sizes, limit) + 1, len(units))
    privacy = Privacy(1.0, 1.0) if phase.mechanism.noise_multiplier else None

    def timed(batch: list[list[Example]]) -> float:
        start = time.perf_counter()
        float(next(iter(engine.gradient(batch, 1.0, privacy).values())).sum())
        return time.perf_counter() - start

    batch = [unit[:8] for unit in units[:count]]  # a unit can be a whole book
    tokens = sum(len(example["input_ids"]) for unit in batch for example in unit)
    timed([batch[0][:1]])
    per_step = timed([])
    per_unit = max(timed(batch) - per_step, 0) / max(tokens, 1) * sizes[-1] / len(units)
    training = phase.mechanism.steps * (per_step + phase.batch_size * per_unit)
    return training + 2 * unseen * per_unit / 3  # a forward pass is a third of a step
