"""Coordinates around a fitted factor structure, and the bounds that it has reached."""

from collections.abc import Callable

import numpy as np

from cwmix.arrays import Array
from cwmix.covariance.factor.algebra import Spectrum, apply, variances, with_covariance
from cwmix.covariance.factor.codes import Constraints
from cwmix.covariance.structure import Chart, State

# Shares of variance below which a uniqueness or a factor counts as absent.
_HEYWOOD = 1e-4
_ABSENT = 1e-6


def boundary(rules: Constraints, state: State, names: tuple[str, ...]) -> tuple[str, ...]:
    """The bounds that a state with one start has reached, as phrases."""
    k, d, q = state["loadings"].shape[1:]
    labels = [repr(name) for name in names] or [f"variable {j}" for j in range(d)]

    def where(g: int, shared: bool) -> str:
        return "" if shared or k == 1 else f" in component {g}"

    found = [
        f"the uniqueness of {', '.join(labels[j] for j in np.flatnonzero(held))} is zero"
        f"{where(g, rules.shared_noise)} (a Heywood case)"
        for g, held in enumerate(_heywood(rules, state))
        if held.any()
    ]
    return tuple(found) + tuple(
        f"{q - rank} of the {q} factors ha{'s' if q - rank == 1 else 've'} no variance"
        f"{where(g, rules.shared_loadings)}"
        for g, rank in enumerate(_ranks(rules, state))
        if rank < q
    )


def chart_around(rules: Constraints, state: State, names: tuple[str, ...]) -> Chart:
    k = state["loadings"].shape[1]
    free = ~_heywood(rules, state)
    n_noise = int(free.sum())
    size, factors_at = (_common_factors if rules.common_span else _loadings)(rules, state)

    def at(steps: Array) -> State:
        growth = np.exp(_spread(steps[:, :n_noise], free))
        moved = {
            key: value.repeat(k // value.shape[1], 1)
            for key, value in factors_at(steps[:, n_noise:]).items()
        }
        moved["uniqueness"] = state["uniqueness"] * growth
        return with_covariance(moved) if "covariance" in state else moved

    return Chart(n_noise + size, at, boundary(rules, state, names))


def _heywood(rules: Constraints, state: State) -> Array:
    """Which of the distinct uniquenesses are at zero: `(K or 1, d or 1)`."""
    held = (state["uniqueness"] < _HEYWOOD * variances(state))[0]
    if rules.isotropic:
        held = np.zeros((len(held), 1), bool)
    return held.all(0, keepdims=True) if rules.shared_noise else held


def _ranks(rules: Constraints, state: State) -> Array:
    """The number of factors with variance, for each distinct matrix of loadings."""
    ranks = (Spectrum.of(state["loadings"], state["uniqueness"]).strength[0] > _ABSENT).sum(-1)
    return ranks.max(keepdims=True) if rules.shared_loadings else ranks


def _loadings(rules: Constraints, state: State) -> tuple[int, Callable[[Array], State]]:
    ranks = _ranks(rules, state)
    unit = np.sqrt(variances(state)[0, : len(ranks), :, None])
    size, at = _up_to_rotation(state["loadings"][0, : len(ranks)] / unit, ranks)
    return size, lambda steps: {"loadings": unit * at(steps)}


def _common_factors(rules: Constraints, state: State) -> tuple[int, Callable[[Array], State]]:
    k, d, q = state["loadings"].shape[1:]
    unit = np.sqrt(variances(state)[0].mean(0))[:, None]
    frame = np.linalg.svd(state["basis"][0, 0] / unit)[0]
    span, outside = frame[:, :q], frame[:, q:]
    means = state["mean"][0] / unit.T @ span
    # Tilting the span moves a mean by its distance from 0, so such tilts get smaller units.
    _, reach, turn = np.linalg.svd(np.vstack([means, np.eye(q)]), full_matrices=False)
    size, roots_at = _up_to_rotation(span.T @ (state["loadings"][0] / unit), _ranks(rules, state))

    def at(steps: Array) -> State:
        tilt, shift, rest = np.split(steps, [(d - q) * q, (d - q + k) * q], axis=1)
        basis = unit * (span + outside @ (tilt.reshape(-1, 1, d - q, q) / reach) @ turn)
        mean = apply(basis, means + shift.reshape(-1, k, q))
        return {"basis": basis, "loadings": basis @ roots_at(rest), "mean": mean}

    return (d - q + k) * q + size, at


def _up_to_rotation(matrices: Array, ranks: Array) -> tuple[int, Callable[[Array], Array]]:
    """Moves of `(K, m, q)` matrices that are triangular in their singular vectors, so that none
    is a rotation. Columns beyond the rank stay as they are."""
    m, q = matrices.shape[1:]
    left, _, right = np.linalg.svd(matrices)
    free = np.tri(m, q, dtype=bool) & (np.arange(q) < ranks[:, None, None])
    return int(free.sum()), lambda steps: matrices + left @ _spread(steps, free) @ right


def _spread(steps: Array, free: Array) -> Array:
    """`(B, size)` steps placed where `free` holds, with zeros elsewhere."""
    placed = np.zeros((len(steps), *free.shape))
    placed[:, free] = steps
    return placed
