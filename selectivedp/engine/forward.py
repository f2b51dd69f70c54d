"""Calling a stock transformers model, with its own settings chosen for speed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

# cuDNN attention plans anew for each shape, and every micro-batch has its own.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def logits_of(model: nn.Module, inputs: Tensor, dtype: torch.dtype | None) -> Tensor:
    """Run a causal model. Padding is on the right, where no real token attends to it."""
    # A CPU's fused bfloat16 attention is several times slower than plain products on short rows.
    short = inputs.is_cpu and dtype is not None and inputs.shape[1] <= 256
    with (
        torch.autocast(inputs.device.type, torch.bfloat16, enabled=dtype is not None),
        sdpa_kernel([SDPBackend.MATH] if short else _ATTENTION),
    ):
        mask = torch.ones_like(inputs)
        return model(input_ids=inputs, attention_mask=mask, use_cache=False).logits


@contextmanager
def tuned(model: nn.Module) -> Iterator[None]:
    """Equivalent, faster settings, undone on exit.

    GPT-2's eight-operation GELU gives way to torch's fused one. Gradient checkpointing is off:
    the tape keeps each layer's input anyway, and micro-batches bound the memory.
    """
    with ExitStack() as stack:

        def swap(owner: nn.Module, name: str, value: object) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        for module in list(model.modules()):
            if getattr(module, "gradient_checkpointing", False) is True:
                swap(module, "gradient_checkpointing", False)
            for name, child in list(module.named_children()):
                if type(child).__name__ == "NewGELUActivation":
                    swap(module, name, nn.GELU(approximate="tanh"))
        allow = torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp  # it governs the CPU too
        stack.callback(allow, torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed())
        allow(True)
        yield
