"""The levels for a fixed partition and tree, by constrained Fisher scoring."""

from functools import lru_cache

import numpy as np

from cwmix.arrays import Array, choose, take
from cwmix.covariance.ultrametric.blocks import Blocks, split_levels
from cwmix.covariance.ultrametric.codes import parameter_of, shares_no_level
from cwmix.covariance.ultrametric.ordering import gaps, level_order, ordered_minimum
from cwmix.linalg import inverse_cholesky, log_determinant

_MAX_HALVINGS = 30
# A change in the loss per row below this is rounding.
_NEGLIGIBLE = 1e-13

Arrays = dict[str, Array]


class Parameters:
    """The distinct values among the levels of k components."""

    def __init__(self, code: str, k: int, m: int) -> None:
        self.index = parameter_of(code, k, m)
        self.first = np.unique(self.index, return_index=True)[1]
        self.is_zero = np.zeros(len(self.first), bool)
        self.is_zero[self.index[:, 2 * m :]] = code[3] == "Z"
        self._ties = np.eye(len(self.first))[self.index]
        self._untied = k == 1 and len(self.first) == self.index.size

    def of(self, levels: Array) -> Array:
        return levels.reshape(len(levels), self.index.size)[:, self.first]

    def add_up(self, by_level: Array) -> Array:
        """`(B, K, J)` to `(B, P)`."""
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


def fit_levels(
    code: str, blocks: Blocks, tree: Array, levels: Array | None, steps: int, tolerance: float
) -> tuple[Array, Array]:
    """Better levels and their loss, NaN on failure; `levels=None` starts from a diagonal matrix.

    Each start stops once a step gains less than `tolerance` per row.
    """
    starts, k, m = blocks["size"].shape
    if k > 1 and shares_no_level(code):
        alone = {name: one_per_start(array) for name, array in blocks.items()}
        alone["weight"] = np.ones((starts * k, 1))
        levels = None if levels is None else one_per_start(levels)
        levels, loss = fit_levels(code, alone, one_per_start(tree), levels, steps, tolerance)
        return levels.reshape(starts, k, -1), (blocks["weight"] * loss.reshape(starts, k)).sum(1)

    layout = parameters(code, k, m)
    problem = blocks | _directions(blocks["size"], tree)
    problem["above"] = layout.order(blocks["size"], tree)
    problem["free"] = layout.free(blocks["size"])
    values = _diagonal_start(layout, blocks) if levels is None else layout.of(levels)
    point = _evaluate(layout, problem, values)
    values, loss = values.copy(), point["loss"].copy()
    rows = np.arange(starts)
    for step in range(steps):
        # The diagonal start ties everything, which says nothing of the solution.
        point = _improve(layout, problem, point, keep_ties=levels is not None or step > 0)
        going = loss[rows] - point["loss"] > tolerance
        values[rows], loss[rows] = point["values"], point["loss"]
        if not going.any():
            break
        if not going.all():
            rows, problem, point = rows[going], take(problem, going), take(point, going)
    loss[~np.isfinite(loss)] = np.nan
    values[np.isnan(loss)] = np.nan
    return values[:, layout.index], loss


def information(layout: Parameters, blocks: Blocks, tree: Array, levels: Array) -> Array:
    """The expected curvature of the loss in the parameters."""
    problem = blocks | _directions(blocks["size"], tree)
    return _derivatives(layout, problem, _evaluate(layout, problem, layout.of(levels)))[1]


def one_per_start(array: Array) -> Array:
    """Every component as a start of its own."""
    return array.reshape(array.shape[0] * array.shape[1], 1, *array.shape[2:])


def _directions(size: Array, tree: Array) -> Arrays:
    """Level a adds l r' + r l' to the covariance of the group means, for rows a of these."""
    m = size.shape[-1]
    left, right = np.empty((2, *size.shape[:-1], 3 * m - 1, m))
    left[..., :m, :] = left[..., m : 2 * m, :] = np.eye(m)
    right[..., :m, :] = np.eye(m) * (0.5 / size)[..., None]
    right[..., m : 2 * m, :] = 0.5 * np.eye(m) - right[..., :m, :]
    left[..., 2 * m :, :] = tree > 0
    right[..., 2 * m :, :] = tree < 0
    return {"left": left, "right": right}


def _diagonal_start(layout: Parameters, blocks: Blocks) -> Array:
    size = blocks["size"]
    totals, counts = np.zeros((2, len(size), *layout.index.shape))
    m, weight = size.shape[-1], blocks["weight"][..., None]
    totals[..., :m] = weight * (blocks["squares"] + size * blocks["scatter"].diagonal(0, -2, -1))
    counts[..., :m] = weight * size
    counts[..., m:] = 1.0
    return layout.add_up(totals) / layout.add_up(counts)


def _evaluate(layout: Parameters, problem: Arrays, values: Array) -> Arrays:
    levels, size = values[:, layout.index], problem["size"]
    variance, within, _ = split_levels(levels)
    contrast = np.where(size > 1, variance - within, 1.0)
    half = (problem["left"] * levels[..., None]).swapaxes(-1, -2) @ problem["right"]
    whitener = inverse_cholesky(half + half.swapaxes(-1, -2))
    precision = whitener.swapaxes(-1, -2) @ whitener
    of_groups = (size - 1) * np.log(contrast) + problem["squares"] / contrast + np.log(size)
    loss = log_determinant(whitener) + (precision * problem["scatter"]).sum((-2, -1))
    loss = (problem["weight"] * (loss + of_groups.sum(-1))).sum(1)
    return {"values": values, "loss": loss, "precision": precision, "contrast": contrast}


def _derivatives(layout: Parameters, problem: Arrays, point: Arrays) -> tuple[Array, Array]:
    left, right, precision = problem["left"], problem["right"], point["precision"]
    m, weight = left.shape[-1], problem["weight"][..., None]
    left_white, right_white = left @ precision, right @ precision
    gradient = 2 * (left_white * (right - right_white @ problem["scatter"])).sum(-1)
    mixed = left_white @ right.swapaxes(-1, -2)
    curvature = (left_white @ left.swapaxes(-1, -2)) * (right_white @ right.swapaxes(-1, -2))
    curvature += mixed * mixed.swapaxes(-1, -2)
    curvature *= 2

    count, contrast = problem["size"] - 1, point["contrast"]
    signs = np.eye(m, 3 * m - 1) - np.eye(m, 3 * m - 1, m)
    gradient += ((count - problem["squares"] / contrast) / contrast) @ signs
    curvature += (signs.T * (count / contrast**2)[..., None, :]) @ signs
    return layout.add_up(weight * gradient), layout.add_up_pairs(weight[..., None] * curvature)


def _improve(layout: Parameters, problem: Arrays, point: Arrays, keep_ties: bool) -> Arrays:
    """One scoring step, halved until the matrices are positive definite and the loss falls."""
    values, above = point["values"], problem["above"]
    gradient, curvature = _derivatives(layout, problem, point)
    tied = above & (gaps(values) == 0) & keep_ties
    target = ordered_minimum(values, gradient, curvature, above, problem["free"], tied)
    if layout.is_zero.any():
        target = np.maximum(target, 0.0)
    promised = ((values - target) * gradient).sum(1)
    pending = np.ones(len(values), bool)
    for _ in range(_MAX_HALVINGS):
        trial = _evaluate(layout, problem, target)
        better = pending & (point["loss"] - trial["loss"] >= np.maximum(0.1 * promised, 0.0))
        if better.all():
            return trial
        point = choose(better, trial, point)
        pending &= ~better & (promised > _NEGLIGIBLE)
        if not pending.any():
            break
        target, promised = (values + target) / 2, promised / 2
    return point
