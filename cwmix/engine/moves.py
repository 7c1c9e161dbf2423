"""Starts next to a fitted mixture: one component is taken away and put to use elsewhere.

With many components a random start seldom gets all of them right, but one that is nearly right is
mended by a few such moves.
"""

import numpy as np

from cwmix.arrays import Array
from cwmix.engine.passes import normalize
from cwmix.engine.starts import Cloud
from cwmix.linalg import eigh

_WIDEST, _ANY_AXIS, _NARROWEST, _CROSS, _CORE, _STRAYS, _PATCH = range(7)
_KINDS = np.array(
    [_WIDEST, _STRAYS, _ANY_AXIS, _WIDEST, _PATCH, _NARROWEST, _CROSS, _WIDEST, _CORE, _ANY_AXIS]
)


def moves(
    cloud: Cloud, joint: Array, k: int, needed: int, count: int, rng: np.random.Generator
) -> Array:
    """`(count, k, units)` starts from a fit's `(K, units)` log-densities.

    If the fit has k - 1 components, the last is added and none is taken away. A new component gets
    at least `needed` units.
    """
    resp, freed, density = _free_one(cloud, joint, k, count, rng)
    starts, n = np.arange(count), joint.shape[1]
    kinds = _KINDS[starts % len(_KINDS)]

    # Every component gets its turn to be split, and so do those that took over the freed units.
    donors = np.concatenate([rng.permutation(len(joint)) for _ in range(count // len(joint) + 1)])
    donors = donors[np.argsort(np.argsort(kinds, kind="stable"))]
    if len(joint) == k:
        heirs = np.einsum("skn,sn->sk", resp, np.exp(joint[freed] - density) * cloud.weights)
        again = (donors == freed) | ((rng.random(count) < 0.3) & (kinds != _WIDEST))
        donors = np.where(
            again, (heirs + 1e-300 * (np.arange(k) != freed[:, None])).argmax(1), donors
        )
    given = _halves(cloud, resp[starts, donors], kinds, rng) * resp[starts, donors]
    resp[starts, donors] -= given

    # The other moves gather a patch of units, around a badly fitted one or around any.
    patches = np.flatnonzero(kinds >= _STRAYS)
    resp[patches, donors[patches]] += given[patches]
    badly_fitted = np.argsort(density)[int(cloud.trimmed * n / 2) :]
    ranks = (len(badly_fitted) * 0.25) ** rng.random(len(patches)) - 1
    seeds = np.where(
        kinds[patches] == _STRAYS, badly_fitted[ranks.astype(int)], cloud.draw(rng, patches.shape)
    )
    points = cloud.points
    distance = (points * points).sum(0) - 2.0 * points.T[seeds] @ points
    sizes = (needed + 1) * max(n / k / (needed + 1) / 2, 1.0) ** (rng.random(len(patches)) ** 2)
    edges = np.sort(distance, axis=1)[np.arange(len(patches)), np.minimum(sizes, n - 1).astype(int)]
    given[patches] = distance <= edges[:, None]
    resp[patches] *= 1.0 - given[patches, None]

    resp[starts, freed] = given
    return cloud.finish(resp)


def _free_one(
    cloud: Cloud, joint: Array, k: int, count: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Posteriors in which one component has no units, which one that is, and the fit's density."""
    posterior = joint[None].copy()
    density = normalize(posterior)[0]
    counted = np.ones(len(density))
    if cloud.trimmed:
        counted[density < np.quantile(density, cloud.trimmed)] = 0.0
    if len(joint) < k:
        resp = np.concatenate([posterior, np.zeros((1, 1, len(density)))], axis=1) * counted
        return resp.repeat(count, axis=0), np.full(count, k - 1), density

    without = np.where(np.eye(k, dtype=bool)[..., None], -1e300, np.maximum(joint, -1e200))
    loss = (density - normalize(without)) @ (cloud.weights * counted)
    # Mostly the components that would be missed least, but any can be in the wrong place.
    ranks = np.where(
        rng.random(count) < 0.7, rng.geometric(0.6, count) - 1, rng.integers(k, size=count)
    )
    freed = np.argsort(loss)[ranks % k]
    return without[freed] * counted, freed, density


def _halves(cloud: Cloud, members: Array, kinds: Array, rng: np.random.Generator) -> Array:
    """`(count, units)` masks that cut each set of members in two."""
    points, count = cloud.points, len(members)
    m = len(points)
    shares = members * cloud.weights
    shares /= shares.sum(1, keepdims=True) + 1e-300
    centred = points - (shares @ points.T)[..., None]
    values, vectors = eigh((centred * shares[:, None]) @ centred.swapaxes(1, 2))
    scale = np.where(values > 1e-10 * values[:, -1:], values, np.inf) ** -0.5
    whitened = (vectors * scale[:, None]).swapaxes(1, 2) @ centred

    directions = rng.standard_normal((count, 2, m))
    directions[kinds == _WIDEST, 0, -1] = 5.0 * np.sqrt(m)
    directions[(kinds == _NARROWEST) | (kinds == _CROSS), 0, 0] = 5.0 * np.sqrt(m)
    directions[kinds == _CROSS, 1, 0] = 0.0
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    first, second = (directions @ whitened).swapaxes(0, 1)
    side = first + (rng.standard_normal(count) * np.where(kinds == _ANY_AXIS, 0.7, 0.2))[:, None]
    side = np.where((kinds == _CROSS)[:, None], first * second, side)
    side = np.where((kinds == _CORE)[:, None], 0.6 * m - (whitened * whitened).sum(1), side)
    return side > 0
