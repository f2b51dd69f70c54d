"""The model card, README.md."""

import json
import re
from collections.abc import Mapping, Sequence

from selectivedp.accounting import Guarantee
from selectivedp.report import wording

# An underscore within a word is not markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def model_card(report: Guarantee) -> str:
    """Markdown, with the metadata that a model hub reads."""
    private = report.epsilon.detected_swap is not None
    metadata = {
        "library_name": "transformers",
        "base_model": report.base_model,
        "tags": ["selectivedp", "differential-privacy"] if private else ["selectivedp"],
    }
    front = [f"{key}: {json.dumps(value)}" for key, value in metadata.items() if value]
    figures = [
        {"Figure": name, "Epsilon": value, "Compares": meaning}
        for name, value, meaning in wording.figures(report)
    ]
    settings = {
        "Method": report.method,
        "Detector": report.detector,
        "Secrets replaced by": report.replacement,
        "Source of noise": report.noise_source if private else None,
    }
    blocks = [
        "\n".join(["---", *front, "---"]),
        f"# {_text(report.base_model or 'A local model')}, fine-tuned with selectivedp",
        "## Privacy",
        f"**{_text(wording.headline(report))}**",
        _table(figures),
        *(f"**{title}.** {_text(text)}" for title, text in wording.sections(report)),
        "## Training",
        _table([{key: value for key, value in settings.items() if value}]),
        _table(wording.phase_rows(report)),
        "`privacy.json` holds these figures unrounded, with all that is needed to recompute them.",
    ]
    if report.evaluation:
        measured = {
            name.replace("_", " ").capitalize(): _number(value)
            for name, value in report.evaluation.items()
        }
        blocks += ["## Evaluation", _table([measured])]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _number(value: object) -> str:
    if value is None:
        return "n/a"
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def _table(rows: Sequence[Mapping[str, str]]) -> str:
    if not rows:
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(map(_text, line))} |" for line in lines)


def _text(text: str) -> str:
    """Plain text as one line of Markdown that shows just that."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
