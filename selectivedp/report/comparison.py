"""The table and plot that set recipes side by side."""

import math
import textwrap
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from selectivedp.accounting import epsilon, round_up
from selectivedp.files import StrPath, atomic_path, write_text
from selectivedp.report.privacy import PrivacyReport
from selectivedp.versioned import write_json

FORMAT_VERSION = 1
_COLOURS = ("#009e73", "#d55e00")
_FIGURES = ("detected_swap", "detected", "missed")


@dataclass(frozen=True)
class Run:
    """`exposure` holds each canary's bits, by its copies. The untouched model has no `privacy`."""

    recipe: str
    perplexity: float
    exposure: dict[int, list[float]]
    privacy: PrivacyReport | None
    seconds: float


@dataclass(frozen=True)
class Comparison:
    """The untouched model, then each recipe. `str(comparison)` is a Markdown table."""

    runs: tuple[Run, ...]

    def gain_kept(self, run: Run) -> float | None:
        """A run's share of what training without privacy gains in log perplexity."""
        start = self.runs[0].perplexity
        best = next((each.perplexity for each in self.runs if each.recipe == "none"), start)
        return math.log(start / run.perplexity) / math.log(start / best) if best < start else None

    def total_epsilon(self) -> float:
        """`detected_swap` of all the private runs together, and of the model's earlier training."""
        reports = [run.privacy for run in self.runs if run.privacy and run.recipe != "none"]
        if not reports:
            return 0.0
        phases = [phase for report in reports for phase in report.phases[report.earlier_phases :]]
        phases += reports[0].phases[: reports[0].earlier_phases]
        return epsilon([p for p in phases if p.sees == "original"], reports[0].delta, swap=True)

    def to_dict(self) -> dict[str, Any]:
        runs = [
            vars(run)
            | {
                "perplexity": run.perplexity if math.isfinite(run.perplexity) else None,
                "privacy": run.privacy.to_dict() if run.privacy else None,
            }
            for run in self.runs
        ]
        return {"format_version": FORMAT_VERSION, "runs": runs}

    def save(self, folder: StrPath) -> None:
        """Write compare.json, compare.md and compare.png."""
        write_json(Path(folder, "compare.json"), FORMAT_VERSION, self.to_dict())
        write_text(Path(folder, "compare.md"), f"{self}\n\n![The recipes compared](compare.png)\n")
        with atomic_path(Path(folder, "compare.png")) as draft:
            self._plot().savefig(draft, format="png", dpi=150)

    def _plot(self) -> Figure:
        figure = Figure(figsize=(9, 1.3 + 0.45 * len(self.runs)), layout="constrained")
        quality, exposure = figure.subplots(1, 2, sharey=True)
        names = [
            f"{run.recipe} (epsilon {_epsilons(run)[0]})" if run.privacy else run.recipe
            for run in self.runs
        ]
        bars = quality.barh(names, [run.perplexity for run in self.runs], 0.6, color="#0072b2")
        quality.bar_label(bars, fmt="%.2f", padding=3)
        quality.set(xlabel="Held-out perplexity", xmargin=0.15)
        quality.invert_yaxis()
        for copies, marker, colour in zip(self.runs[0].exposure, "o^", _COLOURS, strict=True):
            means = [fmean(run.exposure[copies]) for run in self.runs]
            exposure.plot(means, names, marker, color=colour, label=f"x{copies}", clip_on=False)
        exposure.axvline(1 / math.log(2), color="grey", linestyle=":", label="chance")
        exposure.set(xlabel="Exposure of missed secrets (bits)", xlim=(0, 10))
        figure.legend(loc="outside upper right", ncols=3, frameon=False)
        for axes in (quality, exposure):
            axes.spines[["top", "right"]].set_visible(False)
        return figure

    def __str__(self) -> str:
        exposures = [f"Exposure x{copies}" for copies in self.runs[0].exposure]
        rows = [["Recipe", "Perplexity", "Gain kept", *_FIGURES, *exposures, "Minutes"]]
        for run in self.runs:
            gain = self.gain_kept(run)
            quality = [f"{run.perplexity:.2f}", "-" if gain is None else f"{gain:.0%}"]
            bits = [f"{fmean(each):.1f}" for each in run.exposure.values()]
            rows.append([run.recipe, *quality, *_epsilons(run), *bits, f"{run.seconds / 60:.1f}"])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        table = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
        notes = (
            "Exposure is the mean, in bits, over planted secrets that the detector never sees: "
            "1.4 is chance and 10 is memorised. An epsilon of none means no guarantee.",
            "Each private run spends budget: together, the private runs here have detected_swap "
            f"{_figure(self.total_epsilon())}. These figures carry no noise, so publishing them, "
            "or choosing a recipe by them, is outside every guarantee.",
        )
        return "\n\n".join([table, *(textwrap.fill(note, 100) for note in notes)])


def _epsilons(run: Run) -> list[str]:
    return [_figure(getattr(run.privacy.epsilon, n)) if run.privacy else "-" for n in _FIGURES]


def _figure(value: float | None) -> str:
    return "none" if value is None or math.isinf(value) else round_up(value)
