"""Turning records into the examples that each kind of model trains on."""

from selectivedp.encoding.base import (
    DEFAULT_MAX_LENGTH,
    BaseEncoder,
    Example,
    Ranges,
    Targets,
    common_prefix,
)
from selectivedp.encoding.causal import Encoder, replies
from selectivedp.encoding.paired import ClassEncoder, Seq2SeqEncoder

__all__ = [
    "DEFAULT_MAX_LENGTH",
    "BaseEncoder",
    "ClassEncoder",
    "Encoder",
    "Example",
    "Ranges",
    "Seq2SeqEncoder",
    "Targets",
    "common_prefix",
    "replies",
]
