"""The names of quadrics, by rank and signature."""

import numpy as np

from cwmix.arrays import Array

# In coordinates where the two components' precisions add up to the identity.
TOLERANCE = 1e-9

# By the dimension, then the squares of each sign that add up to 1: (positive, negative).
_CENTRAL = {
    1: {(1, 0): "two points"},
    2: {(2, 0): "ellipse", (1, 1): "hyperbola", (1, 0): "parallel lines"},
    3: {
        (3, 0): "ellipsoid",
        (2, 1): "hyperboloid of one sheet",
        (1, 2): "hyperboloid of two sheets",
        (2, 0): "elliptic cylinder",
        (1, 1): "hyperbolic cylinder",
        (1, 0): "parallel planes",
    },
}
# The squares add up to 0; the commoner sign comes first.
_CONICAL = {
    1: {(1, 0): "point"},
    2: {(2, 0): "point", (1, 1): "intersecting lines", (1, 0): "coincident lines"},
    3: {
        (3, 0): "point",
        (2, 1): "cone",
        (2, 0): "line",
        (1, 1): "intersecting planes",
        (1, 0): "coincident planes",
    },
}
# The squares add up to a further coordinate; the commoner sign comes first.
_PARABOLIC = {
    1: {(0, 0): "point"},
    2: {(1, 0): "parabola", (0, 0): "line"},
    3: {
        (2, 0): "elliptic paraboloid",
        (1, 1): "hyperbolic paraboloid",
        (1, 0): "parabolic cylinder",
        (0, 0): "plane",
    },
}


def classify(form: Array) -> str:
    """The kind of the set where (1, u) `form` (1, u)' = 0, for coordinates u of unit scale."""
    d = len(form) - 1
    values, vectors = np.linalg.eigh(form[1:, 1:])
    linear = form[0, 1:] @ vectors
    curved = np.abs(values) > TOLERANCE
    signs = int((values > TOLERANCE).sum()), int((values < -TOLERANCE).sum())
    unsigned = max(signs), min(signs)
    if np.linalg.norm(linear[~curved]) > TOLERANCE * max(1.0, float(np.linalg.norm(linear))):
        return _PARABOLIC[d][unsigned] if d <= 3 else "quadric" if curved.any() else "hyperplane"

    completed = linear[curved] ** 2 / values[curved]
    level = completed.sum() - form[0, 0]
    if abs(level) <= TOLERANCE * max(1.0, np.abs(completed).sum()):
        if not curved.any():
            return "everywhere"
        return _CONICAL[d][unsigned] if d <= 3 else "quadric"
    signs = signs if level > 0 else (signs[1], signs[0])
    if not signs[0]:
        return "empty"
    return _CENTRAL[d][signs] if d <= 3 else "quadric"
