"""Replacing secrets, so that what is left does not depend on their values."""

from selectivedp.redact.fakes import Fakes
from selectivedp.redact.files import redact_file
from selectivedp.redact.view import Masks, Replacer, masked_share, redact_unit

__all__ = ["Fakes", "Masks", "Replacer", "masked_share", "redact_file", "redact_unit"]
