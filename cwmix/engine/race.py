"""Spending passes only on the starts that can still win."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cwmix.arrays import Array, take
from cwmix.engine.blocks import Block
from cwmix.engine.climb import WINDOW, Climb
from cwmix.engine.model import Model
from cwmix.engine.passes import log_joint, normalize
from cwmix.engine.spikes import allowance

# Gains per unit below which a start is close enough to its optimum to be ranked.
SETTLED = 1e-6
# A start is given up if this many times its recent gain would not catch the leader.
_OPTIMISM = 15.0
# Every this many passes, the field may be cut by half.
_HALF_LIFE = 5
_FEWEST = 4
# Other optima within this log-likelihood of the best show that the surface is rugged.
_NEAR = 10.0


@dataclass
class Tally:
    """What became of the starts of a search."""

    starts: int = 0
    # Those before any moves.
    first_starts: int = 0
    collapsed: int = 0
    spikes: int = 0
    # True if the winner was found only once, among many optima that are nearly as good.
    unsure: bool = False
    wrecks: list = field(default_factory=list, repr=False)

    def note_failures(self, climb: Climb) -> None:
        self.collapsed += climb.n_failed
        self.wrecks = (self.wrecks + climb.wrecks)[:4]
        climb.n_failed, climb.wrecks = 0, []


def scores(climb: Climb) -> Array:
    """The objective less what chance could have added; the order in which starts are ranked."""
    source, model, shares = climb.source, climb.model, climb.params[0]["share"]
    mean_weight = source.total_weight / source.n_units
    if source.whole_weights:
        return climb.objective - allowance(
            model, climb.params, shares * source.n_rows * mean_weight
        )
    # Weights that aren't counts say nothing of how many rows a component rests on.
    chance = allowance(model, climb.params, shares * source.n_rows)
    if chance.any():
        params = take(climb.params, chance > 0)
        sizes = source.total(partial(_rows_held, model, model.prepare(params)))
        chance[chance > 0] = allowance(model, params, sizes)
    return climb.objective - chance * mean_weight


def _rows_held(model: Model, prepared: list, block: Block) -> Array:
    joint = log_joint(model, prepared, block)[0]
    normalize(joint, block.sizes, coarse=True)
    return joint.sum(-1)


class Race:
    """Runs a climb until only distinct optima are left in it, best first.

    Those are the ones within `margin` of the best. A `champion`'s leader counts for the best too,
    and starts that follow it are left out. A `patient` race gives no start up.
    """

    def __init__(
        self,
        climb: Climb,
        tally: Tally,
        champion: Climb | None = None,
        margin: float = 0.0,
        patient: bool = False,
    ) -> None:
        self.climb, self._tally, self._margin, self._patient = climb, tally, margin, patient
        self._unit = climb.source.total_weight
        self._champion = None if champion is None else (scores(champion)[:1], _shares(champion)[:1])
        # By entrant: how many starts follow it, the first of them, and where it was heading when
        # it was given up.
        self.followers = np.ones(climb.n_entered, int)
        self._earliest = np.arange(climb.n_entered)
        self._outlook = np.full(climb.n_entered, -np.inf)
        self._best = -np.inf

    @property
    def votes(self) -> Array:
        """How many starts were seen to reach each optimum left."""
        return self.followers[self.climb.ids]

    def leader_among(self, first: int) -> bool:
        """Whether one of the first entrants leads, or follows the leader."""
        return bool(self._earliest[self.climb.ids[0]] < first)

    @property
    def near_misses(self) -> int:
        """How many starts were heading for another optimum almost as good as the best."""
        scale = self._unit / self.climb.source.n_units
        outlook, rest = self._outlook.copy(), slice(0 if self._champion else 1, None)
        if self._margin:
            outlook[self.climb.ids[rest]] = self.climb.objective[rest]
        return int(self.followers[outlook > self._best - _NEAR * scale].sum())

    def run(self, max_passes: int) -> "Race":
        climb, refined = self.climb, False
        while len(climb):
            passes = min(max(WINDOW + 1 - climb.n_passes, 2), max_passes - climb.n_passes)
            for _ in range(passes):
                if len(climb):
                    climb.step()
            if not len(climb):
                break
            gain = climb.recent_gain()
            order = self._contenders(scores(climb), gain)
            out_of_time = climb.n_passes >= max_passes
            done = out_of_time or bool((gain[order] <= SETTLED * self._unit).all())
            if done or len(order) < len(climb):
                climb.keep(order)
            due = done or (not refined and climb.n_passes > _HALF_LIFE)
            if due and len(climb) and not out_of_time:
                refined = True
                done &= not climb.refine()
            if done:
                break
        self._tally.note_failures(climb)
        return self

    def _contenders(self, score: Array, gain: Array) -> Array:
        climb = self.climb
        order = self._merge_twins(score, gain) if len(score) > 1 or self._champion else np.arange(1)
        to_beat = self._champion[0][0] + SETTLED * self._unit if self._champion else -np.inf
        self._best = max(score.max(), to_beat)
        if self._patient or not len(order):
            return order
        score, gain = score[order], gain[order]
        alive = score + _OPTIMISM * gain + self._margin >= self._best
        if not self._champion and gain[0] > SETTLED * self._unit:
            # The leader may yet collapse.
            alive[:2] = True
        outlook = score + np.minimum(gain, self._unit)
        quota = max(_FEWEST, int(climb.n_entered * 0.5 ** (climb.n_passes / _HALF_LIFE)))
        if alive.sum() > quota:
            ranking = np.where(alive, outlook + np.minimum(gain, self._unit), -np.inf)
            alive[np.argsort(-ranking[1:])[quota - 1 :] + 1] = False
        if not alive.all():
            ids = climb.ids[order[~alive]]
            self._outlook[ids] = outlook[~alive]
            spikes = climb.objective[order[~alive]] > np.maximum(self._best, score[~alive] + 1e-9)
            self._tally.spikes += int(self.followers[ids] @ spikes)
        return order[alive]

    def _merge_twins(self, score: Array, gain: Array) -> Array:
        """The starts by falling score, less those that follow a better one or the champion."""
        order = np.argsort(-score, kind="stable")
        score, shares = score[order], _shares(self.climb)[order]
        reach = np.minimum(3.0 * gain[order], 2e-4 * self._unit) + SETTLED * self._unit

        def follow(ahead: Array, ahead_shares: Array) -> Array:
            alike = np.abs(ahead_shares[:, None] - shares).max(-1) < 0.02 / shares.shape[1] ** 0.5
            return alike & (ahead[:, None] - score < reach)

        leaders = follow(score, shares).argmax(0)
        distinct = leaders == np.arange(len(order))
        if not distinct.all():
            while (leaders[leaders] != leaders).any():
                leaders = leaders[leaders]
            ids = self.climb.ids[order]
            self.followers[ids] = np.bincount(leaders, self.followers[ids], len(order))
            np.minimum.at(self._earliest, ids[leaders], self._earliest[ids])
        if self._champion:
            behind = score < self._champion[0] + SETTLED * self._unit
            distinct &= ~(follow(*self._champion)[0] & behind)
        return order[distinct]


def _shares(climb: Climb) -> Array:
    """What tells optima apart whatever the order of their components."""
    return np.sort(climb.params[0]["share"], axis=1)
