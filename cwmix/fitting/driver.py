"""Fitting every candidate of a search, the simplest first."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cwmix.engine.blocks import Block
from cwmix.engine.entrants import pooled_start
from cwmix.engine.model import Model
from cwmix.engine.passes import expect, unit_scores
from cwmix.engine.pilots import Pilots
from cwmix.engine.search import NoSurvivor, Search, Summit
from cwmix.engine.threads import computing
from cwmix.errors import CwmixError, CwmixWarning, FitError
from cwmix.fitting.assembly import Assembler
from cwmix.fitting.candidates import Candidate, list_candidates, request_for
from cwmix.fitting.failure import explain
from cwmix.fitting.given_start import given_start
from cwmix.fitting.observations import Observations, observe
from cwmix.fitting.progress import Progress
from cwmix.fitting.settings import Settings
from cwmix.formula import Design
from cwmix.results.base import FitBase
from cwmix.results.criteria import information_criteria
from cwmix.results.estimate import conclude
from cwmix.results.fit import MixtureResults
from cwmix.results.selection import Selection

# How many fits of other models with as many components a search starts from.
_NESTED_STARTS = 2
_OTHER_STARTS = 2
# Among more candidates, those this far behind the best criterion are converged less tightly.
_FEW_CANDIDATES = 12
_CONTENDER_MARGIN = 20.0


def fit_all(alternatives: Sequence[Sequence[Any]], k: Any, data: Any, options: Any) -> Any:
    """The best fit among the lists of parts and the values of k, carrying the selection."""
    settings = Settings.checked(**options)
    request = request_for(alternatives, settings)
    candidates = list_candidates(alternatives, k)
    with computing(settings.n_jobs):
        design, observations = observe(data, request, settings)
        outcomes = _Selector(design, observations, settings).fit(candidates)
    selection = Selection(
        [(_name(c, outcome), c.k, outcome) for c, outcome in outcomes], settings.criterion
    )
    best = selection.best()
    if not best.converged and settings.tol and settings.max_iter == Settings.max_iter:
        warnings.warn(
            f"The fit had not converged after {best.n_iter} passes. That usually means that the "
            "data support fewer components; otherwise raise max_iter.",
            CwmixWarning,
            stacklevel=3,
        )
    larger = [outcome for candidate, outcome in outcomes if candidate.k > best.k]
    if larger and all(isinstance(outcome, FitError) for outcome in larger):
        warnings.warn(
            f"k={best.k} was chosen, but no larger k could be fitted. {larger[0]}",
            CwmixWarning,
            stacklevel=3,
        )
    return best


class _Selector:
    def __init__(self, design: Design, observations: Observations, settings: Settings) -> None:
        self.design, self.observations, self.settings = design, observations, settings
        self.pilots = Pilots(observations.source, settings.random_state)
        self.summits: dict[Model, Summit] = {}
        self._best_value = np.inf

    def fit(self, candidates: list[Candidate]) -> list[tuple[Candidate, Any]]:
        """Each candidate with its fit, or with the error that stopped it."""
        assembler = Assembler(self.design, self.observations, self.settings)
        if isinstance(earlier := self.settings.init, FitBase):
            assembler.reuse(earlier._estimate.design, earlier._estimate.model)
        models: list[Any] = [_attempt(assembler.model, c.specs, c.k) for c in candidates]
        distinct = self._with_baseline(
            list(dict.fromkeys(m for m in models if isinstance(m, Model)))
        )
        # Of the same specs with one component fewer.
        smaller = {
            model: below
            for model, below, a, b in zip(models[1:], models, candidates[1:], candidates)
            if a.specs is b.specs and isinstance(below, Model)
        }
        nested = {
            m: [o for o in distinct if o.k == m.k and o is not m and m.contains(o)]
            for m in distinct
        }
        estimates: dict[Any, Any] = {}
        with Progress(len(distinct), self.settings.progress) as progress:
            effort = self.settings.effort(tick=progress.note_pass)
            for model in sorted(distinct, key=lambda m: (m.k, len(nested[m]))):
                if len(distinct) > _FEW_CANDIDATES and self.settings.tol == Settings.tol:
                    effort = replace(effort, contender=self._llf_to_contend(model))
                search = Search(distinct[model], self.pilots, effort)
                estimates[model] = _attempt(
                    self._fit, model, search, nested[model], smaller.get(model)
                )
                progress.note_fit()

        outcomes = []
        for candidate, model in zip(candidates, models):
            outcome = estimates.get(model, model)
            if not isinstance(outcome, CwmixError):
                estimate = replace(
                    outcome, name=candidate.name_for(outcome.model), specs=candidate.specs
                )
                outcome = MixtureResults(estimate, self.observations)
            outcomes.append((candidate, outcome))
        return outcomes

    def _fit(self, key: Model, search: Search, nested: list[Model], smaller: Model | None) -> Any:
        model, init = search.model, self.settings.init
        inside = self._best_first([*nested, smaller])
        try:
            if init is None:
                others = self._best_first(
                    [m for m in self.summits if m.k == model.k and m not in nested]
                )
                related = self._best_first(nested)[:_NESTED_STARTS] + others[:_OTHER_STARTS]
                related += self._best_first([smaller])
                summit = search.run([(other, self.summits[other].params) for other in related])
            else:
                summit = search.from_params(
                    given_start(init, model, self.design, self.observations)
                )
        except NoSurvivor:
            explain(model, self.design, search.pilot.whole, search.tally, survived=False)
            raise
        explain(model, self.design, search.pilot.whole, search.tally, survived=True)
        if inside and not model.two_step and model.contains(inside[0]):
            summit = self._no_worse_than(inside[0], summit, search)
        self.summits[key] = summit
        settings = self.settings
        estimate = conclude(self.design, model, summit, search.tally, self.observations, settings)
        self._best_value = min(self._best_value, estimate.criteria()[settings.criterion])
        return estimate

    def _llf_to_contend(self, model: Model) -> float:
        """The log-likelihood that would bring a model near the best criterion so far."""
        n = self.observations.source.total_weight
        price = information_criteria(0.0, Pilots.size(model), n, 0.0)[self.settings.criterion]
        return 0.5 * (price - self._best_value - _CONTENDER_MARGIN)

    def _no_worse_than(self, inner: Model, summit: Summit, search: Search) -> Summit:
        """A model must not end below one nested in it, whose fit is one of its own mixtures."""
        source, model, floor = self.observations.source, search.model, self.summits[inner]
        if summit.history[-1] >= floor.history[-1] - 1e-10 * source.total_weight:
            return summit
        params = model.adopt(inner, floor.params)
        try:
            rival = search.from_params(params)
        except NoSurvivor:
            rival = Summit(params, expect(model, source, params)[0], converged=False)
        return rival if rival.history[-1] > summit.history[-1] else summit

    def _best_first(self, models: list[Any]) -> list[Model]:
        fitted = [model for model in models if model in self.summits]
        return sorted(fitted, key=lambda model: -self.summits[model].history[-1])

    def _with_baseline(self, models: list[Model]) -> dict[Model, Model]:
        """For trimmed panels, the models with one typical log-density per row to rank groups by."""
        if not models or models[0].trimming is None or self.design.group is None:
            return {model: model for model in models}
        plain = replace(models[0], k=1, trimming=None)
        pilot = self.pilots.first(plain)
        block = Block(pilot.whole.rows, pilot.whole.sizes)
        params = pooled_start(plain, pilot)
        typical = np.median(unit_scores(plain, plain.prepare(params), block)[0] / block.sizes)
        trimming = replace(models[0].trimming, row_baseline=float(typical))
        return {model: replace(model, trimming=trimming) for model in models}


def _name(candidate: Candidate, outcome: Any) -> str:
    return candidate.name if isinstance(outcome, CwmixError) else outcome._estimate.name


def _attempt(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except CwmixError as error:
        return error
