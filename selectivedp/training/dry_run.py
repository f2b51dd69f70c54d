"""What a run would do, guarantee and cost."""

import time
from dataclasses import dataclass

from selectivedp.engine import Engine, Privacy
from selectivedp.progress import duration
from selectivedp.report import PrivacyReport, wording
from selectivedp.training.phases import Phase
from selectivedp.training.views import View

SAMPLE_UNITS = 200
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


def phase_seconds(engine: Engine, sample: View, phase: Phase, unseen: float) -> float:
    """Extrapolate from a batch of blank examples as long as the sample's. No weight changes."""
    examples = [example for unit in sample.batch(range(len(sample.units))) for example in unit]
    if not examples:
        return 0.0
    tokens = sum(len(example["input_ids"]) for example in examples)
    blank = [sample.encoder.end_id] * round(tokens / len(examples))
    count = max(1, _TIMED_TOKENS * (16 if engine.device.type == "cuda" else 1) // len(blank))

    privacy = Privacy(1.0, 1.0) if phase.mechanism.noise_multiplier else None

    def timed(units: int) -> float:
        start = time.perf_counter()
        batch = [[{"input_ids": blank, "labels": blank}]] * units
        float(next(iter(engine.gradient(batch, 1.0, privacy).values())).sum())
        return time.perf_counter() - start

    timed(1)
    per_step = timed(0)
    per_unit = max(timed(count) - per_step, 0) / count * len(examples) / len(sample.units)
    training = phase.mechanism.steps * (per_step + phase.batch_size * per_unit)
    return training + 2 * unseen * per_unit / 3  # a forward pass is a third of a step
