"""Which levels a code ties into one parameter."""

from functools import lru_cache

import numpy as np

from cwmix.arrays import Array
from cwmix.covariance.ultrametric.codes import PER_COMPONENT, PER_GROUP
from cwmix.covariance.ultrametric.ordering import level_order


class Parameters:
    """The distinct values among the levels of k components."""

    def __init__(self, code: str, k: int, m: int) -> None:
        self.index = _parameter_of(code, k, m)
        self.first = np.unique(self.index, return_index=True)[1]
        self.is_zero = np.zeros(len(self.first), bool)
        self.is_zero[self.index[:, 2 * m :]] = code[3] == "Z"
        # The variance of a group's contrasts is its variance less its within-group covariance.
        self.contrasts = np.eye(m, 3 * m - 1) - np.eye(m, 3 * m - 1, m)
        self._ties = np.eye(len(self.first))[self.index]
        self._untied = k == 1 and len(self.first) == self.index.size

    def of(self, levels: Array) -> Array:
        return levels.reshape(len(levels), self.index.size)[:, self.first]

    def add_up(self, by_level: Array) -> Array:
        """`(B, K, J)` to `(B, P)`."""
        if self._untied:
            return by_level[:, 0]
        return by_level.reshape(-1, self.index.size) @ self._ties.reshape(self.index.size, -1)

    def add_up_pairs(self, by_pair: Array) -> Array:
        """`(B, K, J, J)` to `(B, P, P)`."""
        if self._untied:
            return by_pair[:, 0]
        half = (by_pair @ self._ties).reshape(len(by_pair), self.index.size, -1)
        return self._ties.reshape(self.index.size, -1).T @ half

    def free(self, size: Array) -> Array:
        """Which parameters exist and are not fixed at zero."""
        exists = np.concatenate([size > 0, size > 1, size[..., 1:] > 0], -1)
        return (self.add_up(exists.astype(float)) > 0) & ~self.is_zero

    def order(self, size: Array, tree: Array) -> Array:
        """`[b, i, j]`: whether parameter i must be at least parameter j."""
        above = self.add_up_pairs(level_order(size, tree)) > 0
        return above & ~np.eye(len(self.first), dtype=bool)


parameters = lru_cache(maxsize=64)(Parameters)


def _parameter_of(code: str, k: int, m: int) -> Array:
    """Which parameter each level is, `(k, 3m - 1)`: m variances, m covariances, m - 1 joins."""
    columns, used = [], 0
    for letter, count in zip(code[1:], (m, m, m - 1)):
        shape = (k if letter in PER_COMPONENT else 1, count if letter in PER_GROUP else 1)
        numbers = used + np.arange(shape[0] * shape[1]).reshape(shape)
        columns.append(np.broadcast_to(numbers, (k, count)))
        used += numbers.size
    return np.concatenate(columns, axis=1)
