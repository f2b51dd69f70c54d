"""Running a causal model on rows that each go at their own pace, for the screen and the fills."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from selectivedp.engine.forward import attention_for_any_shape
from selectivedp.models.cache import RewindableCache
from selectivedp.models.devices import autocast
from selectivedp.models.int8 import in_int8
from selectivedp.models.padding import computing_only

Place = tuple[int, int]  # a row, and one of the tokens that it reads in a step


class RewindingDecoder:
    """Rows with a cache, each of which reads on from any place that it has reached.

    The model must keep nothing but keys and values, and take positions and a mask from its caller.

    Args:
        model: A causal transformer.
        length: The most tokens that a row will hold.
        width: The most tokens that a row reads in a step.
        isolated: Whether no row may affect another's rounding. All arithmetic in floating point
            then has one shape, so only layers in int8 skip the padding.
    """

    def __init__(self, model: Any, length: int, width: int, *, isolated: bool) -> None:
        self._model, self._width, self._isolated = model, width, isolated
        self._in_int8 = in_int8(model)
        self._skips = self._in_int8 or not isolated
        last_layer = model.config.get_text_config().num_hidden_layers - 1
        self._cache = RewindableCache(length + width, last_layer)
        renamed = "cache" in inspect.signature(model.forward).parameters  # during transformers 5
        self._cache_argument = "cache" if renamed else "past_key_values"

    def places_for(self, wanted: list[Place], rows: int) -> list[Place]:
        """Where to ask for logits in order to get the `wanted`: everywhere, if shapes are fixed."""
        if self._skips:
            return wanted
        return [(row, column) for row in range(rows) for column in range(self._width)]

    def copy_first_row(self) -> None:
        """Let every row go on from what the first has read."""
        self._cache.copy_first_row()

    def keep_rows(self, rows: Sequence[int]) -> None:
        """Go on with these rows only, in this order. Isolated rows must all stay."""
        assert not self._isolated
        self._cache.reorder_cache(torch.tensor(rows, device=self._model.device))

    def read(
        self, tokens: Sequence[list[int]], starts: Sequence[int], places: Sequence[Place]
    ) -> Tensor:
        """Roll each row back, and read its tokens from there. The device is not waited for.

        Args:
            tokens: For each row, up to `width` tokens.
            starts: For each row, how many of the tokens that it has read are kept.
            places: The tokens after which logits are wanted.

        Returns:
            The logits, (places, vocabulary).
        """
        model, cache = self._model, self._cache
        width = self._width if self._isolated else max(map(len, tokens))
        ids = torch.tensor([row + [0] * (width - len(row)) for row in tokens])
        is_real = torch.arange(width) < torch.tensor(list(map(len, tokens)))[:, None]
        positions = torch.tensor(starts)[:, None] + torch.arange(width)
        wanted = torch.tensor([row * width + column for row, column in places], dtype=torch.long)
        is_wanted = torch.zeros_like(is_real).put_(
            wanted, torch.ones_like(wanted, dtype=torch.bool)
        )
        needed = is_real.clone()

        cache.positions = positions.to(model.device)
        cache.visible = cache.capacity if self._isolated else max(starts) + width
        # Past the last layer's keys and values, a token's work serves only its own logits.
        cache.when_filled = lambda: needed.copy_(is_wanted)
        inputs = {
            "input_ids": ids.to(model.device),
            "position_ids": (positions * is_real).to(model.device),
            "attention_mask": cache.attention_mask(),
            self._cache_argument: cache,
        }
        index = wanted.to(model.device)
        with (
            autocast(model.device, False if self._in_int8 else None),
            attention_for_any_shape(),
            computing_only(needed if self._skips else None),
            model.get_output_embeddings().register_forward_pre_hook(
                lambda _, args: args[0].flatten(0, 1)[index]
            ),
        ):
            return model(**inputs, use_cache=True).logits
