"""Fine-tune language models with differential privacy for the secrets in the text."""

import importlib
from typing import TYPE_CHECKING, Any

from selectivedp.errors import DetectionError, InputError, SelectiveDPError, UnsupportedModelError
from selectivedp.spans import Span

if TYPE_CHECKING:
    from selectivedp.recurrent import RecurrentLM
    from selectivedp.report import PrivacyReport
    from selectivedp.training.compare import compare
    from selectivedp.training.result import TrainResult
    from selectivedp.training.trainer import JFTTrainer, SelectiveDPSGDTrainer

__all__ = [
    "DetectionError",
    "InputError",
    "JFTTrainer",
    "PrivacyReport",
    "RecurrentLM",
    "SelectiveDPError",
    "SelectiveDPSGDTrainer",
    "Span",
    "TrainResult",
    "UnsupportedModelError",
    "compare",
]

_LAZY = {
    "JFTTrainer": "selectivedp.training.trainer",
    "SelectiveDPSGDTrainer": "selectivedp.training.trainer",
    "TrainResult": "selectivedp.training.result",
    "RecurrentLM": "selectivedp.recurrent",
    "compare": "selectivedp.training.compare",
    "PrivacyReport": "selectivedp.report",
}


def __getattr__(name: str) -> Any:
    """Load torch and transformers only when a name needs them."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
