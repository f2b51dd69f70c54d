"""From a micro-batch's pieces to the sum of its units' clipped gradients."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from selectivedp.engine.unit_gradients import (
    Outer,
    Piece,
    Pieces,
    SquaredNorms,
    UnitGradients,
    method_for,
)

_TOLERATED_ERROR = 1e-3  # the share of a squared norm that float32 may be wrong by


class _Part(NamedTuple):
    """One parameter's gradients for some consecutive `units`."""

    units: slice
    gradients: UnitGradients


def add_clipped_pieces(
    pieces: Pieces, max_norm: float, totals: Mapping[Tensor, Tensor], lengths: Sequence[int] | None
) -> list[int]:
    """Add each unit's gradient to `totals`, scaled down to `max_norm` if it is longer.

    `pieces` is emptied. In half precision, `lengths` gives each unit's tokens without padding, and
    how a unit is clipped follows from that alone. Returns the indices of the units that were left
    out because their norm is not finite.
    """
    parts = {p: _parts(p.shape, pieces.pop(p), lengths) for p in list(pieces)}
    squares = _squared_norms(list(parts.values()))
    factors, finite = clip_factors(squares, max_norm), squares.isfinite()
    left_out: list[int] = (~finite).nonzero()[:, 0].tolist()
    for parameter in list(parts):
        for units, gradients in parts.pop(parameter):
            own_factors = factors[units]
            if left_out:
                gradients.keep(finite[units])
                own_factors = own_factors[finite[units]]
            if len(own_factors):
                gradients.add_to(totals[parameter], own_factors)
    return left_out


def clip_factors(squared_norms: Tensor, max_norm: float) -> Tensor:
    return (max_norm / squared_norms.clamp_min(0).sqrt()).clamp_max(1)


def _squared_norms(parameters: list[list[_Part]]) -> Tensor:
    """Each unit's squared norm over all parameters, rounded up where its terms nearly cancel."""
    by_parameter = [
        SquaredNorms.concatenated([part.gradients.squared_norms() for part in parts])
        for parts in parameters
    ]
    squares, errors = SquaredNorms.summed(by_parameter)
    return squares + (errors - _TOLERATED_ERROR * squares).clamp_min(0)


def _parts(shape: torch.Size, pieces: list[Piece], lengths: Sequence[int] | None) -> list[_Part]:
    """Cut the units wherever their own lengths call for another method."""
    outers = [piece for piece in pieces if isinstance(piece, Outer)]
    if lengths is None or not outers:
        return [_Part(slice(None), UnitGradients(shape, pieces))]
    shortest, longest = (method_for(shape, outers, pick(lengths)) for pick in (min, max))
    if shortest is longest:
        return [_Part(slice(None), UnitGradients(shape, pieces, shortest))]
    methods = {length: method_for(shape, outers, length) for length in set(lengths)}
    parts, start = [], 0
    for method, run in groupby(lengths, methods.get):
        units = slice(start, start + len(list(run)))
        own = [piece.of(units) if isinstance(piece, Outer) else piece[units] for piece in pieces]
        parts.append(_Part(units, UnitGradients(shape, own, method)))
        start = units.stop
    return parts
