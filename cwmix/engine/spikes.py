"""Telling a chance alignment of a few rows from a real tight cluster.

Any data hold a few rows that lie almost on a line. A component that fits them gains about
log(1 / its relative width) for each row that it can fit exactly, and a little more for having had
its pick of the rows. Ranking takes that much away from components that are both small and thin. A
real cluster gains as much on every one of its rows, or is far from all others, and still wins.
"""

import numpy as np

from cwmix.arrays import Array
from cwmix.engine.model import Model
from cwmix.parts.protocol import Params

# A component is small below this many rows beyond those it can fit exactly...
_SMALL = 20.0
# ...and thin below this ratio of its variance to the pooled one, if it has no rows to spare.
_THIN = 0.1
# So few rows always look thin in some direction. If they lie apart from all other components, and
# a few are to spare, they must be this many times thinner to raise doubt.
_ISOLATED = 100.0
_FEWEST_SPARE = 2.5


def allowance(model: Model, params: list[Params], sizes: Array) -> Array:
    """`(S,)` log-likelihood that chance could have given each start's small, thin components.

    `sizes`, `(S, K)`, counts the components' rows.
    """
    shares = params[0]["share"]
    total = np.zeros(len(shares))
    if model.k == 1:
        return total
    for part, own in zip(model.parts[1:], params[1:]):
        spare = sizes - part.rows_needed
        if part.common or spare.min() >= _SMALL:
            continue
        thinness = part.thinness(own, shares)
        if thinness is None:
            continue
        # The more rows a component has to spare, the thinner it must be to raise doubt.
        limit = _THIN * 10.0 ** (-2.0 * np.maximum(spare, 0.0) / _SMALL)
        suspect = (spare < _SMALL) & (thinness < limit)
        if not suspect.any():
            continue
        n_rows = sizes.sum(1, keepdims=True)
        plausible = suspect & (spare > _FEWEST_SPARE) & (_ISOLATED * thinness > limit)
        if plausible.any():
            for other, its in zip(model.parts[1:], params[1:]):
                suspect &= ~(plausible & other.isolated(its, n_rows))
        chance = (part.rows_needed + 1) * (np.log(n_rows) - 0.5 * np.log(thinness))
        total += np.where(suspect, chance, 0.0).sum(1)
    return total
