"""Starts next to a fitted mixture: one component is taken away and put to use elsewhere.

With many components a random start seldom gets all of them right, but one that is nearly right is
mended by a few such moves.
"""

import numpy as np

from cwmix.arrays import Array
from cwmix.engine.passes import normalize
from cwmix.engine.starts import Cloud
from cwmix.linalg import eigh

# The first five cut a component in two; the last two gather a patch of units.
_WIDEST, _ANY_AXIS, _NARROWEST, _CROSS, _CORE, _STRAYS, _PATCH = range(7)
_KINDS = np.array(
    [_WIDEST, _STRAYS, _ANY_AXIS, _WIDEST, _PATCH, _NARROWEST, _WIDEST, _CROSS, _STRAYS, _CORE]
)


class Moves:
    """A plan of `count` starts with k components, from a fit's `(K, units)` log-densities.

    If the fit has k - 1 components, one is added and none is taken away. A new component gets at
    least `needed` units.
    """

    def __init__(
        self, cloud: Cloud, joint: Array, k: int, needed: int, count: int, rng: np.random.Generator
    ) -> None:
        self._cloud, self._needed, self._rng = cloud, needed, rng
        present, n = joint.shape
        self._joint = np.full((k, n), -1e300)
        self._joint[:present] = np.maximum(joint, -1e200)
        self._posterior = self._joint.copy()
        density = normalize(self._posterior[None], coarse=False)[0]
        by_fit = np.argsort(density)
        self._counted = np.ones(n)
        self._counted[by_fit[: int(cloud.trimmed * n)]] = 0.0
        self._strays = by_fit[int(cloud.trimmed * n / 2) :]

        self._kinds = _KINDS[np.arange(count) % len(_KINDS)]
        # Within each kind, the components take turns to be cut.
        turns = np.concatenate([rng.permutation(present) for _ in range(count // present + 1)])
        self._donors = turns[np.argsort(np.argsort(self._kinds, kind="stable"))]
        self._freed = np.full(count, k - 1) if present < k else self._least_missed(count)

    def starts(self, batch: slice) -> Array:
        """`(S, k, units)` responsibilities for some of the moves."""
        kinds, freed, donors = self._kinds[batch], self._freed[batch], self._donors[batch]
        starts, k = np.arange(len(kinds)), len(self._joint)
        distinct, which = np.unique(freed, return_inverse=True)
        without = np.where((np.arange(k) == distinct[:, None])[..., None], -1e300, self._joint)
        normalize(without, self._counted, coarse=True)
        resp = without[which]

        # Cutting the component that took over the freed units redraws the border between the two.
        inherited = np.einsum(
            "dkn,dn->dk", without, self._posterior[distinct] * self._cloud.weights
        )
        inherited[np.arange(len(distinct)), distinct] = -1.0
        redraw = (self._rng.random(len(kinds)) < 0.3) & (kinds != _WIDEST)
        redraw &= inherited.max(1)[which] > 1e-100
        donors = np.where(redraw | (donors == freed), inherited.argmax(1)[which], donors)

        cuts, patches = starts[kinds < _STRAYS], starts[kinds >= _STRAYS]
        members = resp[cuts, donors[cuts]]
        given = members * self._halves(members, kinds[cuts])
        resp[cuts, donors[cuts]] -= given
        resp[cuts, freed[cuts]] = given
        gathered = self._patches(kinds[patches])
        resp[patches] *= ~gathered[:, None]
        resp[patches, freed[patches]] = gathered
        return self._cloud.finish(resp, 1e-3 * (self._rng.random(len(kinds)) < 0.5))

    def _least_missed(self, count: int) -> Array:
        """Mostly the components whose loss would cost least, but any can be in the wrong place."""
        others = np.log(np.maximum(1.0 - self._posterior, 1e-16))
        order = np.argsort(-others @ (self._cloud.weights * self._counted))
        rng, k = self._rng, len(order)
        ranks = np.where(
            rng.random(count) < 0.7, rng.geometric(0.6, count) - 1, rng.integers(k, size=count)
        )
        return order[ranks % k]

    def _patches(self, kinds: Array) -> Array:
        """`(S, units)` masks of the units nearest a badly fitted one, or nearest any."""
        points, rng, count = self._cloud.points, self._rng, len(kinds)
        n = points.shape[1]
        ranks = (len(self._strays) * 0.25) ** rng.random(count) - 1
        seeds = np.where(
            kinds == _STRAYS, self._strays[ranks.astype(int)], self._cloud.draw(rng, (count,))
        )
        distance = (points * points).sum(0) - 2.0 * points.T[seeds] @ points
        fewest = self._needed + 1
        sizes = fewest * max(n / len(self._joint) / fewest / 2, 1.0) ** (rng.random(count) ** 2)
        edges = np.sort(distance, axis=1)[np.arange(count), np.minimum(sizes, n - 1).astype(int)]
        return distance <= edges[:, None]

    def _halves(self, members: Array, kinds: Array) -> Array:
        """`(S, units)` masks that cut each set of members in two."""
        points, rng, count = self._cloud.points, self._rng, len(members)
        m = len(points)
        shares = members * self._cloud.weights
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
        side = (
            first + (rng.standard_normal(count) * np.where(kinds == _ANY_AXIS, 0.7, 0.2))[:, None]
        )
        side[kinds == _CROSS] = (first * second)[kinds == _CROSS]
        side[kinds == _CORE] = m - 0.6 - (whitened[kinds == _CORE] ** 2).sum(1)
        return side > 0
