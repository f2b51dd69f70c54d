"""Token sequences merged on their shared prefixes, so that each prefix is computed once."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np


class Trie:
    """One node for each distinct prefix, numbered depth first.

    `paths[i, j]` is the node of token j of sequence i, or -1 past its end. Only `inner` nodes,
    which have children, need a forward pass: a token's probability comes from its parent.
    """

    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        lengths = np.fromiter(map(len, sequences), int, len(sequences))
        tokens = np.full((len(sequences), lengths.max()), -1)
        tokens[np.arange(lengths.max()) < lengths[:, None]] = list(itertools.chain(*sequences))
        order = np.lexsort(tokens.T[::-1])
        tokens = tokens[order]

        is_new = tokens >= 0
        is_new[1:] &= np.logical_or.accumulate(tokens[1:] != tokens[:-1], axis=1)
        rows, self.depth = np.nonzero(is_new)
        paths = np.full(tokens.shape, -1)
        paths[is_new] = np.arange(len(rows))
        paths = np.where(tokens >= 0, np.maximum.accumulate(paths), -1)

        self.token = tokens[is_new]
        self.parent = np.where(self.depth > 0, paths[rows, self.depth - 1], -1)
        self.inner = np.unique(self.parent[self.depth > 0])
        self.paths = paths[np.argsort(order)]
        self._sequence = order[rows]

    def path(self, node: int) -> np.ndarray:
        """The nodes from the root to `node`."""
        return self.paths[self._sequence[node], : self.depth[node] + 1]

    def packs(self, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Runs of at most `size` inner nodes, each after the ancestors that it needs again."""
        rest = self.inner
        while len(rest):
            count = size
            if len(rest) > size:  # cut where the next pack has the fewest ancestors
                count -= int(self.depth[rest[size : size // 2 : -1]].argmin())
            yield self.path(rest[0])[:-1], rest[:count]
            rest = rest[count:]

    def sees(self, nodes: np.ndarray) -> np.ndarray:
        """Whether node j is node i or an ancestor of it: the attention mask of a pack."""
        depth = self.depth[nodes]
        on_path = self.paths[self._sequence[nodes, None], depth] == nodes
        return on_path & (depth <= depth[:, None])

    def batches(self, size: int) -> Iterator[np.ndarray]:
        """Whole paths that cover the inner nodes, about `size` nodes at a time, padded with -1."""
        tips = np.setdiff1d(self.inner, self.parent[self.inner])
        tips = tips[np.argsort(-self.depth[tips], kind="stable")]
        while len(tips):
            length = self.depth[tips[0]] + 1
            batch, tips = np.split(tips, [max(1, size // length)])
            inside = np.arange(length) <= self.depth[batch, None]
            yield np.where(inside, self.paths[self._sequence[batch], :length], -1)
