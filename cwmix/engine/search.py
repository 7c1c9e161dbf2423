"""The search for the best optimum of one model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cwmix.arrays import join, take
from cwmix.engine.ascent import RUN_UP, Ascent, Effort, NoSurvivor, Summit
from cwmix.engine.climb import Climb
from cwmix.engine.entrants import Entrants, match_classes, pooled_start
from cwmix.engine.evidence import NEAR, Evidence
from cwmix.engine.model import Model, Solution, n_starts
from cwmix.engine.pilots import Pilots
from cwmix.engine.race import Race, scores
from cwmix.parts.protocol import Params

_FEWEST_PASSES = 30
_MOST_ROUNDS = 30
# Random starts of a quick search, beside those that other models' fits suggest.
_QUICK_STARTS = 3
# A small k is cheap and has few components to split, so starts times k is at least about this.
_QUICK_COMPONENTS = 24
# How many finalists of a quick search go on from a sample to more of the data.
_QUICK_FINALISTS = 3
# Moves are not tried if this share of the starts agree on so few components, none of them small.
_AGREEMENT = 0.5
_FEW_COMPONENTS = 3
# A component is small below this many rows. Any few of them can make another optimum.
_FEW_ROWS = 30
# Up to this cost a round of moves may be wider, since a pass over few values is mostly overhead.
_WIDEST_ROUND = 2e5
# Beyond three rounds, the cost per component of a start from each may add up to this.
_PATIENCE = 3e4
# The share of a later round that starts afresh, in case the leader is in the wrong region.
_FRESH = 0.2
# The most optima of a sample that a census takes on to all the data.
_CENSUS_SIZE = 6


class Search(Ascent):
    """Race many starts on a pilot, mend the best by moves, and finish it on all the data."""

    def __init__(self, model: Model, pilots: Pilots, effort: Effort) -> None:
        super().__init__(model, pilots.source, effort)
        self.pilots, self.pilot = pilots, pilots.first(model)
        self._rng = np.random.default_rng(effort.seed)
        self._sampled = self.pilot is not self.source
        # Earlier leaders and close rivals, the latest first: any may yet prove the best.
        self._runners_up: list[list[Params]] = []

    def run(self, relatives: Sequence[Solution] = (), incumbent: Summit | None = None) -> Summit:
        """The best fit; `relatives` are fits of other models to the same data, to start from.

        The `incumbent` is an earlier fit of this model, which runs with the others to the end.
        """
        model, effort = self.model, self.effort
        if model.k == 1 and not model.trimming:
            return self.from_params(pooled_start(model, self.source))
        helped = effort.quick and bool(relatives)
        if self._sampled and helped:
            self.pilot = self.pilots.shared(model, relatives[-1])
        seeded = [incumbent.params] if incumbent else []
        if effort.quick:
            seeded += self._entrants().agglomerated()
        count = max(_QUICK_STARTS, _QUICK_COMPONENTS // model.k) if helped else self._n_starts()
        starts = join([*seeded, self._entrants().first(count, relatives)])
        race, starts = self._first_race(starts, len(seeded))
        climb, hopeless = race.climb, not len(race.climb)
        # Moves can only be judged against starts that were let converge.
        thorough = effort.n_init != 1 and effort.tol and effort.max_iter >= _FEWEST_PASSES
        if len(climb) and thorough and model.k > 1 and not helped:
            climb = (self._mend_on_samples if self._sampled else self._mend)(climb, race.evidence)
        try:
            return self.finish(self._scale_up(climb, seeded))
        except NoSurvivor:
            if hopeless:
                raise
            # The leaders were on their way to collapse, and sound starts were given up for them.
            race = self._enter(join([*self._runners_up, starts]), patient=True)
            return self.finish(self._scale_up(race.climb, seeded))

    def census(self, found: list[Params]) -> list[tuple[Summit, int]]:
        """Where random starts end if none is given up, and how many end there; spikes left out.

        `found` is a fit of this model, which is listed whether or not a random start reaches it.
        """
        starts = self._entrants().first(self.effort.n_init or 2 * self._n_starts())
        votes = np.ones(n_starts(starts), int)
        for source in dict.fromkeys([self.pilot, self.source]):
            race = Race(self._climb(source, join([starts, found])), self.tally, patient=True)
            race.followers[:] = np.r_[votes, 0]
            climb = race.run(self.effort.max_iter).climb
            starts, votes = take(climb.params, slice(_CENSUS_SIZE)), race.votes[:_CENSUS_SIZE]
        summits = []
        for i in np.flatnonzero(scores(climb) == climb.objective):
            try:
                summits.append((self.from_params(take(climb.params, [i])), int(race.votes[i])))
            except NoSurvivor:
                continue
        return summits

    def _first_race(self, starts: list[Params], seeded: int) -> tuple[Race, list[Params]]:
        """The first race that has a survivor, or else the last, and its starts."""
        self.tally.first_starts = n_starts(starts)
        race = self._enter(starts, seeded=seeded)
        if not len(race.climb) and self._sampled:
            # An even sample can hold too few rows of a small cluster, or of a rare value.
            whole = replace(self.model, k=1, trimming=None)
            pooled = whole, pooled_start(whole, self.pilots.pool)
            self.pilot = self.pilots.second(self.model, pooled, 2, self._rng)
            starts = self._entrants().first(self._n_starts())
            race = self._enter(starts)
        if not len(race.climb):
            more = self._entrants().first(2 * self._n_starts())
            race = self._enter(join([starts, more]), patient=True)
        return race, starts

    def _mend(self, climb: Climb, evidence: Evidence) -> Climb:
        """Try moves from the best fit, unless the starts leave no doubt of it."""
        plain = self.model.k <= _FEW_COMPONENTS and not _has_small_component(climb)
        if plain and evidence.agreed(_AGREEMENT):
            return climb
        climb, evidence = self._move_on(climb, evidence)
        self.tally.unsure = evidence.rivals > 0 and evidence.agreeing <= 1
        return climb

    def _mend_on_samples(self, climb: Climb, evidence: Evidence) -> Climb:
        """Try moves on a sample with the worst-fitted rows; close calls go to a larger one."""
        model = self.model
        for growth in (1, 4):
            best = take(climb.params, slice(1))
            self.pilot = self.pilots.second(model, (model, best), growth, self._rng)
            # Moves enter with the finalists, which may rest on rows that this sample lacks.
            count = int(self._n_moves() * min(evidence.rounds, 1.0))
            moved = self._entrants().moves((model, best), count)
            race = self._enter(join([climb.params, *self._runners_up[:1], moved]))
            if not len(race.climb):
                race = self._enter(self._entrants().first(self._n_starts()), patient=True)
            if not len(race.climb):
                break
            # A finalist that still leads has already withstood those moves.
            withstood = count * race.leader_among(race.climb.n_entered - count)
            climb, evidence = self._move_on(race.climb, race.evidence, withstood)
            if self.pilot is self.source or not (evidence.rivals or _has_small_component(climb)):
                break
        return climb

    def _move_on(
        self, climb: Climb, evidence: Evidence, withstood: int = 0
    ) -> tuple[Climb, Evidence]:
        """The best climb once it has withstood as many moves as the evidence on it calls for."""
        usual, on_sample = self._n_moves(), self.pilot is not self.source
        cost, unit = self._cost_of_start(), self.pilot.total_weight / self.pilot.n_units
        widest = max(usual, _WIDEST_ROUND / cost)
        # A sample's close optima are mostly its own, and not worth a long search.
        most_rounds = (
            2.0 if on_sample or self.model.refines else max(3.0, _PATIENCE * self.model.k / cost)
        )
        progress = max(2e-5 * self.pilot.total_weight, on_sample * unit)
        for _ in range(_MOST_ROUNDS):
            rounds = max(evidence.rounds, 1.5 * _has_small_component(climb))
            count = int(usual * min(rounds, most_rounds)) - withstood
            if count < usual / 3:
                break
            count = int(np.clip(count, usual // 2, widest))
            entrants, fresh = self._entrants(), int(_FRESH * count) if withstood else 0
            starts = entrants.moves((self.model, take(climb.params, slice(1))), count - fresh)
            race = self._enter(
                join([starts, entrants.first(fresh)]) if fresh else starts, champion=climb
            )
            gain = scores(race.climb)[0] - scores(climb)[0] if len(race.climb) else 0.0
            withstood, evidence = withstood + count, evidence + race.evidence
            if gain > 0:
                self._runners_up.insert(0, take(climb.params, slice(2)))
                climb = race.climb
            elif len(race.climb) and on_sample:
                self._runners_up.insert(0, take(race.climb.params, slice(2)))
            if gain > progress:
                withstood, evidence = 0, race.evidence + Evidence(rivals=int(gain < NEAR * unit))
        return climb, evidence

    def _scale_up(self, climb: Climb, seeded: list[list[Params]]) -> Climb:
        """Race the finalists of a sample on more of the data, and then on all."""
        if not self._sampled or not len(climb):
            return climb
        params = join([climb.params, *self._runners_up[:2], *seeded])
        if self.pilot is not self.source and self.pilot.whole.known is not None:
            # A sample can hold too few of the labelled rows to say which class is which.
            params = match_classes(self.model, self.source, params)
        for source in self.pilots.later(self.model):
            if source is not climb.source:
                climb = self._climb(source, params, coarse=n_starts(params) > 1)
            if self.effort.quick and len(climb) > _QUICK_FINALISTS:
                climb.keep(np.argsort(-scores(climb))[:_QUICK_FINALISTS])
            if len(climb) > 1 or source is not self.source:
                self._race(climb)
            params = climb.params if len(climb) else params
        return climb

    def _enter(self, starts: list[Params], **rules: Any) -> Race:
        """A race of new starts on the pilot."""
        self.tally.starts += n_starts(starts)
        return self._race(self._climb(self.pilot, starts, coarse=True, run_up=RUN_UP), **rules)

    def _entrants(self) -> Entrants:
        cloud = self.pilots.cloud(self.model, self.pilot)
        return Entrants(self.model, self.pilot, cloud, self._rng)

    def _n_starts(self) -> int:
        count = 64 if self.model.trimming else min(6 * self.model.k + 4, 40)
        # Costly starts are fewer; moves then do more of the work.
        count = int(np.clip(4e5 / self._cost_of_start(), 12, count))
        return self.effort.n_init or max(count, self._n_free())

    def _n_moves(self) -> int:
        """The moves in a round."""
        count = max(20 + 2 * self.model.k, self._n_free() // 2)
        return min(count, 3 * (self.effort.n_init or count))

    def _n_free(self) -> int:
        """So many starts cost little more than one; on a few dozen rows they are many."""
        return int(min(16_000 / self._cost_of_start(), 200))

    def _cost_of_start(self) -> float:
        return self.pilot.n_rows * (self.model.k + self.pilots.size(self.model) / 100.0)


def _has_small_component(climb: Climb) -> bool:
    return bool(climb.params[0]["share"][0].min() * climb.source.n_rows < _FEW_ROWS)
