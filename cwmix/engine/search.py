"""The search for the best optimum of one model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cwmix.arrays import Array, join, take
from cwmix.engine.blocks import Source
from cwmix.engine.climb import Climb
from cwmix.engine.entrants import Entrants, match_classes, pooled_start
from cwmix.engine.evidence import Evidence
from cwmix.engine.model import Model, Solution, n_starts
from cwmix.engine.passes import Precision
from cwmix.engine.pilots import Pilots
from cwmix.engine.race import Race, Tally, scores
from cwmix.parts.protocol import Params

_RACE_PASSES = 120
_FEWEST_PASSES = 30
_RUN_UP = 14
_ALSO_RAN_TOL = 3e-7
_MOST_ROUNDS = 30
_FIRST = 6
_WIDE = 2e5
_FRESH = 0.2
# The most optima of a sample that a census takes on to all the data.
_CENSUS_SIZE = 6


@dataclass(frozen=True)
class Effort:
    """How hard to search. Without `n_init`, the effort follows the problem and the evidence."""

    n_init: int | None = None
    max_iter: int = 1000
    tol: float = 1e-12
    # A fit whose objective stays below this can't win its selection, and needs no last digits.
    contender: float = -np.inf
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
        self.tally = Tally()
        self.pilot = pilots.first(model)
        self._rng = np.random.default_rng(effort.seed)
        self._sampled = self.pilot is not self.source
        # Earlier leaders and close rivals, the latest first: any may yet prove the best.
        self._runners_up: list[list[Params]] = []

    def run(self, relatives: Sequence[Solution] = ()) -> Summit:
        """The best fit; `relatives` are fits of other models to the same data, to start from."""
        model = self.model
        if model.k == 1 and not model.trimming:
            return self.from_params(pooled_start(model, self.source))
        if self._sampled and self._leans_on(relatives):
            self.pilot = self.pilots.second(model, relatives[-1], 1, self._rng)
        starts = self._first_starts(relatives)
        self.tally.first_starts = n_starts(starts)
        race = self._race(starts)
        if not len(race.climb) and self._sampled:
            # An even sample can hold too few rows of a small cluster, or of a rare value.
            whole = replace(model, k=1, trimming=None)
            pooled = whole, pooled_start(whole, self.pilots.pool)
            self.pilot = self.pilots.second(model, pooled, 2, self._rng)
            starts = self._first_starts()
            race = self._race(starts)
        if not len(race.climb):
            race = self._race(join([starts, self._first_starts()]), patient=True)
        climb, hopeless = race.climb, not len(race.climb)
        # Moves can only be judged against starts that were let converge.
        thorough = (
            self.effort.n_init != 1 and self.effort.tol and self.effort.max_iter >= _FEWEST_PASSES
        )
        if len(climb) and thorough and model.k > 1:
            climb = self._mend(race, helped=self._leans_on(relatives))
        if self._sampled:
            climb = self._scale_up(climb)
        try:
            return self.finish(climb)
        except NoSurvivor:
            if hopeless:
                raise
            # The leaders were on their way to collapse, and sound starts were given up for them.
            race = self._race(join([*self._runners_up, starts]), patient=True)
            return self.finish(self._scale_up(race.climb) if self._sampled else race.climb)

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
        climb.home_in()
        tol, converged = self.effort.tol, False
        if tol and climb.objective[0] < self.effort.contender:
            tol = max(tol, _ALSO_RAN_TOL)
        limit = tol * self.source.total_weight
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

    def census(self, found: list[Params]) -> list[tuple[Summit, int]]:
        """Where random starts end if none is given up, and how many end there; spikes left out.

        `found` is a fit of this model, which is listed whether or not a random start reaches it.
        """
        starts = self._entrants().first(self.effort.n_init or 2 * self._default_starts(), ())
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

    def _leans_on(self, relatives: Sequence[Solution]) -> bool:
        """Whether this is one of many candidates, which save effort by helping each other."""
        return bool(relatives) and self.effort.contender > -np.inf

    def _entrants(self) -> Entrants:
        cloud = self.pilots.cloud(self.model, self.pilot)
        return Entrants(self.model, self.pilot, cloud, self._rng)

    def _first_starts(self, relatives: Sequence[Solution] = ()) -> list[Params]:
        share = int(np.clip(self.model.k - 1, 1, 4)) if self._leans_on(relatives) else 1
        count = self.effort.n_init or self._default_starts() // share
        return self._entrants().first(count, relatives)

    def _default_starts(self) -> int:
        count = 64 if self.model.trimming else min(_FIRST * self.model.k + 4, 40)
        # Costly starts are fewer; moves then do more of the work. On a few dozen rows, more starts
        # cost next to nothing.
        cost = self._cost_of_start()
        return int(max(np.clip(4e5 / cost, 12, count), min(8e3 / cost, 200)))

    def _cost_of_start(self) -> float:
        return self.pilot.n_rows * (self.model.k + self.pilots.size(self.model) / 100.0)

    def _mend(self, first: Race, helped: bool) -> Climb:
        """Try moves from the best fit until they stop finding a better one."""
        model, climb, evidence = self.model, first.climb, first.evidence
        count = (10 if helped else 20) + 2 * model.k
        count = min(count, 3 * (self.effort.n_init or count))
        if helped or not self._sampled:
            plain = model.k <= 3 and climb.params[0]["share"][0].min() * self.pilot.n_rows > 60
            if not self._sampled and (helped or plain) and evidence.agreed(0.3):
                return climb
            climb, evidence = self._move_on(climb, evidence, count, 1 if helped else np.inf)
            self.tally.unsure = not helped and evidence.rivals > 0 and evidence.agreeing <= 1
            return climb
        for growth in (1, 4):
            best = take(climb.params, slice(1))
            self.pilot = self.pilots.second(model, (model, best), growth, self._rng)
            # Moves enter with the finalists, which may rest on rows that this sample lacks.
            moves = int(count * min(evidence.rounds, 1.0))
            moved = self._entrants().moves((model, best), moves)
            again = self._race(join([climb.params, *self._runners_up[:1], moved]))
            if not len(again.climb):
                again = self._race(self._first_starts(), patient=True)
            if not len(again.climb):
                break
            # A finalist that still leads has already withstood those moves.
            withstood = moves * again.leader_among(again.climb.n_entered - moves)
            most = np.inf if self.pilot is self.source else 2
            climb, evidence = self._move_on(again.climb, again.evidence, count, most, withstood)
            # Close calls are settled on a larger sample.
            if not evidence.rivals or self.pilot is self.source:
                break
        return climb

    def _move_on(
        self, climb: Climb, evidence: Evidence, count: int, most_rounds: float, withstood: int = 0
    ) -> tuple[Climb, Evidence]:
        """The best climb once it has withstood as many moves as the evidence on it calls for."""
        for _ in range(_MOST_ROUNDS):
            wanted = int(count * min(evidence.rounds, most_rounds)) - withstood
            if wanted < count / 3:
                break
            # On small data a pass costs much the same for few starts as for many.
            wanted = int(np.clip(wanted, count // 2, max(count, _WIDE / self._cost_of_start())))
            fresh = int(_FRESH * wanted) if withstood else 0
            entrants = self._entrants()
            starts = entrants.moves((self.model, take(climb.params, slice(1))), wanted - fresh)
            race = self._race(
                join([starts, entrants.first(fresh, ())]) if fresh else starts, champion=climb
            )
            gain = scores(race.climb)[0] - scores(climb)[0] if len(race.climb) else 0.0
            withstood, evidence = withstood + wanted, evidence + race.evidence
            if gain > 0:
                self._runners_up.insert(0, take(climb.params, slice(2)))
                climb = race.climb
            elif len(race.climb) and self.pilot is not self.source:
                self._runners_up.insert(0, take(race.climb.params, slice(2)))
            if gain > 2e-5 * self.pilot.total_weight:
                withstood, evidence = 0, race.evidence + Evidence(rivals=int(gain < 30))
        return climb, evidence

    def _scale_up(self, climb: Climb) -> Climb:
        """Race the finalists of the pilot on more of the data, and then on all."""
        if not len(climb):
            return climb
        params = join([climb.params, *self._runners_up[:2]])
        if self.pilot is not self.source and self.pilot.whole.known is not None:
            # A sample can hold too few of the labelled rows to say which class is which.
            params = match_classes(self.model, self.source, params)
        for source in self.pilots.later(self.model):
            if source is not climb.source:
                climb = self._climb(source, params, coarse=n_starts(params) > 1)
            if len(climb) > 1 or source is not self.source:
                Race(climb, self.tally, sample=source is not self.source).run(self._passes(source))
            params = climb.params if len(climb) else params
        return climb

    def _race(self, starts: list[Params], **rules: Any) -> Race:
        self.tally.starts += n_starts(starts)
        climb = self._climb(self.pilot, starts, coarse=True, run_up=_RUN_UP)
        race = Race(climb, self.tally, sample=self.pilot is not self.source, **rules)
        return race.run(self._passes(self.pilot))

    def _passes(self, source: Source) -> int:
        return min(_RACE_PASSES, self.effort.max_iter) if source is self.source else _RACE_PASSES

    def _climb(
        self, source: Source, params: list[Params], coarse: bool = False, run_up: int = 0
    ) -> Climb:
        # The last pass over all the data must be exact, so there must be passes to spare.
        coarse &= source is not self.source or self.effort.max_iter > 2 * _RACE_PASSES
        precision = Precision.ROUGH if coarse else Precision.EXACT
        if coarse and self.model.trimming and source.only is None:
            precision = Precision.EXACT
        return Climb(self.model, source, params, self.effort.tick, run_up, precision)
