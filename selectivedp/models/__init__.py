"""Loading, precision, placement, adapters, decoding and saving of models."""

from selectivedp.models.adapters import base_of, has_adapter
from selectivedp.models.decoder import Decoder, Output
from selectivedp.models.devices import autocast, default_device, has_fast_bf16
from selectivedp.models.facts import ModelFacts
from selectivedp.models.generation import Choice, generate
from selectivedp.models.inference import centred_copy, for_inference
from selectivedp.models.ledger import model_ledger, set_model_ledger
from selectivedp.models.loading import load_model, max_length_of, public_tokenizer
from selectivedp.models.placement import engine_for, place
from selectivedp.models.pretrained import from_pretrained, quiet_transformers
from selectivedp.models.recurrent import CELLS, RecurrentLM, is_recurrent, read_config
from selectivedp.models.saving import plain_model, save_model, stop_at
from selectivedp.models.weights import cpu_copy, embedding_weights, sharing_copy, trainable_weights

__all__ = [
    "CELLS",
    "Choice",
    "Decoder",
    "ModelFacts",
    "Output",
    "RecurrentLM",
    "autocast",
    "base_of",
    "centred_copy",
    "cpu_copy",
    "default_device",
    "embedding_weights",
    "engine_for",
    "for_inference",
    "from_pretrained",
    "generate",
    "has_adapter",
    "has_fast_bf16",
    "is_recurrent",
    "load_model",
    "max_length_of",
    "model_ledger",
    "place",
    "plain_model",
    "public_tokenizer",
    "quiet_transformers",
    "read_config",
    "save_model",
    "set_model_ledger",
    "sharing_copy",
    "stop_at",
    "trainable_weights",
]
