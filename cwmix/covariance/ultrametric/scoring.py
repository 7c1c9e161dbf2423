"""The levels for a fixed partition and tree, by constrained Newton and scoring steps."""

from typing import Any

import numpy as np

from cwmix.arrays import Array, take
from cwmix.covariance.ultrametric.blocks import Blocks, split_levels, total_squares
from cwmix.covariance.ultrametric.codes import PER_COMPONENT, PER_GROUP, shares_no_level
from cwmix.covariance.ultrametric.ordering import gaps, ordered_minimum, springs
from cwmix.covariance.ultrametric.parameters import Parameters, parameters
from cwmix.linalg import inverse_cholesky, log_determinant

_MAX_HALVINGS = 30
# A change in the loss per row below this is rounding.
_NEGLIGIBLE = 1e-13
# Scoring strides from afar, and Newton's method finishes: it takes over below this gain per row.
_NEAR = 0.1

Arrays = dict[str, Array]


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
    values[_has_no_spread(code, blocks)] = np.nan
    point = _evaluate(layout, problem, values)
    values, loss = values.copy(), point["loss"].copy()
    rows = np.arange(starts)
    gain = np.full(starts, np.inf if levels is None else 0.0)
    for step in range(steps):
        # The diagonal start ties everything, which says nothing of the solution.
        keep_ties = levels is not None or step > 0
        point = _improve(layout, problem, point, gain[rows] < _NEAR, keep_ties)
        gain[rows] = loss[rows] - point["loss"]
        going = gain[rows] > tolerance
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
    return _expected_curvature(layout, problem, _evaluate(layout, problem, layout.of(levels)))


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


def _has_no_spread(code: str, blocks: Blocks) -> Array:
    """Whether a group's variables coincide, with no tie to keep the likelihood finite."""
    total = total_squares(blocks)
    has_spread: Any = np.where(blocks["size"] > 1, blocks["squares"], total) > _NEGLIGIBLE * total
    for axis, letters in ((1, PER_COMPONENT), (2, PER_GROUP)):
        if code[1] not in letters and code[2] not in letters:
            has_spread = has_spread.any(axis, keepdims=True)
    return ~has_spread.all((1, 2))


def _diagonal_start(layout: Parameters, blocks: Blocks) -> Array:
    size = blocks["size"]
    totals, counts = np.zeros((2, len(size), *layout.index.shape))
    m, weight = size.shape[-1], blocks["weight"][..., None]
    totals[..., :m] = weight * total_squares(blocks)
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


def _curvature(
    layout: Parameters, problem: Arrays, precision: Array, other: Array, of_contrast: Array
) -> Array:
    """tr(precision D_a other D_b) for the levels' directions D, plus the contrasts' part."""
    left, right = problem["left"], problem["right"]
    left_t, right_t = left.swapaxes(-1, -2).copy(), right.swapaxes(-1, -2).copy()
    left_white, left_other = left @ precision, left @ other
    mixed = (left_white @ right_t) * (left_other @ right_t).swapaxes(-1, -2)
    total = mixed + mixed.swapaxes(-1, -2)
    total += (left_white @ left_t) * (right @ other @ right_t)
    total += (left_other @ left_t) * (right @ precision @ right_t)
    total += (layout.contrasts.T * of_contrast[..., None, :]) @ layout.contrasts
    return layout.add_up_pairs(problem["weight"][..., None, None] * total)


def _expected_curvature(layout: Parameters, problem: Arrays, point: Arrays) -> Array:
    of_contrast = (problem["size"] - 1) / point["contrast"] ** 2
    return _curvature(layout, problem, point["precision"], point["precision"], of_contrast)


def _derivatives(
    layout: Parameters, problem: Arrays, point: Arrays, tied: Array, near: Array
) -> tuple[Array, Array]:
    """The gradient and a positive definite curvature: near a solution, the true one if it is."""
    precision, contrast, count = point["precision"], point["contrast"], problem["size"] - 1
    residual = precision - precision @ problem["scatter"] @ precision
    ratio = problem["squares"] / contrast
    gradient = 2 * np.einsum("...ij,...ij->...i", problem["left"] @ residual, problem["right"])
    gradient += ((count - ratio) / contrast) @ layout.contrasts
    gradient = layout.add_up(problem["weight"][..., None] * gradient)
    if not near.any():
        return gradient, _expected_curvature(layout, problem, point)

    observed = 2.0 * near[:, None, None]
    of_contrast = (count + observed * (ratio - count)) / contrast**2
    other = precision - observed[..., None] * residual
    curvature = _curvature(layout, problem, precision, other, of_contrast)
    indefinite = _is_indefinite(curvature, problem["free"])
    if (rows := indefinite & tied.any((1, 2))).any():
        # The loss often bends down across an active constraint. Stiffening that direction
        # leaves the step along the constraint as it is.
        curvature[rows] += springs(tied[rows], curvature[rows], 5.0)
        indefinite[rows] = _is_indefinite(curvature[rows], problem["free"][rows])
    if indefinite.any():
        subset = take(problem, indefinite), take(point, indefinite)
        curvature[indefinite] = _expected_curvature(layout, *subset)
    return gradient, curvature


def _is_indefinite(curvature: Array, free: Array) -> Array:
    matrices = np.where(free[:, :, None] & free[:, None, :], curvature, np.eye(free.shape[1]))
    # NumPy's factorization is much the faster, but does not say which matrix failed.
    try:
        factor = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        factor = inverse_cholesky(matrices)
    return ~np.isfinite(factor[:, -1, -1])


def _improve(
    layout: Parameters, problem: Arrays, point: Arrays, near: Array, keep_ties: bool
) -> Arrays:
    values, above = point["values"], problem["above"]
    tied = above & (gaps(values) == 0) & keep_ties
    gradient, curvature = _derivatives(layout, problem, point, tied, near)
    target = ordered_minimum(values, gradient, curvature, above, problem["free"], tied)
    if layout.is_zero.any():
        target = np.maximum(target, 0.0)
    promised = ((values - target) * gradient).sum(1)
    return _backtrack(layout, problem, point, target, promised, _MAX_HALVINGS)


def _backtrack(
    layout: Parameters, problem: Arrays, point: Arrays, target: Array, promised: Array, tries: int
) -> Arrays:
    """Halve the step until the matrices are positive definite and the loss falls enough."""
    trial = _evaluate(layout, problem, target.copy())
    failed = ~(point["loss"] - trial["loss"] >= np.maximum(0.1 * promised, 0.0))
    if not failed.any():
        return trial
    for name, array in trial.items():
        array[failed] = point[name][failed]
    again = failed & (promised > _NEGLIGIBLE)
    if tries and again.any():
        halfway = (point["values"] + target)[again] / 2
        subset = take(problem, again), take(point, again)
        shorter = _backtrack(layout, *subset, halfway, promised[again] / 2, tries - 1)
        for name, array in trial.items():
            array[again] = shorter[name]
    return trial
