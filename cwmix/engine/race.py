"""Spending passes only on the starts that can still win."""

from dataclasses import dataclass, field

import numpy as np

from cwmix.arrays import Array
from cwmix.engine.climb import WINDOW, Climb
from cwmix.engine.spikes import allowance

# Gains per unit below which a start is close enough to its optimum to be ranked.
SETTLED = 1e-7
# A start is given up if this many times its recent gain would not catch the leader.
_OPTIMISM = 12.0
# Every this many passes, the field may be cut by half.
_HALF_LIFE = 6
_FEWEST = 4


@dataclass
class Tally:
    """What became of the starts of a search."""

    starts: int = 0
    # Those before any moves.
    first_starts: int = 0
    collapsed: int = 0
    spikes: int = 0
    wrecks: list = field(default_factory=list, repr=False)

    def note_failures(self, climb: Climb) -> None:
        self.collapsed += climb.n_failed
        self.wrecks = (self.wrecks + climb.wrecks)[:4]
        climb.n_failed, climb.wrecks = 0, []


def scores(climb: Climb) -> Array:
    """The objective less what chance could have added; the order in which starts are ranked."""
    source = climb.source
    n_rows = source.n_rows * max(1.0, source.total_weight / source.n_units * source.whole_weights)
    chance = allowance(climb.model, climb.params, n_rows)
    return climb.objective - chance * min(1.0, source.total_weight / source.n_units)


def race(
    climb: Climb,
    tally: Tally,
    max_passes: int,
    to_beat: float = -np.inf,
    margin: float = 0.0,
    patient: bool = False,
    votes: Array | None = None,
) -> Array:
    """Leave in `climb`, best first, the distinct optima within `margin` of the best.

    Returns how many starts were seen to reach each. A `patient` race gives none up.
    """
    unit = climb.source.total_weight
    entrants = len(climb)
    votes = np.ones(climb.n_entered, int) if votes is None else votes.copy()
    refinements = 0
    while len(climb):
        for _ in range(min(WINDOW if climb.n_passes < WINDOW else 2, max_passes - climb.n_passes)):
            if len(climb):
                climb.step()
        if not len(climb):
            break
        score, gain = scores(climb), climb.recent_gain()
        settled = gain <= SETTLED * unit
        order = _merge_twins(climb, score, gain, votes)
        if not patient:
            hope = score + _OPTIMISM * gain + margin
            alive = hope[order] >= max(score[order[0]], to_beat + 10 * SETTLED * unit)
            if not settled[order[0]] and to_beat == -np.inf:
                # The leader may yet collapse.
                alive[:2] = True
            quota = max(_FEWEST, int(entrants * 0.5 ** (climb.n_passes / _HALF_LIFE)))
            prospects = (score + 2.0 * np.minimum(gain, unit))[order] - 1e300 * ~alive
            prospects[0] = np.inf
            alive[np.argsort(-prospects)[quota:]] = False
            given_up = order[~alive]
            tally.spikes += int((climb.objective[given_up] > max(score[order[0]], to_beat)).dot(
                votes[climb.ids[given_up]] * (score[given_up] < climb.objective[given_up])
            ))  # fmt: skip
            order = order[alive]
        done = settled[order].all() or climb.n_passes >= max_passes
        if done or len(order) < len(climb):
            climb.keep(order)
        due = done or (not refinements and climb.n_passes > _HALF_LIFE)
        if due and len(climb) and climb.n_passes < max_passes:
            refinements += 1
            done &= not climb.refine()
        if done:
            break
    tally.note_failures(climb)
    return votes[climb.ids]


def _merge_twins(climb: Climb, score: Array, gain: Array, votes: Array) -> Array:
    """The starts by falling score, less those that follow a better one, which gets their votes."""
    order = np.argsort(-score, kind="stable")
    unit = climb.source.total_weight
    shares = np.sort(climb.params[0]["share"][order], axis=1)
    reach = np.minimum(3.0 * gain[order], 1e-4 * unit) + SETTLED * unit
    twins = (score[order, None] - score[order] < reach) & (
        np.abs(shares[:, None] - shares).max(-1) < 0.01
    )
    leaders = twins.argmax(0)
    distinct = leaders == np.arange(len(order))
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    ids = climb.ids[order]
    votes[ids] = np.bincount(leaders, votes[ids], len(order))
    return order[distinct]
