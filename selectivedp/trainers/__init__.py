"""The trainers, which put the steps of a run together, and the last step: saving."""

from selectivedp.trainers.result import DryRun, TrainResult
from selectivedp.trainers.saving import save
from selectivedp.trainers.trainer import JFTTrainer, SelectiveDPSGDTrainer

__all__ = ["DryRun", "JFTTrainer", "SelectiveDPSGDTrainer", "TrainResult", "save"]
