"""The settings of a training run. Python keywords, flags and config files all derive from these."""

from selectivedp.options.config_file import read_config_file
from selectivedp.options.fields import Declared
from selectivedp.options.groups import (
    DataOptions,
    ModelOptions,
    PrivacyOptions,
    RuntimeOptions,
    ScheduleOptions,
)
from selectivedp.options.run import DECLARED, Options

__all__ = [
    "DECLARED",
    "DataOptions",
    "Declared",
    "ModelOptions",
    "Options",
    "PrivacyOptions",
    "RuntimeOptions",
    "ScheduleOptions",
    "read_config_file",
]
