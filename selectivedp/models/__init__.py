"""Loading, precision, placement, adapters, decoding and saving of models."""

from selectivedp.models.decoder import Decoder, Output
from selectivedp.models.devices import autocast, default_device, has_fast_bf16
from selectivedp.models.generation import Choice, generate
from selectivedp.models.inference import centred_copy, for_inference
from selectivedp.models.ledger import model_ledger, set_model_ledger
from selectivedp.models.loading import (
    from_pretrained,
    load_model,
    max_length_of,
    public_tokenizer,
    quiet_transformers,
)
from selectivedp.models.recurrent import CELLS, RecurrentLM, is_recurrent, read_config
from selectivedp.models.weights import cpu_copy, embedding_weights

__all__ = [
    "CELLS",
    "Choice",
    "Decoder",
    "Output",
    "RecurrentLM",
    "autocast",
    "centred_copy",
    "cpu_copy",
    "default_device",
    "embedding_weights",
    "for_inference",
    "from_pretrained",
    "generate",
    "has_fast_bf16",
    "is_recurrent",
    "load_model",
    "max_length_of",
    "model_ledger",
    "public_tokenizer",
    "quiet_transformers",
    "read_config",
    "set_model_ledger",
]
