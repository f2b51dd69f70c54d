"""Noise and sampling from the operating system's entropy. Neither can be seeded or saved."""

import math
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NoReturn

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from torch import Tensor

_BLOCK = 1 << 18  # values drawn at a time, so that the work stays in cache
_GPU_BLOCK = 1 << 25


class Entropy:
    """The source of the noise and the sampling that the guarantee rests on.

    It uses AES-256 in counter mode, with a new key from the operating system at each call. It
    cannot be seeded or pickled.

    Args:
        secure: Whether noise for a GPU comes from AES too. By default it comes from torch's faster
            Philox generator, which is not cryptographic, with 64 new bits of seed at each call.

    Examples:
        >>> batch = Entropy().poisson_sample(population=10_000, rate=0.1)
        >>> 800 < len(batch) < 1200
        True
    """

    def __init__(self, secure: bool = False) -> None:
        self.secure = secure

    def __reduce__(self) -> NoReturn:
        raise TypeError("the state of the noise must never be saved")

    def source(self, device: torch.device) -> str:
        """The name of the generator that makes noise for this device."""
        return "philox" if device.type == "cuda" and not self.secure else "aes-256-ctr"

    def poisson_sample(self, population: int, rate: float) -> list[int]:
        """Draw a batch by Poisson sampling, as the accountant assumes. It may be empty.

        Args:
            population: The number of privacy units.
            rate: The probability with which each is included, independently of the others.

        Returns:
            The indices of the included units, in ascending order.
        """
        uniform = (_Keystream().words(population).numpy().view(np.uint64) >> np.uint64(11)) + 1
        return np.flatnonzero(uniform <= rate * 2.0**53).tolist()

    def add_noise(self, tensors: Iterable[Tensor], std: float) -> None:
        """Add independent N(0, std^2) noise to each element of contiguous tensors on one device."""
        flat = [tensor.view(-1) for tensor in tensors]
        device = flat[0].device
        if self.source(device) == "philox":
            size, words = _GPU_BLOCK, _device_words(device)
        else:
            size, words = _BLOCK, _Keystream().words
        for parts in _blocks(flat, size):
            lengths = [len(part) for part in parts]
            noise = _normal_(parts[0].new_empty(sum(lengths)), words)
            torch._foreach_add_(parts, noise.split(lengths), alpha=std)


def _normal_(noise: Tensor, draw: Callable[[int], Tensor]) -> Tensor:
    """Fill a vector with standard Gaussians, by Box-Muller from uniform 64-bit integers.

    A 63-bit radius reaches 9.3 deviations. torch's own float32 draws stop at 5.8, or on a GPU at
    6.8, which is too close for a delta of 1e-6.
    """
    pairs, rest = (len(noise) + 1) // 2, len(noise) // 2
    words = draw(pairs + (pairs + 1) // 2).to(noise.device)
    uniform = noise[:pairs].copy_(words[:pairs]).abs_().add_(0.5).mul_(2.0**-63)
    radius = uniform.log_().mul_(-2).sqrt_()
    angle = words[pairs:].view(torch.int32)[:pairs].to(noise.dtype).mul_(math.pi * 2.0**-31)
    torch.sin(angle[:rest], out=noise[pairs:]).mul_(radius[:rest])
    radius.mul_(angle.cos_())
    return noise


def _device_words(device: torch.device) -> Callable[[int], Tensor]:
    generator = torch.Generator(device).manual_seed(secrets.randbits(64))
    empty = partial(torch.empty, dtype=torch.int64, device=device)
    return lambda count: empty(count).random_(-(2**63), None, generator=generator)


def _blocks(vectors: list[Tensor], size: int) -> Iterator[list[Tensor]]:
    """Views that cover the vectors, in groups of at most `size` values."""
    parts: list[Tensor] = []
    room = size
    for part in (part for vector in vectors for part in vector.split(size)):
        if len(part) > room:
            yield parts
            parts, room = [], size
        parts.append(part)
        room -= len(part)
    yield parts


class _Keystream:
    def __init__(self) -> None:
        self._cipher = Cipher(algorithms.AES(os.urandom(32)), modes.CTR(bytes(16))).encryptor()
        self._zeros = self._words = np.empty(0, dtype=np.int64)

    def words(self, count: int) -> Tensor:
        """`count` uniform 64-bit integers, valid until the next call."""
        if len(self._words) < count + 2:  # the cipher wants a spare block
            self._zeros, self._words = np.zeros((2, count + 2), dtype=np.int64)
        self._cipher.update_into(
            self._zeros.data.cast("B")[: 8 * count], self._words.data.cast("B")
        )
        return torch.from_numpy(self._words[:count])
