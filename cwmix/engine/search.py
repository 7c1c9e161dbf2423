"""The search for the best optimum of one model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cwmix.arrays import Array, join, take
from cwmix.engine.blocks import Block, Dataset, Source
from cwmix.engine.climb import Climb
from cwmix.engine.model import Model, n_starts
from cwmix.engine.moves import moves
from cwmix.engine.passes import log_joint, normalize, settle
from cwmix.engine.pilots import Pilots
from cwmix.engine.race import Tally, race, scores
from cwmix.engine.starts import Cloud, random_starts
from cwmix.parts.protocol import Params

Solution = tuple[Model, list[Params]]
_RACE_PASSES = 150
_MOST_ROUNDS = 30


@dataclass(frozen=True)
class Effort:
    """How hard to search. Without `n_init`, the effort follows the problem and the evidence."""

    n_init: int | None = None
    max_iter: int = 1000
    tol: float = 1e-12
    seed: int = 0
    tick: Callable[[], None] = field(default=lambda: None, compare=False)


@dataclass(frozen=True)
class Summit:
    """Where one start ended."""

    params: list[Params]
    history: Array
    converged: bool


class NoSurvivor(Exception):
    """Every start broke down; the tally holds the last sound parameters of some."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally


class Search:
    """Race many starts on a pilot, mend the best by moves, and finish it on all the data."""

    def __init__(self, model: Model, pilots: Pilots, effort: Effort) -> None:
        self.model, self.pilots, self.effort = model, pilots, effort
        self.source = pilots.source
        self.rng = np.random.default_rng(effort.seed)
        self.tally = Tally()
        self.pilot = pilots.first(model)
        self.sampled = self.pilot is not self.source
        self._runners_up: list[list[Params]] = []

    def run(self, relatives: Sequence[Solution] = ()) -> Summit:
        """The best fit; `relatives` are fits of other models to the same data, to start from."""
        model = self.model
        if model.k == 1 and not model.trimming:
            ones = settle(model, self.source, lambda block: np.ones((1, 1, block.n_units)), 1)
            return self.from_params(ones)
        cloud = Cloud(model, self.pilot.whole)
        count = self.effort.n_init or self._default_starts(bool(relatives))
        starts = self._entrants(cloud, count, relatives)
        self.tally.first_starts = n_starts(starts)
        climb, votes = self._race(self.pilot, starts)
        if not len(climb):
            more = self._settle(self.pilot, random_starts(model, cloud, count, self.rng))
            climb, votes = self._race(self.pilot, join([starts, more]), patient=True)
        if len(climb) and self.effort.n_init != 1 and self.effort.tol and model.k > 1:
            climb = self._mend(climb, cloud, votes[0] / n_starts(starts), bool(relatives))
        if len(climb) and self.sampled:
            climb = self._scale_up(climb)
        return self.finish(climb)

    def from_params(self, params: list[Params]) -> Summit:
        """Exactly this one start."""
        self.tally.starts += 1
        return self.finish(self._climb(self.source, params))

    def finish(self, climb: Climb) -> Summit:
        """Take the leader to full convergence, or the runner-up if it collapses."""
        if not len(climb):
            self.tally.note_failures(climb)
            raise NoSurvivor(self.tally)
        reserves = take(climb.params, slice(1, None))
        climb.keep(np.arange(1))
        converged, limit = False, self.effort.tol * self.source.total_weight
        while len(climb) and not converged and climb.n_passes < self.effort.max_iter:
            climb.step()
            converged = bool(len(climb) and limit and climb.recent_gain()[0] <= limit)
            if converged and climb.n_passes < self.effort.max_iter:
                converged = not climb.refine()
        if len(climb):
            return Summit(climb.params, climb.history(0), converged)
        if n_starts(reserves):
            self.tally.note_failures(climb)
            climb = self._climb(self.source, reserves)
        return self.finish(climb)

    def census(self, found: list[Params]) -> list[tuple[Summit, int, bool]]:
        """Where the random starts end if none is given up: summit, starts, and whether a spike.

        `found` is a fit of this model, which is listed whether or not a random start reaches it.
        """
        cloud = Cloud(self.model, self.pilot.whole)
        starts = self._entrants(cloud, self.effort.n_init or self._default_starts(False), ())
        votes = np.r_[np.ones(n_starts(starts), int), 0]
        climb = self._climb(self.pilot, join([starts, found]))
        votes = race(climb, self.tally, self.effort.max_iter, patient=True, votes=votes)
        if self.sampled:
            climb = self._climb(self.source, join([take(climb.params, slice(6)), found]))
            votes = race(
                climb, self.tally, self.effort.max_iter, patient=True, votes=np.r_[votes[:6], 0]
            )
        spikes = scores(climb) < climb.objective
        settled = climb.n_passes < self.effort.max_iter
        return [
            (Summit(take(climb.params, [i]), climb.history(i), settled), votes[i], spikes[i])
            for i in range(len(climb))
        ]

    def _default_starts(self, helped: bool) -> int:
        model, pilot = self.model, self.pilot
        count = 64 if model.trimming else min(12 * model.k, 48)
        # Costly starts are fewer; moves then do more of the work.
        cost = pilot.n_rows * model.k * (1.0 + self.pilots.size(model) / model.k / 100.0)
        count = int(np.clip(4e5 / cost, 12, count))
        return count // 3 if helped else count

    def _entrants(self, cloud: Cloud, count: int, relatives: Sequence[Solution]) -> list[Params]:
        model = self.model
        resp, adopted = [random_starts(model, cloud, count, self.rng)], []
        for other, params in relatives:
            if other.k == model.k and model.contains(other):
                adopted.append(model.adopt(other, params))
                continue
            joint = log_joint(other, other.prepare(params), cloud.block)[0]
            if other.k == model.k:
                normalize(joint)
                resp.append(cloud.finish(joint))
            elif other.k == model.k - 1:
                resp.append(self._moves(cloud, joint[0], max(count // 2, other.k)))
        return join([self._settle(self.pilot, np.concatenate(resp)), *adopted])

    def _mend(self, climb: Climb, cloud: Cloud, agreement: float, helped: bool) -> Climb:
        """Try moves from the best fit until they stop finding a better one."""
        k = self.model.k
        if self.sampled:
            self.pilot = self.pilots.second(self.model, take(climb.params, slice(1)), self.rng)
            cloud = Cloud(self.model, self.pilot.whole)
            again = self._race(self.pilot, climb.params, counted=False)[0]
            climb = again if len(again) else climb
        elif agreement >= 0.4 and k <= 3:
            return climb
        patience = 1 if helped or k == 2 or agreement >= 0.15 else 2
        count = (10 if helped else 20) + 2 * k
        misses = 0
        for _ in range(_MOST_ROUNDS):
            best = self.model.prepare(take(climb.params, slice(1)))
            joint = log_joint(self.model, best, cloud.block)[0][0]
            starts = self._settle(self.pilot, self._moves(cloud, joint, count))
            to_beat = scores(climb)[0]
            rival = self._race(self.pilot, starts, to_beat=to_beat)[0]
            if len(rival) and scores(rival)[0] > to_beat + 1e-5 * self.pilot.total_weight:
                self._runners_up.append(take(climb.params, slice(2)))
                climb, misses = rival, 0
                continue
            if len(rival) and scores(rival)[0] > to_beat:
                climb = rival
            misses += 1
            if misses >= patience:
                break
        return climb

    def _scale_up(self, climb: Climb) -> Climb:
        """Race the finalists of the pilot on more of the data, and then on all."""
        params = join([climb.params, *self._runners_up[-1:]])
        for source in self.pilots.later(self.model):
            climb = self._climb(source, params)
            if len(climb) > 1 or source is not self.source:
                limit = self.effort.max_iter if source is self.source else _RACE_PASSES
                race(climb, self.tally, limit)
            params = climb.params if len(climb) else params
        return climb

    def _race(
        self,
        pilot: Dataset,
        starts: list[Params],
        to_beat: float = -np.inf,
        patient: bool = False,
        counted: bool = True,
    ) -> tuple[Climb, Array]:
        self.tally.starts += n_starts(starts) * counted
        climb = self._climb(pilot, starts)
        # On a sample, optima this close may be in another order on all the data.
        margin = np.sqrt(2.0 * self.pilots.size(self.model)) if self.sampled else 0.0
        passes = _RACE_PASSES if self.sampled else min(_RACE_PASSES, self.effort.max_iter)
        votes = race(climb, self.tally, passes, to_beat, margin * (to_beat == -np.inf), patient)
        return climb, votes

    def _moves(self, cloud: Cloud, joint: Array, count: int) -> Array:
        block = cloud.block
        needed = max(part.rows_needed for part in self.model.parts) * block.n_units // block.rows.n
        return moves(cloud, joint, self.model.k, needed + 1, count, self.rng)

    def _settle(self, pilot: Dataset, resp: Array) -> list[Params]:
        def given(block: Block) -> Array:
            return resp[:, :, block.span]

        return settle(self.model, pilot, given, len(resp))

    def _climb(self, source: Source, params: list[Params]) -> Climb:
        return Climb(self.model, source, params, self.effort.tick)
