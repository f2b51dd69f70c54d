"""Noise and sampling from the operating system's entropy. Neither can be seeded or saved."""

import math
import os
import secrets
from collections.abc import Iterable, Iterator
from typing import NoReturn

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from torch import Tensor

_BLOCK = 1 << 18  # values drawn at a time, so that the work stays in cache
_GPU_BLOCK = 1 << 26


class Entropy:
    """The randomness that the guarantee rests on: AES-256 in counter mode, rekeyed at each use.

    Noise for a GPU comes from its own faster Philox generator, with 64 fresh bits at each
    use, unless `secure` is set.
    """

    def __init__(self, secure: bool = False) -> None:
        self.secure = secure

    def __reduce__(self) -> NoReturn:
        raise TypeError("the state of the noise must never be saved")

    def source(self, device: torch.device) -> str:
        """The name of the generator that makes noise for this device."""
        return "philox" if device.type == "cuda" and not self.secure else "aes-256-ctr"

    def poisson_sample(self, population: int, rate: float) -> list[int]:
        """Indices below `population`, each included independently with probability `rate`."""
        uniform = (_Keystream().words(population).view(np.uint64) >> np.uint64(11)) + 1
        return np.flatnonzero(uniform <= rate * 2.0**53).tolist()

    def add_noise(self, tensors: Iterable[Tensor], std: float) -> None:
        """Add independent N(0, std^2) noise to each element of contiguous tensors on one device."""
        flat = [tensor.view(-1) for tensor in tensors]
        if self.source(flat[0].device) == "philox":
            generator = torch.Generator(flat[0].device).manual_seed(secrets.randbits(64))
            size, fill = _GPU_BLOCK, lambda noise: noise.normal_(generator=generator)
        else:
            size, fill = _BLOCK, _Keystream().normal_
        for parts in _blocks(flat, size):
            lengths = [len(part) for part in parts]
            noise = fill(parts[0].new_empty(sum(lengths)))
            torch._foreach_add_(parts, noise.split(lengths), alpha=std)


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

    def words(self, count: int) -> np.ndarray:
        """`count` uniform 64-bit integers, valid until the next call."""
        if len(self._words) < count + 2:  # the cipher wants a spare block
            self._zeros, self._words = np.zeros((2, count + 2), dtype=np.int64)
        self._cipher.update_into(
            self._zeros.data.cast("B")[: 8 * count], self._words.data.cast("B")
        )
        return self._words[:count]

    def normal_(self, noise: Tensor) -> Tensor:
        """Fill a vector with standard Gaussians, by Box-Muller.

        A 63-bit radius reaches 9.3 deviations; torch's own float32 draws stop at 5.8, which is too
        close for a delta of 1e-6.
        """
        pairs, rest = (len(noise) + 1) // 2, len(noise) // 2
        words = torch.from_numpy(self.words(pairs + (pairs + 1) // 2)).to(noise.device)
        uniform = noise[:pairs].copy_(words[:pairs]).abs_().add_(0.5).mul_(2.0**-63)
        radius = uniform.log_().mul_(-2).sqrt_()
        angle = words[pairs:].view(torch.int32)[:pairs].to(noise.dtype).mul_(math.pi * 2.0**-31)
        torch.sin(angle[:rest], out=noise[pairs:]).mul_(radius[:rest])
        radius.mul_(angle.cos_())
        return noise
