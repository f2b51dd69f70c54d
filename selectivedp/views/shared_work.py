"""Working through all units, a block at a time, with a share for each process."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from selectivedp.processes import Processes
from selectivedp.progress import Update
from selectivedp.records import Unit, stored

_BLOCK = 512  # units that a process works on at a time

Work = Callable[[list[Unit], Sequence[int]], Iterable[Unit]]
"""From a block of units and their indices to what becomes of each."""


def transformed(
    units: Sequence[Unit], work: Work, processes: Processes, on_unit: Update
) -> Sequence[Unit]:
    """What `work` makes of the units. Each process does a share, and all get the whole result."""

    def results() -> Iterator[Unit]:
        size = _BLOCK * processes.count
        for start in range(0, len(units), size):
            block = range(start, min(start + size, len(units)))
            indices, own = processes.share(block), []
            made = work([units[index] for index in indices], indices)
            for index, unit in zip(indices, made, strict=True):
                own.append(unit)
                on_unit(index + 1, len(units))
            shares = processes.gather(own)
            for place in range(len(block)):
                position, rank = divmod(place, processes.count)
                yield shares[rank][position]

    return stored(results())
