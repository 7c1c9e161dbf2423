"""Fisher scoring for the uniquenesses.

EM slows to a halt as a uniqueness nears zero; scoring reaches the bound in a few steps.
"""

import numpy as np

from cwmix.arrays import Array
from cwmix.covariance.factor.algebra import Spectrum, unit_vectors
from cwmix.covariance.factor.codes import average
from cwmix.covariance.factor.scatter import Scatter
from cwmix.linalg import solve_positive


def uniqueness_information(spectrum: Spectrum, chosen: Array) -> Array:
    """For relative changes of the `(S, K, m)` chosen uniquenesses, as the loadings follow them."""
    axes = np.take_along_axis(spectrum.axes, chosen[..., None], axis=2)
    awake = axes * (spectrum.strength > 1e-6)[..., None, :]
    return (np.eye(chosen.shape[-1]) - awake @ awake.swapaxes(-1, -2)) ** 2


def joint_system(
    scatter: Scatter, share: Array, spectrum: Spectrum, loadings: Array, unit: Array
) -> tuple[Array, Array]:
    """Information and score for the variables that the scatter knows in all components.

    First come their shared loadings, in multiples of the `(S, m)` `unit`, and then the relative
    changes of each component's uniquenesses.
    """
    starts, k, d, q = loadings.shape
    m = unit.shape[-1]
    chosen = unit_vectors(scatter.known, d)
    select = chosen.swapaxes(-1, -2)
    columns, every_solved = spectrum.solve(chosen), spectrum.solve(loadings)
    seen = scatter.times(columns)
    precision, solved, noise = select @ columns, select @ every_solved, select @ spectrum.noise
    weight = share[..., None, None]

    gram = loadings.swapaxes(-1, -2) @ every_solved
    overlap = np.einsum("skij,skab->siajb", weight * precision, gram)
    overlap += np.einsum("skib,skja->siajb", weight * solved, solved)
    overlap = 2.0 * overlap.reshape(starts, m * q, m * q)
    mixed = np.einsum("skij,skja->siakj", weight * precision, solved * noise**2)
    mixed = 2.0 * mixed.reshape(starts, m * q, k * m)
    white = precision * (noise * noise.swapaxes(-1, -2))
    own = np.einsum("skij,kl->skilj", weight * white * white, np.eye(k)).reshape(starts, k * m, -1)
    information = np.block([[overlap, mixed], [mixed.swapaxes(-1, -2), own]])

    on_loadings = 2.0 * average(seen.swapaxes(-1, -2) @ every_solved - solved, share)
    excess = (seen * columns).sum(-2) - precision.diagonal(0, 2, 3)
    on_noise = share[..., None] * noise[..., 0] ** 2 * excess
    score = np.hstack([on_loadings.reshape(starts, -1), on_noise.reshape(starts, -1)])
    units = np.hstack([unit.repeat(q, 1), np.ones((starts, k * m))])
    return information * units[:, :, None] * units[:, None, :], score * units


def bounded_step(information: Array, score: Array, lowest: Array, damping: float) -> Array:
    """A damped scoring step; what would pass `lowest` stops there and the rest is solved again."""
    identity = np.eye(score.shape[-1])
    information = information * (1.0 + damping * identity) + 1e-15 * identity
    held = (lowest > -1e-3) & (score < 0.0)
    for _ in range(3):
        system = np.where(held[..., None], identity, information)
        step = solve_positive(system, np.where(held, lowest, score))
        passed = (step < lowest) & ~held
        if not passed.any():
            break
        held = held | passed
    return np.maximum(step, lowest)
