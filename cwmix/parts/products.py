"""Weighted cross-products of columns, for many sets of weights at once."""

from functools import cache

import numpy as np

from cwmix.arrays import Array
from cwmix.engine.rows import Rows

_MAX_PRODUCT_VALUES = 4_000_000


class Columns:
    """An `(m, n)` matrix that can list the products of its rows.

    Quadratic forms and cross-products are both linear in those products, so each takes one matrix
    multiplication for all starts and components.
    """

    def __init__(self, values: Array, rows: Rows) -> None:
        self.values = values
        m = len(values)
        self._n_products = m * (m + 1) // 2
        self._keep = rows.can_cache(self._n_products)
        self._products: Array | None = None

    def products(self, n_sets: int) -> Array | None:
        """The products, or None if for so few sets of weights they would not repay their cost."""
        m, n = self.values.shape
        if m > 3 * n_sets + 6 or self._n_products * n > _MAX_PRODUCT_VALUES:
            return None
        if self._products is not None:
            return self._products
        products = np.empty((self._n_products, n))
        start = 0
        for i, row in enumerate(self.values):
            np.multiply(row, self.values[i:], out=products[start : start + m - i])
            start += m - i
        if self._keep:
            self._products = products
        return products

    def cross(self, weights: Array, products: Array | None = None) -> Array:
        """`(..., m, m)` sums of weight * z z' for non-negative weights `(..., n)`."""
        m, n = self.values.shape
        sets = weights.reshape(-1, n)
        if products is None:
            products = self.products(len(sets))
        if products is None:
            sums = np.array([self.cross_about(0.0, row) for row in sets])
        else:
            sums = (sets @ products.T).take(_triangle(m)[2], axis=1)
        return sums.reshape(*weights.shape[:-1], m, m)

    def cross_about(self, origin: Array | float, weights: Array) -> Array:
        """One cross-product matrix of `values - origin`, skipping rows of no weight."""
        used = np.flatnonzero(~(weights <= 1e-17 * weights.max(initial=0.0)))
        if 2 * len(used) > len(weights):
            scaled = self.values - origin
        else:
            scaled, weights = self.values.take(used, axis=1), weights[used]
            scaled -= origin
        scaled *= np.sqrt(weights)
        return scaled @ scaled.T


def product_weights(matrices: Array) -> Array:
    """For symmetric `(..., m, m)` P, the w with z'Pz = w @ products."""
    m = matrices.shape[-1]
    upper, multiplicity, _ = _triangle(m)
    return matrices.reshape(-1, m * m).take(upper, axis=1) * multiplicity


@cache
def _triangle(m: int) -> tuple[Array, Array, Array]:
    i, j = np.triu_indices(m)
    position = np.empty((m, m), np.intp)
    position[i, j] = position[j, i] = np.arange(len(i))
    return i * m + j, np.where(i == j, 1.0, 2.0), position.ravel()
