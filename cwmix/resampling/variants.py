"""Summing over the levels that a row's missing categorical regressors could have.

Such a row stands for several variants, one per combination of levels; any other row for one.
"""

import numpy as np
import pandas as pd

from cwmix.arrays import Array
from cwmix.engine.blocks import Block
from cwmix.engine.model import Model
from cwmix.engine.passes import log_joint, normalize
from cwmix.formula.frames import get_column
from cwmix.parts.protocol import Params
from cwmix.resampling.outcomes import choose

# A row with more combinations than this keeps its gaps.
_MOST_VARIANTS = 1000


def expand(frame: pd.DataFrame, levels: dict[str, tuple]) -> tuple[pd.DataFrame, Array]:
    """The variants for gaps in the columns of `levels`, and the position of each one's row."""
    choices = {n: np.where(get_column(frame, n).isna(), len(own), 1.0) for n, own in levels.items()}
    counts = np.prod([np.ones(len(frame)), *choices.values()], axis=0)
    counts = np.where(counts > _MOST_VARIANTS, 1, counts).astype(int)
    origin = np.arange(len(frame)).repeat(counts)
    if len(origin) == len(frame):
        return frame, origin
    variants = frame.iloc[origin].copy()
    rank = np.arange(len(origin)) - np.searchsorted(origin, origin)
    for name, own in levels.items():
        rank, code = np.divmod(rank, choices[name][origin].astype(int))
        open_ = ((choices[name] > 1) & (counts > 1))[origin]
        variants[name] = np.where(open_, np.array(own, object)[code], variants[name].astype(object))
    return variants, origin


class Posterior:
    """The joint law of each row's component and variant. A row's variants are neighbours."""

    def __init__(self, model: Model, params: list[Params], block: Block, origin: Array) -> None:
        new_row = np.r_[True, origin[1:] != origin[:-1]]
        self._firsts, self._row = np.flatnonzero(new_row), new_row.cumsum() - 1
        units = block.to_rows(np.arange(block.n_units))[self._firsts]
        _, leaders, self._unit = np.unique(units, return_index=True, return_inverse=True)

        known = None if block.known is None else block.to_rows(block.known)
        # Without groups the block itself serves, and keeps what the parts encode.
        apart = block if block.sizes is None else Block(block.rows, known=known)
        joint = log_joint(model, model.prepare(params), apart)[0][0]
        mixing = model.parts[0]
        log_share = mixing.log_prob(params[0], apart.encoded(mixing))[0]
        by_row = np.logaddexp.reduceat(joint, self._firsts, axis=1)
        self._within = np.nan_to_num(np.exp(joint - by_row[:, self._row]))
        # A group's mixing weight counts once.
        log_share = np.broadcast_to(log_share, joint.shape)[:, self._firsts]
        self._by_unit = np.add.reduceat(by_row - log_share, leaders, axis=1) + log_share[:, leaders]
        normalize(self._by_unit[None])
        # (K, variants); they add up to 1 over the components and a row's variants.
        self.weights = self._by_unit[:, self._unit[self._row]] * self._within

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each variant's component, and a mask of one variant per row."""
        labels = choose(self._by_unit, rng)[self._unit[self._row]]
        # The first of exponential clocks to ring is drawn in proportion to its rate.
        times = rng.exponential(size=len(labels)) / self._within[labels, np.arange(len(labels))]
        return labels, times == np.minimum.reduceat(times, self._firsts)[self._row]
