"""EM on a batch of starts, none of which ever loses likelihood."""

from collections.abc import Callable

import numpy as np

from cwmix.arrays import Array, choose, flatten, take, unflatten
from cwmix.engine.acceleration import Accelerator
from cwmix.engine.blocks import Source
from cwmix.engine.model import Model
from cwmix.engine.passes import expect
from cwmix.parts.protocol import Params

# The passes over which gains are added up to judge a start's progress.
WINDOW = 3
_MOST_RETREATS = 8


class Climb:
    """Starts that advance in step. Each pass tries one point per start and keeps it if it gains.

    A jump that loses is followed by a plain step, and a plain step that loses by a shorter one.
    A start whose plain step breaks down is dropped, and its last sound parameters go to `wrecks`.
    """

    def __init__(
        self,
        model: Model,
        source: Source,
        params: list[Params],
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.model, self.source, self.params, self._tick = model, source, params, tick
        self.objective, self._pooled = expect(model, source, params)
        self._accelerator = Accelerator(flatten(self._pooled))
        self._history = self.objective[None]
        self._bold = np.zeros(len(self), bool)
        self._retreats = np.zeros(len(self), int)
        self.n_entered = len(self)
        # Each remaining start's place in the batch that entered.
        self.ids = np.arange(len(self))
        self.wrecks: list[list[Params]] = []
        self.n_failed = 0
        self._drop(~np.isfinite(self.objective))

    def __len__(self) -> int:
        return len(self.objective)

    @property
    def n_passes(self) -> int:
        return len(self._history)

    def history(self, start: int) -> Array:
        return self._history[:, start]

    def recent_gain(self) -> Array:
        """What each start gained in its last few passes; infinite while that can't be told."""
        if self.n_passes <= WINDOW:
            return np.full(len(self), np.inf)
        gain = self.objective - self._history[-1 - WINDOW]
        return np.where((self._retreats > 0) & (self._retreats < _MOST_RETREATS), np.inf, gain)

    def step(self) -> None:
        model, accelerator, jumped = self.model, self._accelerator, self._bold
        point = accelerator.propose(jumped) if jumped.any() else accelerator.target
        trial = model.update(self.params, unflatten(point, self._pooled))
        retreating = self._retreats.any()
        if retreating and model.overshoots:
            fraction = 0.25 ** np.minimum(self._retreats, _MOST_RETREATS)
            trial = model.shorten(self.params, trial, fraction[:, None])
        objective, pooled = expect(model, self.source, trial)

        # Losses within rounding error are no losses, or a converged start would seem to fail.
        slack = 4e-15 * (np.abs(self.objective) + self.source.total_weight)
        accepted = (objective >= self.objective - slack) & (objective < np.inf)
        accelerator.record(point, flatten(pooled), accepted, jumped)
        self._bold = accepted & (accelerator.steps > 1 and not model.two_step)
        failed = None
        if accepted.all():
            self.params, self.objective = trial, objective
            if retreating:
                self._retreats = np.zeros(len(self), int)
        else:
            lost = ~accepted & ~jumped
            failed = self._note_losses(lost, objective, trial)
            self.params = choose(accepted, trial, self.params)
            self.objective = np.where(accepted, objective, self.objective)
        self._history = np.vstack([self._history, self.objective])
        if failed is not None:
            self._drop(failed)
        self._tick()

    def refine(self) -> bool:
        """Let the parts search their discrete choices; says whether any start gained."""
        pooled = unflatten(self._accelerator.target, self._pooled)
        trial = self.model.refine(self.params, pooled)
        if trial is None or np.allclose(flatten(trial), flatten(self.params), 1e-9, 0.0):
            return False
        objective, pooled = expect(self.model, self.source, trial)
        better = objective > self.objective + 1e-9 * self.source.total_weight
        if better.any():
            self.params = choose(better, trial, self.params)
            self.objective = np.where(better, objective, self.objective)
            self._accelerator = Accelerator(
                choose(better, flatten(pooled), self._accelerator.target)
            )
            self._history = np.vstack([self._history, self.objective])
            self._bold = np.zeros(len(self), bool)
            self._retreats = np.zeros(len(self), int)
        return bool(better.any())

    def keep(self, starts: Array) -> None:
        self.params, self.ids = take(self.params, starts), self.ids[starts]
        self.objective, self._history = self.objective[starts], self._history[:, starts]
        self._bold, self._retreats = self._bold[starts], self._retreats[starts]
        self._accelerator.keep(starts)

    def _note_losses(self, lost: Array, objective: Array, trial: list[Params]) -> Array | None:
        """Count the plain steps that lost, and say which starts are beyond repair."""
        step = 1 if self.model.overshoots and not self.model.two_step else _MOST_RETREATS
        self._retreats = (self._retreats + step) * lost
        broken = lost & ~np.isfinite(objective)
        if not broken.any():
            return None
        collapsed = np.isnan(flatten(trial)).any(1)
        return broken & (collapsed | (self._retreats >= _MOST_RETREATS))

    def _drop(self, failed: Array) -> None:
        if failed.any():
            self.n_failed += int(failed.sum())
            self.wrecks.append(take(self.params, failed))
            self.keep(np.flatnonzero(~failed))
