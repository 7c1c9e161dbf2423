"""Principal axes: finding them, turning them, and moving between them and matrices."""

import numpy as np

from cwmix.arrays import Array
from cwmix.linalg import eigh

_HALVINGS = 12
# Keeps a plane in which the variances are tied, so that any angle would do, from turning.
_LEAST_CURVATURE = 1e-6


def principal_axes(matrices: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues and their eigenvectors, for variables of very different scales."""
    # LAPACK keeps the small eigenvalues accurate only if the large variables come first.
    variances = matrices.diagonal(0, -2, -1).reshape(-1, matrices.shape[-1])
    order = (-np.fmax.reduce(variances, where=variances < np.inf, initial=0.0)).argsort()
    values, vectors = eigh(matrices.take(order, -1).take(order, -2))
    return values, vectors.take(order.argsort(), -2)


def compose(axes: Array, values: Array) -> Array:
    """axes diag(values) axes'."""
    return (axes * values[..., None, :]) @ axes.swapaxes(-1, -2)


def express(matrices: Array, axes: Array) -> Array:
    """axes' matrices axes."""
    return axes.swapaxes(-1, -2) @ matrices @ axes


def diagonal(matrices: Array) -> Array:
    return matrices.diagonal(0, -2, -1)


def from_diagonal(values: Array) -> Array:
    matrices = np.zeros((*values.shape, values.shape[-1]))
    np.einsum("...ii->...i", matrices)[...] = values
    return matrices


def pool(weights: Array, matrices: Array) -> Array:
    """The weighted sum over components, `(S, 1, d, d)`."""
    starts, k, d, _ = matrices.shape
    return (weights[:, None] @ matrices.reshape(starts, k, d * d)).reshape(starts, 1, d, d)


def rotation(angles: Array) -> Array:
    """The Cayley transform: a rotation by about the angles of a skew-symmetric matrix."""
    identity, half = np.eye(angles.shape[-1]), 0.5 * angles
    return np.linalg.solve(identity - half, identity + half)


def turn(share: Array, scatter: Array, values: Array) -> tuple[Array, Array]:
    """A rotation `(S, 1, d, d)` of common axes that suits `values` better, and the new scatter.

    `scatter` is expressed in the present axes. Every plane turns at once by the angle that
    would be best for it alone. This is Fisher scoring near the optimum, so unlike a
    majorisation step it does not slow down when the variables differ in scale.
    """
    precision = share[..., None] / values
    cross = precision.swapaxes(1, 2) @ diagonal(scatter)
    own = diagonal(cross)
    excess = cross - own[..., None]
    curvature = np.abs(excess + excess.swapaxes(1, 2)) + _LEAST_CURVATURE
    pull = (precision[..., None] * scatter).sum(1)
    angles = 0.5 * np.arctan2(2.0 * (pull - pull.swapaxes(1, 2)), curvature)[:, None]
    limit = own.sum(1) * (1 + 1e-14)
    for halving in range(_HALVINGS + 1):
        step = rotation(angles)
        turned = express(scatter, step)
        worse = (precision * diagonal(turned)).sum((1, 2)) > limit
        if not worse.any():
            break
        angles[worse] *= 0.5 if halving < _HALVINGS - 1 else 0.0
    return step, turned
