"""Errors that a user can act on. Each message is one line and never quotes the user's text."""


class SelectiveDPError(Exception):
    """Base of every error that the command line prints as one line."""


class InputError(SelectiveDPError, ValueError):
    """A file, a record or an option is unusable."""


class DetectionError(SelectiveDPError, RuntimeError):
    """A detector could not examine all of a text, so none of it is passed on."""


class UnsupportedModelError(SelectiveDPError, ValueError):
    """A model cannot be trained with a privacy guarantee."""
