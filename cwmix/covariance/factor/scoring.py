"""Fisher scoring for the uniquenesses.

EM slows to a halt as a uniqueness nears zero; scoring reaches the bound in a few steps.
"""

import numpy as np

from cwmix.arrays import Array
from cwmix.covariance.factor.algebra import Spectrum
from cwmix.covariance.factor.codes import average
from cwmix.covariance.factor.scatter import Whole
from cwmix.linalg import solve_positive


def uniqueness_information(spectrum: Spectrum, chosen: Array) -> Array:
    """For relative changes of the `(S, K, m)` chosen uniquenesses, as the loadings follow them."""
    axes = np.take_along_axis(spectrum.axes, chosen[..., None], axis=2)
    awake = axes * (spectrum.strength > 1e-6)[..., None, :]
    return (np.eye(chosen.shape[-1]) - awake @ awake.swapaxes(-1, -2)) ** 2


def joint_system(
    scatter: Whole, share: Array, spectrum: Spectrum, loadings: Array, unit: Array
) -> tuple[Array, Array]:
    """Information and score for shared loadings, in multiples of the `(S, d)` `unit`, followed
    by the relative changes of each component's uniquenesses."""
    starts, k, d, q = loadings.shape
    precision = spectrum.solve(np.eye(d))
    uniqueness = spectrum.noise[..., 0] ** 2
    excess = precision @ scatter.times(precision) - precision
    solved = precision @ loadings
    weight = share[..., None, None]

    overlap = np.einsum("skij,skab->siajb", weight * precision, loadings.swapaxes(-1, -2) @ solved)
    overlap += np.einsum("skib,skja->siajb", weight * solved, solved)
    mixed = np.einsum("skij,skja->siakj", weight * precision, solved * uniqueness[..., None])
    white = precision * (spectrum.noise * spectrum.noise.swapaxes(-1, -2))
    own = np.einsum("skij,kl->skilj", weight * white * white, np.eye(k)).reshape(starts, k * d, -1)
    overlap, mixed = (
        2.0 * overlap.reshape(starts, d * q, -1),
        2.0 * mixed.reshape(starts, d * q, -1),
    )
    information = np.block([[overlap, mixed], [mixed.swapaxes(-1, -2), own]])

    on_loadings = 2.0 * average(excess @ loadings, share)
    on_noise = share[..., None] * uniqueness * excess.diagonal(0, 2, 3)
    score = np.hstack([on_loadings.reshape(starts, -1), on_noise.reshape(starts, -1)])
    units = np.hstack([unit.repeat(q, 1), np.ones((starts, k * d))])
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
