"""Making a row's rounding the same in every micro-batch.

In half precision, a change in the last bit of a float32 sum can flip a rounding, and the flip grows
from layer to layer to about 1% of the gradient. If a new unit did that to a thousand similar units,
it would move their sum by many clip norms. So neither the padding nor the number of rows may
choose a kernel, or the order of a sum.
"""

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F

from selectivedp.engine.batching import Row
from selectivedp.engine.forward import SHORT_ROW, swapped

if TYPE_CHECKING:
    from selectivedp.engine.tape import Tape

_VECTOR = 16  # float32 values in a CPU's widest register; a remainder is summed in another order
_FUSED_BLOCKS = (192, 768)  # queries from which a CPU's fused attention takes larger blocks


def cpu_attention_kind(row: Row) -> Hashable:
    """Equal for rows that a CPU gives the same attention kernel and blocks. None for short rows."""
    if len(row.inputs) <= SHORT_ROW:
        return None
    lengths = len(row.inputs), len(row.targets)
    return tuple(bisect_right(_FUSED_BLOCKS, length + _missing(length)) for length in lengths)


def attention(
    tape: "Tape",
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """The rule for `scaled_dot_product_attention`: one kernel, whether or not any row is padded."""
    if not tape.invariant:
        return None
    queries, keys = query.shape[-2], key.shape[-2]
    # transformers leaves out a padding mask that hides nothing, which would change the kernel.
    never_masked = is_causal and queries == keys and not tape.masks_padding
    if attn_mask is None and not never_masked:
        attn_mask = query.new_ones(queries, keys, dtype=torch.bool)
        if is_causal:
            attn_mask, is_causal = attn_mask.tril(), False
        if enable_gqa:
            copies = query.shape[-3] // key.shape[-3]
            key, value = (each.repeat_interleave(copies, -3) for each in (key, value))
            enable_gqa = False
    if query.is_cpu:
        query, key, value = (_in_whole_vectors(each) for each in (query, key, value))
        if attn_mask is not None:
            attn_mask = _mask_in_whole_vectors(attn_mask, queries, keys)
    output = F.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    return output[..., :queries, :]


def softmax(
    tape: "Tape", input: Tensor, dim: int | None = None, dtype: torch.dtype | None = None, **_: Any
) -> Tensor | None:
    """The rule for a softmax, with which a model's own attention code sums over padding."""
    if not (tape.invariant and input.is_cpu and dim in (-1, input.dim() - 1)):
        return None
    width = input.shape[-1]
    padded = F.pad(input, (0, _missing(width)), value=-math.inf)
    return F.softmax(padded, -1, dtype=dtype)[..., :width].contiguous()


@contextmanager
def unsplit_products(device: torch.device) -> Iterator[None]:
    """Forbid cuBLAS to split a half-precision sum into parts, as it does for some shapes."""
    with ExitStack() as stack:
        if device.type == "cuda":
            cuda = torch.backends.cuda
            stack.callback(cuda.preferred_blas_library, cuda.preferred_blas_library())
            cuda.preferred_blas_library("cublaslt")  # the only one that takes the setting
            for dtype in ("bf16", "fp16"):
                setting = f"allow_{dtype}_reduced_precision_reduction"
                before = getattr(cuda.matmul, setting), getattr(cuda.matmul, f"{setting}_split_k")
                stack.callback(setattr, cuda.matmul, setting, before)
                setattr(cuda.matmul, setting, (False, False))
        yield


@contextmanager
def true_float32() -> Iterator[None]:
    """Undo `torch.set_float32_matmul_precision`, under which float32 rounds as coarsely as half."""
    backends: Any = torch.backends
    with (
        swapped(backends.cuda.matmul, "fp32_precision", "ieee"),
        swapped(backends.mkldnn.matmul, "fp32_precision", "ieee"),
    ):
        yield


def _missing(length: int) -> int:
    """How many values would fill the last vector."""
    return -length % _VECTOR


def _in_whole_vectors(states: Tensor) -> Tensor:
    """(..., time, width), with zeros added in time."""
    missing = _missing(states.shape[-2])
    return F.pad(states, (0, 0, 0, missing)) if missing else states


def _mask_in_whole_vectors(mask: Tensor, queries: int, keys: int) -> Tensor:
    """Added keys are hidden. Added queries see every key, so that they stay finite."""
    hidden, visible = (False, True) if mask.dtype == torch.bool else (-math.inf, 0.0)
    mask = mask.expand(*mask.shape[:-2], queries, keys)
    mask = F.pad(mask, (0, _missing(keys)), value=hidden)
    return F.pad(mask, (0, 0, 0, _missing(queries)), value=visible)
