"""Linear layers that multiply in 8-bit integers on an x86 CPU, for the public models.

Each token has a scale of its own, and sums of integers are exact. So a token's result is the same,
bit for bit, whatever else is in its batch and however large that is.
"""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.pytorch_utils import Conv1D

from selectivedp.models.padding import where_needed

# Made-up text, on which a layer's usual inputs are measured. The user's text never is.
_SAMPLE = """Customer support chat
User: hi, my parcel hasn't come and I can't log in... can you help?
Agent: Sorry about that! May I have your name and order number, please?
User: Maria Novak, 48213. I paid $59.90 on 3 March
The council of Leeds voted on Tuesday to rebuild the old bridge, which a flood damaged in 1987.
Doctors at the University of Kenya found that sleep, diet and exercise affect memory.
lol ok thanks, we were gonna watch the game at Joe's but it's too late now"""
_SAMPLE_TOKENS = 128
_NARROWEST = 256  # inputs and outputs of a layer that is worth converting
_MOST_DIVERGENCE = 0.03  # nats a token, from the model's own predictions on the sample
_LARGEST_INPUT = 255
_LARGEST_WEIGHT = 63  # AVX2 adds two products in 16 bits, which a larger weight could overflow
_SMOOTHING = 0.6  # how much of the inputs' unevenness is moved into the weights
_ROW_MULTIPLE = 8  # oneDNN compiles a kernel for each number of rows
_USUAL_ROWS = 128
_POINTWISE = [1, 1], [0, 0], [1, 1], 1  # a convolution's stride, padding, dilation and groups
_TINY = 1e-12


def in_int8(model: Any) -> bool:
    """Whether `convert_to_int8` converted it."""
    return any(isinstance(layer, Int8Linear) for layer in model.modules())


@torch.no_grad()
def convert_to_int8(model: Any, tokenizer: Any) -> bool:
    """Replace a float32 model's linear layers, if the CPU suits and its predictions stay close.

    Returns:
        Whether it did. That depends on the model and the kind of processor alone.
    """
    layers = {name: layer for name, layer in model.named_modules() if _is_convertible(layer)}
    has_kernels = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
    is_wide = any(min(layer.weight.shape) >= _NARROWEST for layer in layers.values())
    if not (has_kernels and is_wide and model.device.type == "cpu"):
        return False
    length = min(_SAMPLE_TOKENS, getattr(model.config, "max_position_embeddings", _SAMPLE_TOKENS))
    ids = torch.tensor([tokenizer.encode(_SAMPLE, truncation=True, max_length=length)])
    expected, inputs = _predictions_and_inputs(model, layers, ids)
    if inputs.keys() != layers.keys():  # as where the sample reaches only some experts
        return False
    changes: dict[str, nn.Module] = {
        name: Int8Linear(weight_of(layer), layer.bias, inputs[name])
        for name, layer in layers.items()
    }
    # The exact GELU has the faster kernel, and differs from its approximation by less than a step.
    changes |= {name: nn.GELU() for name, each in model.named_modules() if type(each) is nn.GELU}
    originals = _replace(model, changes)
    with suppress(AttributeError):  # a few models read a layer's weight themselves
        found = _predictions(model, ids)
        if F.kl_div(found, expected, reduction="batchmean", log_target=True) < _MOST_DIVERGENCE:
            return True
    _replace(model, originals)
    return False


def weight_of(layer: Any) -> Tensor:
    """A linear layer's weight, as (outputs, inputs)."""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight


class Int8Linear(nn.Module):
    """A linear layer whose inputs are centred, evened out as in SmoothQuant, and rounded.

    Args:
        weight: (outputs, inputs).
        bias: The layer's, if it has one.
        usual: Inputs that it gets on public text, (tokens, inputs).
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, usual: Tensor) -> None:
        super().__init__()
        self._mean, spread = usual.mean(0), usual.std(0)
        spread += spread.mean() / 2 + _TINY  # a short sample understates a rare input
        weight_size = weight.norm(dim=0) + _TINY
        self._evening = weight_size ** (1 - _SMOOTHING) / spread**_SMOOTHING
        self._bias = F.linear(self._mean, weight, bias)

        low, high = self._evened(usual).aminmax(dim=1)
        share_below_zero = (-low / (high - low + _TINY)).mean().nan_to_num().clamp(0.1, 0.9)
        self._zero = int(_LARGEST_INPUT * share_below_zero)

        weight = weight / self._evening
        self._scales = torch.maximum(weight.amax(1), -weight.amin(1)) / _LARGEST_WEIGHT + _TINY
        integers = weight.div_(self._scales[:, None]).round_().to(torch.int8)
        self._pack(integers)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_packed": self._packed.to_dense().flatten(1)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._pack(state["_packed"])

    def _pack(self, integers: Tensor) -> None:
        usual_shape = [1, integers.shape[1], 1, _USUAL_ROWS]
        kernel = integers.contiguous()[:, :, None, None]
        self._packed: Tensor = torch.ops.onednn.qconv_prepack(
            kernel, self._scales, 1.0, self._zero, *_POINTWISE, usual_shape
        )

    def forward(self, x: Tensor) -> Tensor:
        return where_needed(self._product, x)

    def _evened(self, x: Tensor) -> Tensor:
        return (x - self._mean).mul_(self._evening)

    def _product(self, x: Tensor) -> Tensor:
        """No step fuses a product with a sum, which could round by its place in the batch."""
        x, rows = self._evened(x), len(x)
        above = x.amax(1, keepdim=True) / (_LARGEST_INPUT - self._zero)
        below = x.amin(1, keepdim=True) / -self._zero
        step = torch.maximum(above, below).clamp_min_(_TINY)
        integers = x.new_zeros(_padded(rows), x.shape[1], dtype=torch.uint8)
        integers[:rows] = x.div_(step).add_(self._zero + 0.5)
        return self._integer_product(integers)[:rows].mul_(step).add_(self._bias)

    def _integer_product(self, integers: Tensor) -> Tensor:
        """As a 1x1 convolution: on AVX2, oneDNN's matrix product repacks its weight each time."""
        image = integers[None, None].permute(0, 3, 1, 2)
        inputs = image, 1.0, self._zero  # with their scale and zero point
        weights = self._packed, self._scales, torch.zeros(len(self._scales), dtype=torch.long)
        bias, outputs, activation = None, (1.0, 0, torch.float32), ("none", (), "")
        found = torch.ops.onednn.qconv_pointwise(
            *inputs, *weights, bias, *_POINTWISE, *outputs, *activation
        )
        return found[0, :, 0].T


def _replace(model: nn.Module, layers: Mapping[str, nn.Module]) -> dict[str, nn.Module]:
    """Put these layers in, and return those that were there."""
    originals = {name: model.get_submodule(name) for name in layers}
    for name, layer in layers.items():
        model.set_submodule(name, layer)
    return originals


def _padded(rows: int) -> int:
    return max(1, -(-rows // _ROW_MULTIPLE)) * _ROW_MULTIPLE


def _is_convertible(layer: Any) -> bool:
    return type(layer) in (nn.Linear, Conv1D) and layer.weight.dtype == torch.float32


def _predictions(model: Any, ids: Tensor) -> Tensor:
    return model(input_ids=ids).logits[0].log_softmax(-1)


def _predictions_and_inputs(
    model: Any, layers: Mapping[str, nn.Module], ids: Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    """Each layer's inputs are without the first token's, which are far larger than any other's."""
    inputs: dict[str, Tensor] = {}
    names = {layer: name for name, layer in layers.items()}

    def keep(layer: nn.Module, args: tuple[Tensor, ...]) -> None:
        inputs[names[layer]] = args[0].flatten(0, -2)[1:].clone()

    with ExitStack() as stack:
        for layer in names:
            stack.enter_context(layer.register_forward_pre_hook(keep))
        return _predictions(model, ids), inputs
