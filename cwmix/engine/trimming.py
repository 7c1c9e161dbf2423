"""Which units a trimmed likelihood keeps."""

import math
from dataclasses import dataclass

import numpy as np

from cwmix.arrays import Array

# Scores this close count as tied, so that a recomputed score falls on the same side.
TIE = 1e-10


@dataclass(frozen=True)
class Trimming:
    """The share of units to leave out, and for the two-step method the share left out by x."""

    share: float
    x_share: float | None = None
    # Groups are ranked by how far they fall below this log-density per row. Without it the
    # ranking would favour small groups or large ones, depending on the data's units.
    row_baseline: float = 0.0

    def kept_weight(self, total: float, whole: bool) -> float:
        return kept_count(total, self.share) if whole else total * (1.0 - self.share)


@dataclass(frozen=True)
class Cutoff:
    """Per start, the lowest score kept and the share of its ties that is kept."""

    score: Array
    # (S, 1), or (S, units) to tell tied units apart.
    tied_share: Array

    def kept(self, scores: Array) -> Array:
        """`(S, units)` shares kept of each unit."""
        excess = scores - self.score[:, None]
        return np.where(excess > TIE, 1.0, (excess >= -TIE) * self.tied_share)


def kept_count(total: float, share: float) -> int:
    # 90 * (1 - 0.3) is just under 63 in floating point.
    return math.floor(total * (1.0 - share) * (1.0 + 1e-12))


def find_cutoff(scores: Array, weights: Array | None, kept_weight: float) -> Cutoff:
    if weights is None:
        rank = scores.shape[1] - math.ceil(kept_weight)
        score = np.partition(scores, rank, axis=1)[:, rank]
    else:
        order = np.argsort(-scores, axis=1)
        short = (weights[order].cumsum(1) < kept_weight * (1.0 - 1e-12)).sum(1)
        starts = np.arange(len(scores))
        score = scores[starts, order[starts, np.minimum(short, scores.shape[1] - 1)]]
    excess = scores - score[:, None]
    above, reached = excess > TIE, excess >= -TIE
    above, reached = (m.sum(1) if weights is None else m @ weights for m in (above, reached))
    return Cutoff(score, ((kept_weight - above) / (reached - above))[:, None])


def central_in_x(x: Array, members: Array, share: float) -> Array:
    """The second trimming step: of each component's `members`, the weights most central in x.

    `x` is `(m, units)` and `members` `(S, K, units)`. Centrality is by the minimum covariance
    determinant, found by concentration steps from the rows nearest the median.
    """
    size = members.sum(-1, keepdims=True)
    whole = (members == np.rint(members)).all()
    wanted = np.floor(size * (1.0 - share) * (1.0 + 1e-12)) if whole else size * (1.0 - share)

    def lowest(values: Array, weight: Array) -> Array:
        order = np.argsort(np.where(members > 0, values, np.inf), axis=-1)
        ordered = np.take_along_axis(members, order, -1)
        taken = np.clip(weight - (ordered.cumsum(-1) - ordered), 0.0, ordered)
        chosen = np.empty_like(members)
        np.put_along_axis(chosen, order, taken, -1)
        return chosen

    halves = [lowest(column, 0.5 * size) > 0 for column in x]
    medians = np.stack([np.where(half, c, -np.inf).max(-1) for half, c in zip(halves, x)], -1)
    chosen = lowest(((x - medians[..., None]) ** 2).sum(-2), wanted)
    for _ in range(20):
        shares = chosen / np.maximum(chosen.sum(-1, keepdims=True), 1e-300)
        centred = x - (shares @ x.T)[..., None]
        scatter = (centred * shares[:, :, None]) @ centred.swapaxes(-1, -2)
        precision = np.linalg.inv(np.nan_to_num(scatter) + 1e-10 * np.eye(len(x)))
        before, chosen = chosen, lowest(((precision @ centred) * centred).sum(-2), wanted)
        if np.array_equal(before, chosen):
            break
    return chosen
