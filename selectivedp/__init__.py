"""Fine-tune language models with differential privacy for the secrets in the text."""

import importlib
from typing import TYPE_CHECKING, Any

from selectivedp.errors import DetectionError, InputError, SelectiveDPError, UnsupportedModelError
from selectivedp.spans import Span

if TYPE_CHECKING:
    from selectivedp.report import PrivacyReport
    from selectivedp.training.compare import compare
    from selectivedp.training.trainer import JFTTrainer, TrainResult

__all__ = [
    "DetectionError",
    "InputError",
    "JFTTrainer",
    "PrivacyReport",
    "SelectiveDPError",
    "Span",
    "TrainResult",
    "UnsupportedModelError",
    "compare",
]

_LAZY = {
    "JFTTrainer": "selectivedp.training.trainer",
    "TrainResult": "selectivedp.training.trainer",
    "compare": "selectivedp.training.compare",
    "PrivacyReport": "selectivedp.report",
}


def __getattr__(name: str) -> Any:
    """Load torch and transformers only when a name needs them."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
